"""Each leaf's rule: the conditions on its path, merged so that a column is spoken of once."""

from __future__ import annotations

import math
from typing import NamedTuple

from gputree.model.rules import LEAF
from gputree.reading.wording import Wording


class Bound(NamedTuple):
    """An end of an interval, with its text, which is written once for all the leaves below its split."""

    value: float
    text: str = ""


class Interval(NamedTuple):
    """The rows that a path lets through, by their value in a column that has an order.

    A value passes if ``low < value <= high``. A missing one passes if ``takes_missing`` and it also meets all
    the ``fallbacks``, which are the words for the surrogates of each split that has any.
    """

    low: Bound = Bound(-math.inf)
    high: Bound = Bound(math.inf)
    takes_missing: bool = True
    fallbacks: tuple[str, ...] = ()

    def divided(self, words: Wording, node: int, feature: int) -> tuple[Interval, Interval]:
        """What is left of this on each side of the node's split."""
        threshold = words.rules.threshold.item(0, node)
        if threshold == math.inf:
            bound = Bound(threshold)
        else:
            is_code = bool(words.categories(feature))
            bound = Bound(math.floor(threshold) if is_code else threshold, words.bound(feature, threshold))
        left, right = (self.low, min(self.high, bound)), (max(self.low, bound), self.high)
        if self.takes_missing and words.surrogates(node):
            on_left, on_right = ((*self.fallbacks, own) for own in words.fallbacks(node, words.closed_sides))
            return Interval(*left, True, on_left), Interval(*right, True, on_right)
        missing_left = words.rules.missing_left.item(node)
        return (
            Interval(*left, self.takes_missing and missing_left, self.fallbacks),
            Interval(*right, self.takes_missing and not missing_left, self.fallbacks),
        )

    def text(self, words: Wording, feature: int) -> str:
        present = self._present(words, feature)
        if not self.takes_missing:
            return present
        missing = _missing(words, feature)
        if self.low.value >= self.high.value:
            present = _only_missing(words, feature)
        elif not self.fallbacks:
            return f"({present} or {missing})"
        return present + "".join(f" [if {missing}: {fallback}]" for fallback in self.fallbacks)

    def _present(self, words: Wording, feature: int) -> str:
        name, low, high = words.features[feature], self.low, self.high
        if categories := words.categories(feature):
            last = len(categories) - 1
            codes = range(int(min(max(low.value, -1), last)) + 1, int(min(high.value, last)) + 1)
            if len(codes) == 1:
                return f"{name} {words.among(feature, codes)}"
        if not high.text:
            return f"{name} > {low.text}" if low.text else _never_missing(words, feature)
        return f"{low.text} < {name} <= {high.text}" if low.text else f"{name} <= {high.text}"


class Subset(NamedTuple):
    """The rows that a path lets through, by their value in a column of unordered categories.

    A split treats a category that it does not list as it treats a missing value. So while a path
    ``takes_missing`` it takes all but the ``codes``, and after that only the ``codes``.
    """

    codes: frozenset[int] = frozenset()
    takes_missing: bool = True

    def divided(self, words: Wording, node: int, feature: int) -> tuple[Subset, Subset]:
        """What is left of this on each side of the node's split, which has no surrogates."""
        left, right = map(frozenset, words.codes(node))
        if words.rules.missing_left.item(node):
            return self._without(right), self._within(right)
        return self._within(left), self._without(left)

    def _within(self, codes: frozenset[int]) -> Subset:
        return Subset(codes - self.codes if self.takes_missing else codes & self.codes, False)

    def _without(self, codes: frozenset[int]) -> Subset:
        return Subset(self.codes | codes if self.takes_missing else self.codes - codes, self.takes_missing)

    def text(self, words: Wording, feature: int) -> str:
        name, count = words.features[feature], len(words.categories(feature))
        if not self.takes_missing and len(self.codes) == count:
            return _never_missing(words, feature)
        if not self.takes_missing:
            return f"{name} {words.among(feature, sorted(self.codes))}"
        if 2 * len(self.codes) < count:  # the shorter list
            return f"({name} not in {words.listed(feature, sorted(self.codes))} or missing)"
        if others := [code for code in range(count) if code not in self.codes]:
            return f"({name} {words.among(feature, others)} or {_missing(words, feature)})"
        return _only_missing(words, feature)


def _missing(words: Wording, feature: int) -> str:
    """The words for the values of a column that are encoded as missing."""
    return "missing or unseen" if words.columns[feature].categories else "missing"


def _only_missing(words: Wording, feature: int) -> str:
    name = words.features[feature]
    return f"({name} is missing or unseen)" if words.columns[feature].categories else f"{name} is missing"


def _never_missing(words: Wording, feature: int) -> str:
    has_categories = bool(words.columns[feature].categories)
    return f"{words.features[feature]} is {'neither missing nor unseen' if has_categories else 'not missing'}"


class Path(NamedTuple):
    """The conditions from the root to a node, by feature, and their texts in the order that they arose."""

    conditions: dict[int, Interval | Subset]
    texts: dict[int | tuple[int, int], str]

    def divided(self, words: Wording, node: int) -> list[Path]:
        """The paths to the node's left and right child."""
        feature, is_categorical = words.rules.feature.item(0, node), words.is_categorical(node)
        if is_categorical and words.surrogates(node):
            # Each such split leaves other categories to its surrogates, so it merges with no other.
            pairs = zip(words.closed_sides(node), words.fallbacks(node, words.closed_sides), strict=True)
            undecided = _missing(words, feature) if words.parts_a_pair(node) else words.undecided(node)
            texts = [f"{side} [if {undecided}: {fallback}]" for side, fallback in pairs]
            return [Path(self.conditions, self.texts | {(feature, node): text}) for text in texts]
        so_far = self.conditions.get(feature, Subset() if is_categorical else Interval())
        return [
            Path(self.conditions | {feature: side}, self.texts | {feature: side.text(words, feature)})
            for side in so_far.divided(words, node, feature)
        ]


def leaf_rules(words: Wording) -> list[str]:
    """The rule of each leaf, in the order of their nodes."""
    rules, waiting = [], [Path({}, {})]  # nodes come depth first, so the paths yet to follow are a stack
    for node, child in enumerate(words.tree.children_left.tolist()):
        path = waiting.pop()
        if child == LEAF:
            rules.append(" and ".join(path.texts.values()) or "all rows")
        else:
            waiting += reversed(path.divided(words, node))
    return rules
