import os

import dask.array as da
import distributed
import numpy as np

from gputree import DecisionTreeRegressor, RandomForestRegressor
from gputree.training.cluster.workers import gpu_turns, visible_gpus


def test_workers_take_turns_only_if_they_see_the_same_gpus(processes):
    """dask-cuda gives each worker a list that starts with its own card."""
    first, second = sorted(processes.nthreads())
    assert gpu_turns(processes.run(visible_gpus)) == {first: 0, second: 1}
    processes.run(lambda: os.environ.update(CUDA_VISIBLE_DEVICES="1,0"), workers=[second])
    assert gpu_turns(processes.run(visible_gpus)) == {first: 0, second: 0}


def test_a_fit_inside_a_task_gives_up_its_thread(processes):
    def fit_both(X):
        tree = DecisionTreeRegressor().fit(da.from_array(X), X[0])
        return tree.predict(X), RandomForestRegressor(2, client=distributed.get_client()).fit(
            X, X[0]
        ).n_outputs_

    predicted, n_outputs = processes.submit(fit_both, np.eye(4)).result(timeout=60)
    assert (predicted.tolist(), n_outputs) == ([1, 0, 0, 0], 1)
