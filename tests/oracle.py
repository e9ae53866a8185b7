"""Checks a fitted tree against the definitions, by brute force. It shares no code with the engine.

A candidate split of a node is a pair of masks over the node's rows: those it sends left, and right.
"""

import math
from functools import cache
from itertools import product

import numpy as np
from scipy.special import xlog1py
from sklearn.base import is_classifier

TOLERANCE = 1e-9
"""The contract's bound, as a share of the node's loss."""


def check_tree(model, X, y, weights=None):
    """Raise AssertionError unless the model's tree is one that its parameters allow on these data."""
    oracle = Oracle(model, X, y, weights)
    waiting, gains = [Node(oracle, 0, np.flatnonzero(oracle.weights > 0), 0, -np.inf, np.inf)], {}
    while waiting:
        node = waiting.pop()
        assert node.number == len(gains), "nodes are not numbered depth first"
        node.check_statistics()
        if oracle.tree.children_left[node.number] < 0:
            gains[node.number] = node.check_leaf()
        else:
            gains[node.number] = node.check_split()
            node.check_missing_rules()
            waiting += node.children()[::-1]
    assert len(gains) == oracle.tree.node_count, "some nodes are unreachable"
    if model.max_leaf_nodes is not None:
        assert oracle.tree.n_leaves <= model.max_leaf_nodes, "too many leaves"
        assert oracle.guarded or _is_best_first(oracle.tree, gains), "the splits were not made best first"


def _is_best_first(tree, gains):
    slack = TOLERANCE * tree.impurity[0]

    @cache
    def can_finish(frontier):
        inner = [node for node in frontier if tree.children_left[node] >= 0]
        best = max(gains[node] for node in frontier)
        return not inner or any(
            can_finish(frontier - {node} | {tree.children_left[node], tree.children_right[node]})
            for node in inner
            if gains[node] >= best - slack
        )

    return can_finish(frozenset([0]))


def _median(y, weights):
    order = y.argsort()
    shares = weights[:, order].cumsum(axis=1) / weights.sum(axis=1, keepdims=True)
    return sum(y[order][(shares > 0.5 + nudge).argmax(axis=1)] for nudge in (-1e-13, 1e-13)) / 2


def _prediction(criterion, y, weights):
    """The best constant for each row of ``weights``; for two classes, the share of the second."""
    return _median(y, weights) if criterion == "absolute_error" else weights @ y / weights.sum(axis=1)


def _loss(criterion, y, weights):
    """The summed loss of one output, for each row of ``weights``."""
    if criterion in ("gini", "entropy", "log_loss"):
        own, others = weights @ (y[:, None] == np.unique(y)), weights @ (y[:, None] != np.unique(y))
        if criterion == "gini":
            return (own * others / (own + others)).sum(axis=1)
        return (own * np.log1p(others / np.where(own > 0, own, 1))).sum(axis=1) / np.log(2)
    if criterion == "poisson":
        mean = _prediction(criterion, y, weights)[:, None]
        return (weights * (xlog1py(y, (y - mean) / np.where(mean > 0, mean, 1)) - (y - mean))).sum(axis=1)
    if criterion == "gamma":
        mean = _prediction(criterion, y, weights)[:, None]
        excess = (y - mean) / mean
        return (weights * (excess - np.where(excess > -0.5, np.log1p(excess), np.log(y / mean)))).sum(axis=1)
    errors = y - y[0] - _prediction(criterion, y - y[0], weights)[:, None]
    return (weights * (abs(errors) if criterion == "absolute_error" else errors**2)).sum(axis=1)


def _subsets(x):
    """Every division of the values in two, as left masks. NaN counts as a value."""
    values, codes = np.unique(x, return_inverse=True)
    return np.array([(True, *sides) for sides in product((False, True), repeat=len(values) - 1)])[:, codes]


