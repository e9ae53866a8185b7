"""A machine without g++ skips the emulated tests, except in CI."""

import subprocess
import sys
from pathlib import Path

import pytest

EMULATED_TEST = f"{Path(__file__).with_name('test_stand_in.py')}::test_empty_is_poisoned"


@pytest.mark.parametrize(("ci", "outcome"), [("", "1 skipped"), ("true", "1 error")])
def test_without_a_compiler(monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CI", ci)
    command = [sys.executable, "-m", "pytest", "-rs", "-pno:cacheprovider", "-m", "emulated", EMULATED_TEST]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert outcome in output and "the CUDA emulator needs" in output
