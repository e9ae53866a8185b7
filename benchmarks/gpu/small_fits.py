"""Small fits that launch every kernel, for compute-sanitizer and for timing the first compilation."""

import sys
import time

import numpy as np

import gputree
from benchmarks.datasets import classes, normal, with_gaps


def fit_all():
    import cupy

    X, y = normal(2500, 4)
    gappy = with_gaps(np.c_[X, np.arange(len(y)) % 6]).astype(np.float64)
    counts, weights = np.floor(np.exp(y / 4)), np.linspace(0.1, 1, len(y))
    options = {"max_depth": 2, "device": "cuda"}
    regressor, classifier = gputree.DecisionTreeRegressor, gputree.DecisionTreeClassifier
    for model, *data in [
        (regressor(**options), X, y),
        (regressor(criterion="poisson", max_bins=300, **options), gappy, counts),
        (regressor(criterion="poisson", monotonic_cst=[1, 0, 0, 0], **options), X, counts),
        (classifier(missing="surrogate", categorical_features=[4], **options), gappy, classes(y, 3), weights),
        (classifier(criterion="entropy", **options), X, classes(y, 3)),
        (regressor(max_bins=4, **options), X[:300], np.outer(y[:300], np.arange(17))),  # too many to fuse
        (gputree.GradientBoostingRegressor(n_estimators=2, **options), X, y),
        (gputree.RandomForestClassifier(n_estimators=2, max_bins=16, **options), X, classes(y, 2)),
    ]:
        rows = cupy.asarray(data[0])
        model.fit(*data).predict(rows)
        model.shap_values(rows[:70])


def time_first_fit():
    """The first fit compiles its kernels, if CuPy's cache is empty."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        gputree.DecisionTreeRegressor(max_depth=4, device="cuda").fit(*normal(2500, 4))
        seconds.append(time.perf_counter() - start)
    print("first fit {:.1f} s, second fit {:.3f} s".format(*seconds))


if __name__ == "__main__":
    import cupy

    if sys.argv[1:] == ["first"]:
        time_first_fit()
    else:
        cupy.cuda.set_allocator(None)  # the pool pads its blocks, which would hide overruns
        fit_all()
