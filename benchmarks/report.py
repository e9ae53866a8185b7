"""Turns pytest-benchmark's JSON into Markdown tables, and optionally a chart.

python -m benchmarks.report results/cpu.json [chart.png]
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.contenders import OURS, OURS_ALONE, SKLEARN

TITLES = {
    "frames": "Real frames",
    "tree_fit": "Fitting a tree",
    "tree_use": "Using a tree",
    "ensembles": "Forests and boosting",
    "shap": "SHAP values",
    "sparse": "Sparse matrices",
    "scores": "Held-out scores",
    "gpu": "On the GPU",
}


def by_suite(results):
    """{suite: {work: {contender: benchmark}}}"""
    suites = defaultdict(lambda: defaultdict(dict))
    for entry in results["benchmarks"]:
        suite = Path(entry["fullname"].partition("::")[0]).stem.removeprefix("test_")
        suites[suite][entry["group"]][entry["extra_info"]["contender"]] = entry
    return suites


def duration(seconds):
    unit, factor = ("s", 1) if seconds >= 0.1 else ("ms", 1e3) if seconds >= 1e-4 else ("µs", 1e6)
    return f"{seconds * factor:.3g} {unit}"


def _cell(entry):
    extra = entry["extra_info"]
    if "peak_bytes" in extra:
        return f"{duration(entry['stats']['min'])}, {extra['peak_bytes'] / 2**20:.0f} MiB"
    if "score" not in extra:
        return duration(entry["stats"]["min"])
    return f"{extra['score']:.4g}" + (f" ± {extra['spread']:.2g}" if "spread" in extra else "")


def _row(work, entries):
    ours = entries[OURS]
    own = _cell(ours) + (f" (1 thread: {_cell(entries[OURS_ALONE])})" if OURS_ALONE in entries else "")
    others = []
    for name, entry in entries.items():
        if name not in (OURS, OURS_ALONE):
            ratio = entry["stats"]["min"] / ours["stats"]["min"]
            verdict = (
                f" (gputree **{ratio:.1f}x** faster)" if ratio >= 1 else f" (gputree {1 / ratio:.1f}x slower)"
            )
            others.append(f"{name} {_cell(entry)}{'' if 'score' in entry['extra_info'] else verdict}")
    return f"| {work} | {own} | {'; '.join(others)} |"


def tables(results):
    lines = []
    for suite, works in sorted(by_suite(results).items(), key=lambda item: list(TITLES).index(item[0])):
        lines += [f"### {TITLES[suite]}", "", "| work | gputree | beside it |", "| --- | --- | --- |"]
        lines += [*(_row(work, entries) for work, entries in works.items() if OURS in entries), ""]
    return "\n".join(lines)


def draw_chart(results, path):
    from matplotlib.figure import Figure

    ratios = {
        work: entries[SKLEARN]["stats"]["min"] / entries[OURS]["stats"]["min"]
        for suite in ("frames", "tree_fit")
        for work, entries in by_suite(results)[suite].items()
        if SKLEARN in entries and "forest" not in work
    }
    works = sorted(ratios, key=ratios.get)
    figure = Figure(figsize=(8, 0.23 * len(works) + 1), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a6f97" if ratios[work] >= 1 else "#c1553b" for work in works]
    bars = axes.barh(works, [ratios[work] - 1 for work in works], left=1, color=colours)
    axes.bar_label(bars, [f"{ratios[work]:.2g}x" for work in works], padding=3, fontsize=8)
    axes.set(
        xscale="log", xlabel="scikit-learn's time over gputree's", title="Fitting one tree on two CPU threads"
    )
    axes.set_xlim(min(ratios.values()) / 2, max(ratios.values()) * 2)
    axes.margins(y=0.01)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    loaded = json.loads(Path(sys.argv[1]).read_text())
    print(tables(loaded))
    if len(sys.argv) > 2:
        draw_chart(loaded, sys.argv[2])
