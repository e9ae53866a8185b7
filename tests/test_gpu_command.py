"""The parts of ``python -m benchmarks.gpu``, so that they work when a GPU is at hand."""

import sys

import gputree
from benchmarks.datasets import normal
from benchmarks.gpu.__main__ import run_step, summary
from benchmarks.gpu.small_fits import fit_all
from benchmarks.gpu.stages import time_stages
from gputree.backends.cuda.kernels import VARIANTS


def test_the_sanitizers_fits_launch_every_kernel(emulator):
    fit_all()
    launched = {name.partition("<")[0] for name in emulator.counts.kernels}
    assert launched >= {variant.partition("<")[0] for variants in VARIANTS.values() for variant in variants}


def test_a_fit_is_divided_into_stages(cuda):
    stages = time_stages(lambda: gputree.DecisionTreeRegressor(max_depth=2, device=cuda).fit(*normal(100, 3)))
    assert {"upload", "presort", "node statistics", "scan", "partition", "other"} <= set(stages)


def test_steps_report_how_they_ended(tmp_path):
    codes = {
        "good": "print('all well')",
        "bad": "raise SystemExit('no luck')",
        "stuck": "import time; time.sleep(60)",
    }
    steps = [
        run_step(tmp_path, name, [sys.executable, "-c", code], 0.5 if name == "stuck" else 60)
        for name, code in codes.items()
    ]
    assert [step["outcome"] for step in steps] == ["passed", "failed", "out of time"]
    assert "| no luck |" in summary({"versions": {}, "steps": steps, "benchmarks": []})
