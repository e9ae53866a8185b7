"""Runs the GPU tests, compute-sanitizer and the GPU benchmarks, offline, within eight minutes.

python -m benchmarks.gpu [FOLDER]    writes gpu.json, gpu.md and each step's log there (default: results)
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.report import duration, tables
from gputree.backends.devices import open_gpu
from gputree.versions import versions

CHECK_SECONDS, BENCHMARK_SECONDS, GRACE_SECONDS = 220, 210, 20
PYTEST = [sys.executable, "-m", "pytest", "-q"]
SMALL_FITS = [sys.executable, "-m", "benchmarks.gpu.small_fits"]


def run_step(folder, name, command, limit, **environment):
    log, start = folder / f"{name}.log", time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | environment)
        try:
            outcome = "failed" if process.wait(limit) else "passed"
        except subprocess.TimeoutExpired:
            outcome = "out of time"
            process.send_signal(signal.SIGINT)  # so that pytest writes what it has
            try:
                process.wait(GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
    last_line = log.read_text().strip().rpartition("\n")[2]
    return {"step": name, "outcome": outcome, "seconds": time.perf_counter() - start, "last line": last_line}


def run_checks(folder):
    """These are not timed against a peer, so they share the card."""
    with ThreadPoolExecutor(8) as pool, tempfile.TemporaryDirectory() as empty_cache:
        commands = {"tests": [*PYTEST, "-m", "gpu", "--continue-on-collection-errors", "tests"]}
        if sanitizer := shutil.which("compute-sanitizer"):
            for tool in ("memcheck", "racecheck", "synccheck"):
                commands[tool] = [sanitizer, f"--tool={tool}", "--error-exitcode=1", *SMALL_FITS]
        steps = [
            pool.submit(run_step, folder, name, command, CHECK_SECONDS) for name, command in commands.items()
        ]
        steps.append(
            pool.submit(run_step, folder, "compile", SMALL_FITS, CHECK_SECONDS, CUPY_CACHE_DIR=empty_cache)
        )
        absent = {"step": "compute-sanitizer", "outcome": "not on PATH", "seconds": 0, "last line": ""}
        return [step.result() for step in steps] + ([] if sanitizer else [absent])


def summary(report):
    lines = [f"{name}: {text}  " for name, text in report["versions"].items()]
    lines += ["", "| step | outcome | time | last line |", "| --- | --- | --- | --- |"]
    lines += [
        "| {step} | {outcome} | {seconds:.0f} s | {last line} |".format_map(step) for step in report["steps"]
    ]
    lines += ["", tables(report)]
    for entry in report["benchmarks"]:
        if stages := entry["extra_info"].get("stages"):
            lines.append(
                f"- {entry['group']}: " + ", ".join(f"{name} {duration(t)}" for name, t in stages.items())
            )
    return "\n".join(lines) + "\n"


def main(folder="results"):
    open_gpu()  # says at once why there is none
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    timings = folder / "timings.json"
    timings.unlink(missing_ok=True)
    steps = run_checks(folder)
    steps.append(
        run_step(
            folder,
            "benchmarks",
            [*PYTEST, "benchmarks/gpu", f"--benchmark-json={timings}"],
            BENCHMARK_SECONDS,
        )
    )
    measured = json.loads(timings.read_text() or "{}") if timings.exists() else {}
    report = {"versions": versions(), "steps": steps, "benchmarks": measured.get("benchmarks", [])}
    (folder / "gpu.json").write_text(json.dumps(report, indent=1))
    (folder / "gpu.md").write_text(summary(report))
    print(summary(report))
    return any(step["outcome"] in ("failed", "out of time") for step in steps)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
