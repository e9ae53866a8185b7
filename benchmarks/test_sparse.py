"""Sparse matrices on the CPU: the time of a fit, and the peak memory of a process that does only that fit."""

import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.contenders import OURS, SKLEARN, contenders, model

FORTUNES = Path(os.environ.get("FORTUNES", "/usr/share/games/fortunes"))  # Debian's fortunes


@cache
def fortunes(n_rows=None):
    """TF-IDF of all the sayings, or of a sample of them. Each file is a class."""
    if not FORTUNES.is_dir():
        pytest.skip("needs Debian's fortunes")
    files = sorted(path for path in FORTUNES.iterdir() if path.is_file() and not path.suffix)
    sayings = [
        (text, label)
        for label, path in enumerate(files)
        for text in path.read_text(errors="replace").split("\n%\n")
        if text.strip()
    ]
    chosen = np.random.default_rng(0).permutation(len(sayings))[:n_rows]
    texts, labels = zip(*(sayings[row] for row in chosen), strict=True)
    return TfidfVectorizer().fit_transform(texts), np.array(labels)


@cache
def hashed_events(n_rows=50_000, n_columns=2**20, per_row=20):
    """Signed counts of hashed events, a few of which are common and most rare, and a numeric target."""
    rng = np.random.default_rng(0)
    events = rng.permutation(n_columns)[rng.zipf(1.2, n_rows * per_row) % n_columns]
    entries = rng.choice([-1.0, 1.0], len(events)), (np.arange(n_rows).repeat(per_row), events)
    X = sparse.csr_matrix(entries, shape=(n_rows, n_columns))
    return X, X @ rng.normal(size=n_columns)


TREE = "tree of depth 20", "DecisionTree", {"max_depth": 20}
FOREST = "forest of 10 trees", "RandomForest", {"n_estimators": 10, "max_features": "sqrt"}
WORKS = {
    "sample-tree": ("TF-IDF", lambda: fortunes(4392), *TREE),
    "sample-forest": ("TF-IDF", lambda: fortunes(4392), *FOREST),
    "fortunes-tree": ("TF-IDF", fortunes, *TREE),
    "fortunes-forest": ("TF-IDF", fortunes, *FOREST),
    "events-tree": ("hashed events", hashed_events, "tree of depth 6", "DecisionTree", {"max_depth": 6}),
    "events-forest": (
        "hashed events",
        hashed_events,
        "forest of 10 trees of depth 30",
        "RandomForest",
        FOREST[2] | {"max_depth": 30},
    ),
}


def _peak_bytes(estimator, X, y):
    """Linux's own count, since ``tracemalloc`` does not see what scikit-learn allocates."""
    estimator.fit(X, y)
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.mark.parametrize("name", WORKS)
@contenders(OURS, SKLEARN)
def test_fit(timed, benchmark, contender, name):
    data, load, work, family, parameters = WORKS[name]
    X, y = load()
    estimator = model(contender, family, X, y, **parameters)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        benchmark.extra_info["peak_bytes"] = fresh.submit(_peak_bytes, estimator, X, y).result()
    timed(f"{data} ({X.shape[0]:,} x {X.shape[1]:,}), {work}", lambda: estimator.fit(X, y), rounds=2)