class Oracle:
    """The data, and what the parameters mean for them."""

    def __init__(self, model, X, y, weights):
        self.model, self.tree, self.criterion = model, model.tree_, model.criterion
        self.X, self.y = np.array(X, dtype=float), np.reshape(y, (len(X), -1))
        self.weights = np.ones(len(X)) if weights is None else np.asarray(weights, dtype=float)
        if is_classifier(model):
            self.y = np.stack([np.unique(own, return_inverse=True)[1] for own in self.y.T], axis=1)
        self.y = self.y.astype(float)
        self.features = range(self.X.shape[1])
        self.categorical = [] if model.categorical_features == "from_dtype" else model.categorical_features
        for j in self.categorical:  # levels are coded by sorted value
            known = ~np.isnan(self.X[:, j])
            self.X[known, j] = np.unique(self.X[known, j], return_inverse=True)[1]
        # The guard lowers the gains of these columns, so nothing is due from them. Others stay exact.
        self.guarded = [
            j for j in self.categorical if model.regularize_categories and (self.X[:, j] >= 8).any()
        ]
        self.min_leaf, self.min_split = (
            amount if isinstance(amount, int) else math.ceil(amount * len(X))
            for amount in (model.min_samples_leaf, model.min_samples_split)
        )
        self.min_weight = model.min_weight_fraction_leaf * self.weights.sum()
        self.directions = model.monotonic_cst or [0] * len(self.features)
        self.n_drawn = min(model.max_features or np.inf, len(self.features))
        self.is_random = model.splitter == "random"
        # Ordering a category's levels by their mean finds the best subset, unless a limit forbids that one.
        self.orders_levels = self.y.shape[1] == 1 and (
            self.y.max() <= 1 if is_classifier(model) else self.criterion != "absolute_error"
        )
        self.has_limits = self.min_leaf > 1 or self.min_weight > 0 or any(self.directions)
        self.edges = {j: self._bin_edges(j) for j in self.features if self._is_lossy(j)}

    def _distinct(self, j):
        return np.unique(self.X[(self.weights > 0) & ~np.isnan(self.X[:, j]), j])

    def _is_lossy(self, j):
        exact = self.is_random or j in self.categorical
        return not exact and len(self._distinct(j)) > (self.model.max_bins or np.inf)

    def _bin_edges(self, j):
        """The edges that the tree reveals, each of which was a candidate in every node."""
        rules = self.tree.rules
        edges = np.unique(rules.threshold[(rules.feature == j) & np.isfinite(rules.threshold)])
        assert len(edges) < self.model.max_bins, "more thresholds than the bins have edges"
        for edge in edges:
            _check_midpoint(edge, self._distinct(j))
        return edges


def _check_midpoint(threshold, x):
    low, high = x[x <= threshold].max(), x[x > threshold].min()
    assert threshold == low / 2 + high / 2 or np.nextafter(low, high) == high, "not the midpoint"


