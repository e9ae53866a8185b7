"""Runs commands against a deadline, and keeps a report on disk that is complete after each one."""

import json
import os
import signal
import subprocess
import threading
import time

from benchmarks.report import duration, tables
from gputree.versions import versions

GRACE_SECONDS = 10


class Run:
    """Writes gpu.md, gpu.json and gpu.log, with every step's output, to ``folder``."""

    def __init__(self, folder, seconds):
        self.folder, self.steps, self._versions = folder, {}, versions()
        self._end, self._lock = time.monotonic() + seconds - GRACE_SECONDS, threading.Lock()
        self._benchmarks = []
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "gpu.log").write_text("")

    def deadline(self, share):
        """When a share of the time that is left will have passed."""
        now = time.monotonic()
        return now + share * (self._end - now)

    def step(self, name, command, deadline, **environment):
        """Run a command whose program is None if it is not installed, and return how it ended."""
        start = time.monotonic()
        if command[0] is None:
            outcome, output = "not installed", ""
        elif start >= deadline:
            outcome, output = "out of time", ""
        else:
            outcome, output = _run_until(command, deadline, environment)
        last_line = output.strip().rpartition("\n")[2]
        with self._lock:
            self.steps[name] = {
                "outcome": outcome,
                "seconds": time.monotonic() - start,
                "last line": last_line,
            }
            self._write(f"===== {name}\n{output}\n")
        return outcome

    def _write(self, output):
        for path in self.folder.glob("*.timings.json"):
            self._benchmarks += json.loads(path.read_text() or "{}").get("benchmarks", [])
            path.unlink()
        report = {"versions": self._versions, "steps": self.steps, "benchmarks": self._benchmarks}
        (self.folder / "gpu.json").write_text(json.dumps(report, indent=1))
        (self.folder / "gpu.md").write_text(self.summary())
        with (self.folder / "gpu.log").open("a") as log:
            log.write(output)

    def summary(self):
        lines = [f"{name}: {text}  " for name, text in self._versions.items()]
        lines += ["", "| step | outcome | time | last line |", "| --- | --- | --- | --- |"]
        for name, step in self.steps.items():
            lines.append(f"| {name} | {step['outcome']} | {step['seconds']:.0f} s | {step['last line']} |")
        lines += ["", tables({"benchmarks": self._benchmarks})]
        for entry in self._benchmarks:
            if stages := entry["extra_info"].get("stages"):
                times = ", ".join(f"{name} {duration(seconds)}" for name, seconds in stages.items())
                lines.append(f"- {entry['group']}: {times}")
        return "\n".join(lines) + "\n"


def _run_until(command, deadline, environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    # In a group of its own, so that a signal also reaches the Python that compute-sanitizer starts.
    process = subprocess.Popen(command, env=os.environ | environment, start_new_session=True, **pipes)
    try:
        output = process.communicate(timeout=deadline - time.monotonic())[0]
        return "failed" if process.returncode else "passed", output
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGINT)  # pytest then writes what it has
    try:
        return "out of time", process.communicate(timeout=GRACE_SECONDS)[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        return "out of time", process.communicate()[0]
