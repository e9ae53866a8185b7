"""The parts of ``python -m benchmarks.gpu`` and ``python -m benchmarks.counts``."""

import sys

import gputree
from benchmarks import counts
from benchmarks.datasets import normal
from benchmarks.gpu.small_fits import fit_all
from benchmarks.gpu.steps import Run
from benchmarks.stages import time_stages
from gputree.backends.cuda.kernels import VARIANTS


def test_the_sanitizers_fits_launch_every_kernel(emulator):
    fit_all()
    launched = {name.partition("<")[0] for name in emulator.counts.kernels}
    assert launched >= {variant.partition("<")[0] for variants in VARIANTS.values() for variant in variants}


def test_a_fit_is_divided_into_stages(cuda):
    stages = time_stages(lambda: gputree.DecisionTreeRegressor(max_depth=2, device=cuda).fit(*normal(100, 3)))
    assert {"upload", "presort", "node statistics", "scan", "partition", "other"} <= set(stages)


def test_a_level_is_counted_by_stage(emulator):
    total, *stages = counts.level_rows("tree", gputree.DecisionTreeRegressor(), lambda: normal(300, 3))
    assert total[2] == "1" and {"scan", "partition"} <= {stage[0] for stage in stages}


def test_each_step_is_on_disk_as_soon_as_it_ends(tmp_path):
    run = Run(tmp_path, 100)
    for name, program, code, share, expected in [
        ("good", sys.executable, "print('all well')", 1, "passed"),
        ("bad", sys.executable, "raise SystemExit('no luck')", 1, "failed"),
        ("stuck", sys.executable, "import time; time.sleep(60)", 0.005, "out of time"),
        ("late", sys.executable, "", 0, "out of time"),
        ("absent", None, "", 1, "not installed"),
    ]:
        assert run.step(name, [program, "-c", code], run.deadline(share)) == expected
        assert f"| {name} | {expected} |" in (tmp_path / "gpu.md").read_text()
    assert "no luck" in (tmp_path / "gpu.log").read_text()
