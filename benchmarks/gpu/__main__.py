"""Runs the GPU tests, compute-sanitizer and the GPU benchmarks, offline, within a time limit.

The most valuable steps come first, and gpu.md and gpu.json are rewritten as each one ends.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.gpu.steps import Run
from gputree.backends.devices import open_gpu

PYTEST = [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider"]
SMALL_FITS = [sys.executable, "-m", "benchmarks.gpu.small_fits"]
MAIN_JOB = "tests/test_main_job.py"
BENCHMARKS = ["tree", "frame", "boosting", "forest", "crossover", "predict", "shap"]


def checks():
    """The commands that check results, by name. Each file of tests is one, so that all cores can compile."""
    listed = subprocess.run(
        [*PYTEST, "-m", "gpu", "--collect-only", "-q"], capture_output=True, text=True
    ).stdout
    files = [line.partition(":")[0] for line in listed.splitlines() if line.startswith("tests/")]
    commands = {MAIN_JOB: [*PYTEST, "-m", "gpu", MAIN_JOB]}
    for tool in ("memcheck", "racecheck", "synccheck"):
        # CuPy's own nonzero kernel sets off racecheck.
        options = [f"--tool={tool}", "--error-exitcode=1", "--kernel-name-exclude", "kns=cupy_"]
        commands[tool] = [shutil.which("compute-sanitizer"), *options, *SMALL_FITS]
    return commands | {file: [*PYTEST, "-m", "gpu", file] for file in files}


def run_together(run, commands, share):
    """Checks are not timed, so they share the card. Returns the commands that ran out of time."""
    deadline = run.deadline(share)
    with ThreadPoolExecutor(min(os.cpu_count(), 16)) as pool:
        outcomes = pool.map(lambda name: run.step(name, commands[name], deadline), commands)
        return {
            name: commands[name]
            for name, outcome in zip(commands, outcomes, strict=True)
            if outcome == "out of time"
        }


def main(folder, minutes):
    open_gpu()  # says at once why there is none
    run = Run(folder, 60 * minutes)
    unfinished = run_together(run, checks(), share=0.45)
    for name in BENCHMARKS:
        timings = folder / f"{name}.timings.json"
        command = [*PYTEST, f"benchmarks/gpu/test_gpu.py::test_{name}", f"--benchmark-json={timings}"]
        run.step(f"benchmark {name}", command, run.deadline(share=0.4))
    with tempfile.TemporaryDirectory() as empty:
        run.step("first fit", [*SMALL_FITS, "first"], run.deadline(share=1), CUPY_CACHE_DIR=empty)
    run_together(run, unfinished, share=1)  # their kernels are compiled by now
    print(run.summary())
    return any(step["outcome"] in ("failed", "out of time") for step in run.steps.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("results"))
    parser.add_argument("--minutes", type=float, default=9)
    sys.exit(main(**vars(parser.parse_args())))
