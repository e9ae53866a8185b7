"""The words for a tree's rules and predictions, shared by text, pictures and explanations."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gputree.model.fitted import FittedModel, HasFittedModel
from gputree.reading.unclipped import unclipped_shares
from gputree.reading.values import exact_text, float32_text, joined, name_text, rounded_text

Names = Iterable | None
"""The names of the columns or of the classes. None stands for those seen in ``fit``."""
_WHOLE_LIST = 4
"""A list of categories is of most use whole, so it stays so up to this many times ``list_width``."""


class Wording:
    """Describes the nodes of a fitted tree. Pairs of texts are (left, right).

    Parameters
    ----------
    decision_tree : fitted tree estimator
        A single tree, or one of the ``estimators_`` of a forest or a boosted model.
    feature_names : list of str
        By default, the column names seen in ``fit``.
    class_names : list of str
        In the order of ``classes_``, which is the default. With several outputs, a list for each.
    float32 : bool
        Whether to shorten thresholds, so that they hold for every float32 value rather than every float64.
    unnamed : str
        The pattern for columns without names.
    list_width : int
        The number of characters to which a long list of categories is abbreviated.
    """

    def __init__(
        self,
        decision_tree: HasFittedModel,
        feature_names: Names = None,
        class_names: Names | bool = None,
        *,
        float32: bool = False,
        unnamed: str = "feature_{}",
        list_width: int | None = None,
    ) -> None:
        model = self.model = _single_tree(decision_tree)
        (self.tree,), schema = model.ensemble.trees, model.schema
        self.rules = self.tree.rules
        self.columns, self.float32, self.list_width = schema.columns, float32, list_width
        self.survey = schema.survey
        if feature_names is None:
            feature_names = schema.names or map(unnamed.format, range(schema.n_features))
        self.features = _names(feature_names, schema.n_features, "feature_names")
        self.classes = _class_names(model.classes, class_names) if model.classes else None

    def sides(self, node: int, rank: int = 0) -> tuple[str, str]:
        """The conditions under which the split (rank 0) or a surrogate sends a row left and right."""
        feature, threshold = self.rules.feature.item(rank, node), self.rules.threshold.item(rank, node)
        name = self.features[feature]
        if math.isnan(threshold):
            left, right = (f"{name} in {listed}" for listed in self.category_sets(node, rank))
            return left, right
        if threshold == math.inf:
            left, right = f"{name} is not missing", f"{name} is missing"
        else:
            bound = self.bound(feature, threshold)
            left, right = f"{name} <= {bound}", f"{name} > {bound}"
        return (right, left) if self.is_flipped(node, rank) else (left, right)

    def closed_sides(self, node: int, rank: int = 0) -> tuple[str, str]:
        """``sides`` for a reader who sees only one of them, and must tell what goes the other way."""
        feature = self.rules.feature.item(rank, node)
        name = self.features[feature]
        if self.parts_a_pair(node, rank):
            left, right = (f"{name} {self.among(feature, codes)}" for codes in self.codes(node, rank))
            return left, right
        if not self.is_categorical(node, rank):
            return self.sides(node, rank)
        left, right = self.category_sets(node, rank)
        return f"{name} in {left}, not {right}", f"{name} in {right}, not {left}"

    def parts_a_pair(self, node: int, rank: int = 0) -> bool:
        """Whether the rule's column has two categories, and the rule sends one each way."""
        has_two = len(self.categories(self.rules.feature.item(rank, node))) == 2
        return has_two and all(self.codes(node, rank))

    def codes(self, node: int, rank: int = 0) -> tuple[Sequence[int], Sequence[int]]:
        """The codes that a rule sends left and right, if its column has ``categories``."""
        left: Sequence[int]
        right: Sequence[int]
        if self.is_categorical(node, rank):
            left, right = (codes.tolist() for codes in self.rules.categories(node, rank))
        else:
            every = range(len(self.categories(self.rules.feature.item(rank, node))))
            n_left = bisect_right(every, self.rules.threshold.item(rank, node))
            left, right = every[:n_left], every[n_left:]
        return (right, left) if self.is_flipped(node, rank) else (left, right)

    def bound(self, feature: int, threshold: float) -> str:
        """A finite threshold, as a value of its column."""
        column = self.columns[feature]
        if column.kind == "ordered":
            return repr(column.categories[math.floor(threshold)])
        if self.float32 and column.kind == "number":
            return float32_text(threshold)
        return exact_text(threshold, column)

    def category_sets(self, node: int, rank: int) -> tuple[str, str]:
        """The categories that a categorical rule sends left and right."""
        feature = self.rules.feature.item(rank, node)
        left, right = (self.listed(feature, codes) for codes in self.codes(node, rank))
        return left, right

    def categories(self, feature: int) -> tuple:
        """The value behind each of a column's codes. False and True count; other numbers have none."""
        if self.survey and feature in self.survey.boolean:
            return False, True
        return self.columns[feature].categories

    def listed(self, feature: int, codes: Iterable[int]) -> str:
        """Text such as "{'ash', 'elm'}"."""
        categories = self.categories(feature)
        items = [repr(categories[code]) for code in codes]
        whole = joined(items)
        if self.list_width is None or len(whole) <= _WHOLE_LIST * self.list_width:
            return f"{{{whole}}}"
        return f"{{{joined(items, self.list_width)}}}"

    def among(self, feature: int, codes: Sequence[int]) -> str:
        """Text such as "= 'ash'" or "in {'ash', 'elm'}"."""
        if len(codes) == 1:
            return f"= {self.categories(feature)[codes[0]]!r}"
        return f"in {self.listed(feature, codes)}"

    def is_flipped(self, node: int, rank: int) -> bool:
        return rank > 0 and self.rules.flipped.item(rank, node)

    def is_categorical(self, node: int, rank: int = 0) -> bool:
        return math.isnan(self.rules.threshold.item(rank, node))

    def surrogates(self, node: int) -> list[int]:
        """The ranks of the node's surrogates."""
        return [
            rank for rank in range(1, len(self.rules.feature)) if self.rules.feature.item(rank, node) >= 0
        ]

    def undecided(self, node: int) -> str | None:
        """The words for the values that pass neither of the split's conditions; None if all pass one."""
        if self.is_categorical(node):
            return "missing or unlisted"
        asks_if_missing = self.rules.threshold.item(0, node) == math.inf
        if asks_if_missing and not self.rules.missing_left[node] and not self.surrogates(node):
            return None
        return "missing"

    def default_answers(self, node: int) -> tuple[str, str]:
        """For each side, "yes" if a row that no rule decides goes there, else "no"."""
        return ("yes", "no") if self.rules.missing_left.item(node) else ("no", "yes")

    def fallbacks(self, node: int, sides: Callable[[int, int], tuple[str, str]]) -> list[str]:
        """For each side, text such as "b > 4; else yes": the surrogates in turn, and then the default."""
        surrogates = [sides(node, rank) for rank in self.surrogates(node)]
        return ["; else ".join(chain) for chain in zip(*surrogates, self.default_answers(node), strict=True)]

    @cached_property
    def _unclipped(self) -> tuple[np.ndarray, np.ndarray] | None:
        is_constrained = self.model.parameters["monotonic_cst"] is not None
        if is_constrained and self.tree.n_classes.tolist() == [2]:
            return unclipped_shares(self.tree, self.model.loss)
        return None

    def class_totals(self, node: int, weight: float, write: Callable[[list[float]], str]) -> str:
        """Text such as "[12, 30]": ``weight``, shared among the classes as the node's training rows are.

        There is one list for each output, and ``write`` formats its numbers.
        """
        lists, between = self.shares(node), ", "
        if self._unclipped is not None:
            second, is_certain = (array.item(node) for array in self._unclipped)
            lists, between = [[1 - second, second], [second, 1 - second]][: 1 if is_certain else 2], " or "
        return between.join(f"[{write([weight * share for share in own])}]" for own in lists)

    def shares(self, node: int) -> list[list[float]]:
        """For each output, the predicted probability of each of its classes."""
        outputs = self.tree.value[node].tolist()
        return [shares[: len(names)] for shares, names in zip(outputs, self.classes or (), strict=True)]

    def prediction(self, node: int, decimals: int) -> str:
        """The node's class or value, for each output."""
        if self.classes is None:
            return joined([rounded_text(value, decimals) for (value,) in self.tree.value[node].tolist()])
        pairs = zip(self.classes, self.shares(node), strict=True)
        return joined([names[shares.index(max(shares))] for names, shares in pairs])


