"""Small problems over all of a tree's options and their combinations."""

from dataclasses import dataclass, field, replace

import numpy as np
from hypothesis import strategies as st

from gputree import DecisionTreeClassifier, DecisionTreeRegressor

CRITERIA = ("gini", "entropy", "squared_error", "poisson", "gamma", "absolute_error")
WEIGHTS = (None, None, "whole", "real", "wide")


def tree_for(criterion, **parameters):
    kind = DecisionTreeClassifier if criterion in ("gini", "entropy", "log_loss") else DecisionTreeRegressor
    return kind(criterion=criterion, **{"device": "cpu"} | parameters)


@dataclass(frozen=True)
class Case:
    recipe: str  # the call that makes this case again
    parameters: dict
    X: np.ndarray = field(repr=False)
    y: np.ndarray = field(repr=False)
    weights: np.ndarray | None = field(repr=False)

    def fit(self, **changes):
        return tree_for(**self.parameters | changes).fit(self.X, self.y, self.weights)

    def take(self, rows):
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, X=self.X[rows], y=self.y[rows], weights=weights)

    def _repr_pretty_(self, printer, cycle):
        printer.text(repr(self))


def _targets(rng, signal, criterion, n_classes):
    if criterion in ("gini", "entropy"):
        return np.floor(1.3 * signal).astype(int) % n_classes
    if criterion == "poisson":
        counts = rng.poisson(np.exp(signal / 2)).astype(float)
        counts[0] += 1
        return counts
    if criterion == "gamma":
        amounts = rng.gamma(2, np.exp(signal))
        return amounts if rng.random() < 0.7 else np.ceil(amounts)
    return signal if rng.random() < 0.7 else signal.round()


def _weights(rng, kind, n_rows):
    if kind == "whole":
        return rng.integers(0, 4, n_rows) + (np.arange(n_rows) == 0)
    if kind == "heavy":
        return np.where(rng.random(n_rows) < 0.3, 10**6, 1)
    if kind == "real":
        return rng.uniform(0.1, 3, n_rows) * ((rng.random(n_rows) < 0.9) | (np.arange(n_rows) == 0))
    return 10 ** rng.uniform(-3, 3, n_rows) if kind == "wide" else None


def make_case(seed, n_rows, **fixed):
    """A random problem. ``fixed`` pins parameters, or any of the data's traits drawn below."""
    recipe, rng = f"make_case({seed}, {n_rows}, **{fixed})", np.random.default_rng(seed)

    def choose(*options):
        return options[rng.integers(len(options))]

    def trait(name, *options):
        return fixed.pop(name, choose(*options))

    criterion, n_features = trait("criterion", *CRITERIA), trait("n_features", 1, 2, 3, 5)
    n_outputs, n_classes = trait("n_outputs", 1, 1, 1, 2), trait("n_classes", 2, 2, 3, 6)
    most_levels, gaps = trait("most_levels", 0, 3, 7), trait("gaps", 0, 0.1, 0.4)
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_rows, 1))  # related, so surrogates exist
    categorical = [j for j in range(n_features) if most_levels and rng.random() < 0.4]
    for j in range(n_features):
        if j in categorical:
            X[:, j] = 3 * rng.permutation(most_levels)[(X[:, j] * most_levels // 5).astype(int) % most_levels]
        elif rng.random() < 0.5:
            X[:, j] = (X[:, j] * choose(0, 0.3, 1, 4)).round()
    signal = X @ rng.normal(size=(n_features, n_outputs))
    signal = (signal - signal.mean(axis=0)) / (signal.std(axis=0) + 1e-9)
    y = _targets(rng, signal + rng.normal(scale=0.6, size=signal.shape), criterion, n_classes)
    X[(rng.random(X.shape) < gaps) & (rng.random(n_features) < 0.7)] = np.nan
    X = X.astype(choose("f4", "f8"), order=choose("C", "F"))
    weights = _weights(rng, trait("weights", *WEIGHTS), n_rows)

    can_be_monotonic = n_outputs == 1 and (criterion not in ("gini", "entropy") or n_classes == 2)
    directions = [0 if j in categorical else choose(-1, 0, 1) for j in range(n_features)]
    parameters = {
        "criterion": criterion,
        "splitter": choose("best", "best", "best", "best", "random"),
        "max_depth": choose(2, 4, None if n_rows <= 100 else 5),
        "min_samples_split": choose(2, 2, 2, 7, 0.2),
        "min_samples_leaf": choose(1, 1, 1, 3, 0.08),
        "min_weight_fraction_leaf": choose(0, 0, 0, 0.05),
        "min_impurity_decrease": choose(0, 0, 0, 0.004),
        "max_leaf_nodes": choose(None, None, None, 3, 8),
        "max_features": choose(None, None, None, 1, 2),
        "max_bins": choose(None, None, None, 4, 256),
        "missing": choose("learn", "learn", "surrogate", "both"),
        "max_surrogates": choose(5, 5, 1, 0),
        "monotonic_cst": directions if trait("monotonic", False, False, True) and can_be_monotonic else None,
        "categorical_features": categorical,
        "regularize_categories": choose(True, False),
        "random_state": seed,
    }
    return Case(recipe, parameters | fixed, X, y[:, 0] if n_outputs == 1 else y, weights)


def cases(n_rows=(40, 25, 70, 12, 5, 2, 1), **fixed):
    return st.builds(
        lambda seed, n: make_case(seed, n, **fixed), st.integers(0, 2**32 - 1), st.sampled_from(n_rows)
    )
