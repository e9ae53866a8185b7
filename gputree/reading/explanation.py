"""Why one row gets its prediction from a tree."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gputree.backends.cpu import CpuBackend
from gputree.model.fitted import HasFittedModel
from gputree.model.rules import LEAF
from gputree.reading.row import GivenRow
from gputree.reading.values import joined, rounded_text
from gputree.reading.wording import Wording

Status = Literal["present", "missing", "unseen", "unlisted"]
Decider = Literal["split", "surrogate", "default"]
_DECIMALS = 3


@dataclass(frozen=True)
class Surrogate:
    """The rule that stood in for a split.

    Attributes
    ----------
    rank : int
        1 for the node's best surrogate.
    feature, rule, value
        Its column, the condition that the row met, and the row's value.
    agreement : float
        The share of the node's training weight on which it agrees with the split.
    """

    rank: int
    feature: str
    rule: str
    value: Any
    agreement: float


@dataclass(frozen=True)
class Step:
    """One split on a row's path.

    Attributes
    ----------
    node : int
    feature, rule, value
        The split's column, the condition of the branch taken, and the row's value (None if missing).
    status : {"present", "missing", "unseen", "unlisted"}
        A category is "unseen" if ``fit`` never met it, and "unlisted" if only this split did not.
    went_left : bool
    decided_by : {"split", "surrogate", "default"}
    surrogate : Surrogate or None
    """

    node: int
    feature: str
    rule: str
    value: Any
    status: Status
    went_left: bool
    decided_by: Decider
    surrogate: Surrogate | None


@dataclass(frozen=True, eq=False)
class Explanation:
    """One row's path through a tree. Print it to read it.

    Attributes
    ----------
    steps : tuple of Step
        From the root down.
    leaf : int
        As from ``apply``.
    prediction
        As from ``predict``.
    probabilities : ndarray, list of ndarray or None
        As from ``predict_proba``; None for a regressor.
    """

    steps: tuple[Step, ...]
    leaf: int
    prediction: Any
    probabilities: Any
    _text: str = field(kw_only=True)

    def __repr__(self) -> str:
        return self._text


def explain(estimator: HasFittedModel, row: object, predict: Callable[[object], np.ndarray]) -> Explanation:
    """Follow a row through a single tree. ``predict`` is the estimator's, which a subclass may change."""
    words = Wording(estimator)
    tree, given = words.tree, GivenRow(row, words.model)
    path = _Path(words, given)
    steps, lines, node = [], [], 0
    while tree.children_left[node] != LEAF:
        step, line = path.step(node)
        steps.append(step)
        lines.append(f"{len(steps)}. {line}")
        node = int((tree.children_left if step.went_left else tree.children_right)[node])

    outcome, probabilities = words.prediction(node, _DECIMALS), None
    if words.classes is not None:
        shares = words.shares(node)
        outcome += f", with probability {joined([rounded_text(max(own), _DECIMALS) for own in shares])}"
        probabilities = np.array(shares[0]) if len(shares) == 1 else list(map(np.array, shares))
    count = tree.n_node_samples[node]
    lines.append(f"Leaf {node} ({count:,} training row{'s' * int(count != 1)}) predicts {outcome}")
    return Explanation(tuple(steps), node, predict(given.X)[0], probabilities, _text="\n".join(lines))


class _Path:
    """Follows one row through a tree with the rules that ``predict`` uses, and puts each step into words."""

    def __init__(self, words: Wording, row: GivenRow) -> None:
        self.words, self.row, self.backend = words, row, CpuBackend(1)

    def step(self, node: int) -> tuple[Step, str]:
        """What happens at a node, and the same in words."""
        words, rules = self.words, self.words.rules
        rank, went_left = self._decide(node)
        feature, value, shown = self._read(node, 0)
        status: Status = "present"
        if value is None:
            status = "missing"
        elif rank != 0:
            status = "unseen" if self.row.is_blank(rules.feature[0, node]) else "unlisted"
            shown += ", a category not seen " + ("in fit" if status == "unseen" else "at this split")

        decided_by: Decider = "split"
        surrogate, reason = None, "the split"
        if rank:
            other, other_value, other_shown = self._read(node, rank)
            rule = words.sides(node, rank)[not went_left]
            surrogate = Surrogate(rank, other, rule, other_value, rules.agreement.item(rank, node))
            decided_by, reason = "surrogate", f"surrogate {rank}, {rule} ({other_shown})"
        elif rank is None and words.undecided(node):
            decided_by, reason = "default", "default"
        rule = words.sides(node)[not went_left]
        step = Step(node, feature, rule, value, status, went_left, decided_by, surrogate)
        return step, f"{rule} ({shown}): by {reason}"

    def _decide(self, node: int) -> tuple[int | None, bool]:
        """The rank of the first rule that decides, if any, and whether the row goes left."""
        rules, where = self.words.rules, (self.backend, self.row.matrix, np.array([0]), np.array([node]))
        for rank in range(len(rules.feature)):
            left, decided = rules.decide(*where, rank)
            if decided[0]:
                return rank, bool(left[0])
        return None, bool(rules.missing_left[node])

    def _read(self, node: int, rank: int) -> tuple[str, Any, str]:
        """A rule's column name, the row's value there as it was given, and that value in words."""
        feature, threshold = self.words.rules.feature[rank, node], self.words.rules.threshold[rank, node]
        return self.row.names[feature], *self.row.read(feature, threshold)
