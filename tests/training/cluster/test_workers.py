import os

from gputree.training.cluster.workers import gpu_turns


def test_workers_take_turns_only_if_they_see_the_same_gpus(processes):
    """dask-cuda gives each worker a list that starts with its own card."""
    first, second = sorted(processes.nthreads())
    assert gpu_turns(processes) == {first: 0, second: 1}
    processes.run(lambda: os.environ.update(CUDA_VISIBLE_DEVICES="1,0"), workers=[second])
    assert gpu_turns(processes) == {first: 0, second: 0}