class Node:
    def __init__(self, oracle, number, rows, depth, lower, upper):
        self.oracle, self.model, self.tree = oracle, oracle.model, oracle.tree
        self.number, self.rows, self.depth, self.lower, self.upper = number, rows, depth, lower, upper
        self.X, self.y, self.weights = oracle.X[rows], oracle.y[rows], oracle.weights[rows]
        self.everyone = np.ones((1, len(rows)), dtype=bool)
        self.name = f"node {number}"

    def losses(self, masks):
        return np.mean([_loss(self.oracle.criterion, y, masks * self.weights) for y in self.y.T], axis=0)

    def predictions(self, masks, output=0):
        return _prediction(self.oracle.criterion, self.y[:, output], masks * self.weights)

    def gains(self, left, right):
        decrease = self.losses(left | right) - self.losses(left) - self.losses(right)
        return decrease / self.oracle.weights.sum()

    @property
    def slack(self):
        return TOLERANCE * self.losses(self.everyone)[0] / self.oracle.weights.sum()

    def sides(self, rank):
        """The rows that one published rule sends left, and right."""
        rules = self.tree.rules
        x, threshold = self.X[:, rules.feature[rank, self.number]], rules.threshold[rank, self.number]
        if rules.feature[rank, self.number] in self.oracle.categorical:
            return tuple(np.isin(x, codes) for codes in rules.categories(self.number, rank))
        return (x <= threshold, x > threshold)[:: -1 if rules.flipped[rank, self.number] else 1]

    def goes_left(self):
        left = np.full(len(self.rows), bool(self.tree.missing_go_to_left[self.number]))
        for rank in np.flatnonzero(self.tree.rules.feature[:, self.number] >= 0)[::-1]:
            to_left, to_right = self.sides(rank)
            left = (left | to_left) & ~to_right
        return left

    def scored_sides(self):
        """The split as it was scored: with surrogates, on the rows that have its feature."""
        return self.sides(0) if self.model.missing == "surrogate" else (self.goes_left(), ~self.goes_left())

    def children(self):
        left = self.goes_left()
        bounds = [[self.lower, self.upper], [self.lower, self.upper]]
        if direction := self.oracle.directions[self.tree.feature[self.number]]:
            middle = np.clip(self.predictions(np.stack([left, ~left])).mean(), self.lower, self.upper)
            bounds[0][direction > 0] = bounds[1][direction < 0] = middle
        numbers = self.tree.children_left[self.number], self.tree.children_right[self.number]
        return [
            Node(self.oracle, number, self.rows[side], self.depth + 1, *own)
            for number, side, own in zip(numbers, (left, ~left), bounds, strict=True)
        ]

    def check_statistics(self):
        tree, number, total = self.tree, self.number, self.weights.sum()
        assert tree.n_node_samples[number] == len(self.rows) > 0, f"{self.name}: count"
        assert math.isclose(tree.weighted_n_node_samples[number], total), f"{self.name}: weight"
        is_pure = (self.y == self.y[0]).all()
        impurity = 0 if is_pure else self.losses(self.everyone)[0] / total
        assert math.isclose(tree.impurity[number], impurity), f"{self.name}: impurity is not {impurity}"
        for output, y in enumerate(self.y.T):
            value = np.clip(self.predictions(self.everyone, output), self.lower, self.upper)
            if is_classifier(self.model):
                shares = np.bincount(y.astype(int), self.weights, tree.max_n_classes) / total
                value = [1 - value[0], value[0]] if np.isfinite([self.lower, self.upper]).any() else shares
            precision = 1e-11 * abs(self.oracle.y).max()
            assert np.allclose(tree.value[number, output], value, 1e-12, precision), f"{self.name}: value"

    def allowed(self, j, left, right, margin):
        """Which candidates keep to the limits. A positive margin leaves out those that rounding decides."""
        oracle, allowed = self.oracle, True
        for side in (left, right):
            allowed &= side.sum(axis=1) >= oracle.min_leaf
            allowed &= side @ self.weights >= oracle.min_weight * (1 - 1e-13 + min(margin, 0))
            if oracle.criterion == "poisson":  # as in scikit-learn, no leaf predicts a rate of zero
                allowed &= (side @ self.y > 0).all(axis=1)
        if oracle.directions[j] and allowed.any():
            first, second = self.predictions(left[allowed]), self.predictions(right[allowed])
            allowed[allowed.copy()] = (
                (oracle.directions[j] * (second - first) >= margin)
                & (np.minimum(first, second) >= self.lower + margin)
                & (np.maximum(first, second) <= self.upper - margin)
            )
        return allowed

    def level_candidates(self, x, used):
        oracle, left = self.oracle, np.zeros((0, len(x)), dtype=bool)
        if oracle.orders_levels and (oracle.has_limits or oracle.criterion == "poisson"):
            codes = np.unique(x[used], return_inverse=True)[1]
            means = np.full(len(x), np.nan)
            means[used] = (np.bincount(codes, (self.weights * self.y[:, 0])[used]) / np.bincount(
                codes, self.weights[used]
            ))[codes]  # fmt: skip
            ordered = np.unique(means[used])
            return means <= ordered[:-1][np.diff(ordered) > 1e-7, None]
        subsets = _subsets(x[used])
        left = np.zeros((len(subsets), len(x)), dtype=bool)
        left[:, used] = subsets
        return left

    def best_gain(self, j):
        """The gain of the best candidate on one feature, or -inf."""
        x = self.X[:, j]
        missing = np.isnan(x)
        used = ~missing if self.model.missing == "surrogate" else self.everyone[0]
        if not used.any() or j in self.oracle.guarded:
            return -np.inf
        if j in self.oracle.categorical:
            left = self.level_candidates(x, used)
        else:
            left = x <= np.append(self.oracle.edges.get(j, np.unique(x[~missing])), np.inf)[:, None]
            left = np.concatenate([left, left[left.any(axis=1)] | (missing & used)])
        right = used & ~left
        allowed = self.allowed(j, left, right, TOLERANCE)
        return self.gains(left[allowed], right[allowed]).max() if allowed.any() else -np.inf

    def least_due(self):
        """The gain that the search had to reach: that of the best feature in the unluckiest draw."""
        oracle = self.oracle
        gains = np.sort([self.best_gain(j) for j in oracle.features])
        if oracle.is_random:  # any cut will do, and one is sure to be valid only where there are no limits
            is_sure = not oracle.has_limits and oracle.criterion != "poisson"
            return 0.0 if is_sure and gains[-1] > -np.inf else -np.inf
        if oracle.n_drawn < len(gains) and oracle.guarded:
            return min(gains[-1], 0.0)
        if oracle.n_drawn < len(gains) and (
            oracle.has_limits or oracle.edges or oracle.criterion == "poisson"
        ):
            return gains[oracle.n_drawn - 1] if gains[0] > -np.inf else min(gains[-1], 0.0)
        return max(gains[oracle.n_drawn - 1], min(gains[gains > -np.inf], default=-np.inf))

    def must_stop(self):
        too_small = len(self.rows) < self.oracle.min_split
        return too_small or self.depth == self.model.max_depth or (self.y == self.y[0]).all()

    def check_leaf(self):
        """Returns the gain that the leaf forgoes."""
        tree, number = self.tree, self.number
        blank = tree.children_right[number], tree.feature[number], tree.threshold[number], tree.gain[number]
        assert blank == (-1, -2, -2, 0), f"{self.name}: a leaf with a split"
        gain = -np.inf if self.must_stop() else self.least_due()
        if self.model.min_impurity_decrease and gain < self.model.min_impurity_decrease + self.slack:
            return -np.inf
        assert gain == -np.inf or tree.n_leaves == self.model.max_leaf_nodes, (
            f"{self.name}: no reason to stop"
        )
        return gain

    def check_split(self):
        """Returns the split's gain."""
        oracle, j, threshold = self.oracle, self.tree.feature[self.number], self.tree.threshold[self.number]
        assert not self.must_stop(), f"{self.name}: should be a leaf"
        x = self.X[:, j]
        if j in oracle.categorical:
            listed = np.sort(np.concatenate(self.tree.rules.categories(self.number)))
            assert np.isnan(threshold) and np.array_equal(listed, np.unique(x[~np.isnan(x)])), "levels"
        elif threshold < np.inf and oracle.is_random:
            assert np.nanmin(x) <= threshold < np.nanmax(x), f"{self.name}: threshold out of range"
        elif threshold < np.inf and j not in oracle.edges:
            _check_midpoint(threshold, x)
        left, right = (side[None] for side in self.scored_sides())
        assert self.allowed(j, left, right, -TOLERANCE)[0], f"{self.name}: breaks a limit"
        gain, slack = self.gains(left, right)[0], self.slack
        assert self.tree.gain[self.number] >= 0 and abs(self.tree.gain[self.number] - gain) <= slack, (
            f"{self.name}: gain {self.tree.gain[self.number]}, not {gain}"
        )
        assert gain + slack >= self.model.min_impurity_decrease * (1 - TOLERANCE), f"{self.name}: too weak"
        due = self.least_due() if oracle.is_random else max(self.least_due(), self.best_gain(j))
        assert gain + slack >= due, f"{self.name}: a candidate gains {due}, which beats {gain}"
        return gain

    def best_agreement(self, j, left, right):
        """The most weight on which a rule on feature ``j`` agrees with the split."""
        x = self.X[:, j]
        known = ~np.isnan(x)
        if j in self.oracle.categorical:
            levels = x == np.unique(x[known])[:, None]
            return np.maximum((levels & left) @ self.weights, (levels & right) @ self.weights).sum()
        low = x <= self.oracle.edges.get(j, np.unique(x[known]))[:, None]
        high, shared = known & ~low, left | right
        enough = ((low & shared).sum(axis=1) >= 2) & ((high & shared).sum(axis=1) >= 2)
        agreeing = np.stack([low & left | high & right, low & right | high & left])[:, enough]
        return (agreeing @ self.weights).max(initial=0)

    def check_missing_rules(self):
        oracle, rules, number, missing = self.oracle, self.tree.rules, self.number, self.model.missing
        left, right = self.sides(0)
        features = rules.feature[:, number]
        kept = features[1:][features[1:] >= 0].tolist()
        weights = self.weights @ left, self.weights @ right
        total, has_learned = sum(weights), missing != "surrogate" and not (left | right).all()
        slack = TOLERANCE * total
        follows_doubts = missing == "learn" and features[0] in oracle.guarded
        if not has_learned and not follows_doubts and abs(weights[0] - weights[1]) > slack:
            assert rules.missing_left[number] == (weights[0] > weights[1]), (
                f"{self.name}: not the heavier side"
            )
        if missing == "learn" or has_learned:
            assert not kept, f"{self.name}: needless surrogates"
            return
        rivals = {j for j in oracle.features if j != features[0] and not oracle.directions[j]}
        assert len(kept) <= self.model.max_surrogates, f"{self.name}: too many surrogates"
        best = {j: 0.0 if j in oracle.guarded else self.best_agreement(j, left, right) for j in rivals}
        last = total
        for rank, j in enumerate(kept, 1):
            to_left, to_right = self.sides(rank)
            agreed = self.weights @ (to_left & left | to_right & right)
            if j in oracle.guarded:  # it ranks by its agreement less that of luck
                assert rules.agreement[rank, number] * total <= agreed + slack, f"{self.name}: agreement"
                agreed = rules.agreement[rank, number] * total
            assert j in best and agreed + slack >= max(best.values()), (
                f"{self.name}: a better surrogate exists"
            )
            assert max(weights) + 1e-13 * total < agreed <= last + slack, f"{self.name}: surrogate's rank"
            assert math.isclose(rules.agreement[rank, number], agreed / total), f"{self.name}: agreement"
            del best[j]
            last = agreed
        if len(kept) < self.model.max_surrogates:
            assert max(best.values(), default=0) <= max(weights) + slack, (
                f"{self.name}: a surrogate is left out"
            )