def _single_tree(estimator: HasFittedModel) -> FittedModel:
    if not hasattr(estimator, "__gputree_model__"):
        check_is_fitted(estimator)
        kind = type(estimator)
        raise TypeError(f"Expected a gputree decision tree, but got {kind.__module__}.{kind.__name__}.")
    model = estimator.__gputree_model__()
    if not model.is_single_tree:
        first = "0" if model.ensemble.start is None else "0, 0"
        raise TypeError(f"A {model.name} holds many trees. Pass one, such as model.estimators_[{first}].")
    return model


def _names(given: Iterable, count: int, parameter: str) -> list[str]:
    if isinstance(given, str):
        raise TypeError(f"{parameter} must be a list of names, but is the string {given!r}.")
    names = [name_text(name) for name in given]
    if len(names) != count:
        raise ValueError(f"{parameter} must contain {count} names, but has {len(names)}.")
    return names


def _class_names(classes: list[np.ndarray], given: Any) -> list[list[str]]:
    if given is None or isinstance(given, bool):
        given = classes
    elif len(classes) == 1 or not np.ndim(next(iter(given), "")):
        given = [given] * len(classes)
    if len(given) != len(classes):
        raise ValueError(f"class_names must contain {len(classes)} lists, one for each output.")
    return [_names(names, len(own), "class_names") for names, own in zip(given, classes, strict=True)]
