"""What a GPU fit costs, counted on the emulator: ``python -m benchmarks.counts [CASE ...]``.

It needs the test extra. A level's cost is that of a fit of depth 6, less one of depth 2, over four.
"""

import re
import sys
from functools import partial

import numpy as np

import gputree
from benchmarks.datasets import classes, mixed_frame, normal
from benchmarks.stages import by_stage
from gputree.backends.cuda import kernels
from tests.emulator import install, machine


def labelled(n_rows, n_columns, n_classes):
    X, y = normal(n_rows, n_columns)
    return X, classes(y, n_classes)


# Each case has enough rows to take the paths that a large fit takes. Bins change theirs at a million rows.
CASES = {
    "tree": ("a regression tree", gputree.DecisionTreeRegressor(), partial(normal, 16_384)),
    "classes": ("a tree of 100 classes", gputree.DecisionTreeClassifier(), partial(labelled, 8192, 28, 100)),
    "forest": ("a forest of 4 trees", gputree.RandomForestClassifier(4), partial(labelled, 8192, 54, 7)),
    "frame": (
        "a tree on 30 categorical columns",
        gputree.DecisionTreeRegressor(),
        partial(mixed_frame, 8192),
    ),
    "boosting": (
        "boosting with 256 bins",
        gputree.GradientBoostingClassifier(n_estimators=1, max_bins=256),
        partial(labelled, 1_100_000, 28, 2),
    ),
}
SM_90 = {"threads": 2048, "registers": 65536, "shared": 228 * 1024}


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def fit_costs(model, X, y, depth):
    """The calls, waits, instructions, float64 operations and bytes of each stage."""
    counts = machine.counts
    model.set_params(max_depth=depth, random_state=0, device="cuda")
    return by_stage(
        lambda: model.fit(X, y),
        lambda: np.array(
            [counts.calls, counts.waits, counts.instructions, counts.float64_operations, counts.global_bytes]
        ),
    )


def level_rows(title, model, load):
    X, y = load()
    shallow, deep = (fit_costs(model, X, y, depth) for depth in (2, 6))
    costs = {stage: (cost - shallow.get(stage, 0)) / 4 for stage, cost in deep.items()}
    n_cells = X.size * getattr(model, "n_estimators", 1)
    for stage, cost in {f"**{title}**, {len(X):,} x {X.shape[1]}": sum(costs.values()), **costs}.items():
        if cost.any():
            calls, waits, instructions, float64, n_bytes = cost / [1, 1, n_cells, n_cells, n_cells]
            yield (
                stage,
                f"{calls:,.0f}",
                f"{waits:.0f}",
                f"{instructions:,.0f}",
                f"{float64:.1f}",
                f"{n_bytes:,.0f}",
            )


def first_fit():
    """It must come first, because a process loads each kernel once."""
    gputree.DecisionTreeRegressor(max_depth=6, device="cuda").fit(*normal(2048))
    loaded = machine.counts.loaded
    n_cub = sum("cub_" in name for name in loaded)
    return f"A first tree compiles {len(loaded)} kernels, {n_cub} of them through CUB.\n"


def resources(variant):
    from tests.backends.test_nvrtc import compiler_report  # it imports CuPy, which must follow the emulator

    name = next(name for name, variants in kernels.VARIANTS.items() if variant in variants)
    report = compiler_report(kernels.source(name), [variant], "sm_90")[0]
    own = re.search(
        rf"entry function '_Z\d+{variant.partition('<')[0]}.*?Used (\d+) registers(.*?)\n", report, re.DOTALL
    )
    registers, shared = int(own[1]), int((re.findall(r"(\d+) bytes smem", own[2]) or [0])[0])
    # Registers are given out in eights, and the system keeps 1 KiB of shared memory for each block.
    by_registers = SM_90["registers"] // (-(-registers // 8) * 8 * kernels.THREADS)
    blocks = min(by_registers, SM_90["shared"] // (shared + 1024), SM_90["threads"] // kernels.THREADS)
    return f"`{variant}`", registers, shared, f"{blocks * kernels.THREADS / SM_90['threads']:.0%}"


def main(names):
    install()
    machine.reset()
    print(first_fit())
    print_table(
        ["a level of", "calls", "waits", "instructions a cell", "float64 a cell", "bytes a cell"],
        [row for name in names for row in level_rows(*CASES[name])],
    )
    used = [
        each for variants in kernels.VARIANTS.values() for each in variants if each in machine.counts.kernels
    ]
    print_table(["kernel", "registers", "shared bytes", "occupancy"], map(resources, used))


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
