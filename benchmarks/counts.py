"""What can be counted of the CUDA path with no GPU: ``python -m benchmarks.counts``. Needs the test extra."""

import re
import sys
from unittest.mock import patch

import numpy as np

import gputree
from benchmarks.datasets import classes, normal
from gputree.backends.cuda import kernels
from tests.backends.test_nvrtc import compiler_report
from tests.emulator import stand_in

SM_90 = {"threads": 2048, "registers": 65536, "shared": 228 * 1024}
KERNELS = {
    "scan.cu": [
        *(f"scan<Formula::quadratic, Options::{options}>" for options in ("none", "missing", "any")),
        "scan<Formula::gini, Options::none>",
    ],
    "partition.cu": ["partition"],
    "histogram.cu": ["histogram<unsigned char>"],
    "traverse.cu": ["traverse<float>"],
}


def resources(name, variant):
    report = compiler_report(kernels.source(name), [variant], "sm_90")[0]
    own = re.search(
        rf"entry function '_Z\d+{variant.partition('<')[0]}.*?Used (\d+) registers(.*?)\n", report, re.DOTALL
    )
    registers, shared = int(own[1]), int((re.findall(r"(\d+) bytes smem", own[2]) or [0])[0])
    # Registers are given out in eights, and the system keeps 1 KiB of shared memory for each block.
    by_registers = SM_90["registers"] // (-(-registers // 8) * 8 * kernels.THREADS)
    blocks = min(by_registers, SM_90["shared"] // (shared + 1024), SM_90["threads"] // kernels.THREADS)
    return f"| `{variant}` | {registers} | {shared} | {blocks * kernels.THREADS / SM_90['threads']:.0%} |"


def one_level(model, X, y):
    """The counts of a fit of depth 3, less those of depth 2."""
    totals = []
    for depth in (2, 3):
        with patch.dict(sys.modules, stand_in()):
            model.set_params(max_depth=depth, device="cuda").fit(X, y)
            counts = sys.modules["cupy"].counts
            totals.append([counts.syncs, counts.launches, counts.operations])
    return " | ".join(map(str, np.diff(totals, axis=0)[0]))


if __name__ == "__main__":
    X, y = normal(5000)
    print("| a level of | synchronisations | kernel launches | CuPy operations |\n| --- | --- | --- | --- |")
    for work, model, target in [
        ("a regression tree", gputree.DecisionTreeRegressor(), y),
        ("a tree of 10 classes", gputree.DecisionTreeClassifier(), classes(y, 10)),
        ("a forest", gputree.RandomForestClassifier(4, random_state=0), classes(y, 2)),
        ("boosting with 256 bins", gputree.GradientBoostingRegressor(n_estimators=1, max_bins=256), y),
    ]:
        print(f"| {work} | {one_level(model, X, target)} |")
    print("\n| kernel | registers | shared bytes | occupancy |\n| --- | --- | --- | --- |")
    for name, variants in KERNELS.items():
        print(*(resources(name, variant) for variant in variants), sep="\n")
