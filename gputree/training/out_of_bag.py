"""Predicts each training row of a forest by the trees that did not draw it."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputree.backends.base import Backend
from gputree.data import to_host
from gputree.engine.walking import find_leaves
from gputree.memory import require_host_memory
from gputree.model.router import router_of
from gputree.model.tree import Tree
from gputree.training.bags import Bag
from gputree.training.problem import Problem
from gputree.typing import Array, Floats, Integers, Mask

_LEAST_COVERAGE = 0.98
"""A score is fair if every part of the data is at least this well covered, compared with a typical row."""
_COPIES = 4
"""The sums, the means, and temporaries as large."""


class BaggedTree(NamedTuple):
    """A tree of a forest, with the bag and the seed from which its rows can be drawn again."""

    tree: Tree
    bag: Bag
    seed: int


class Votes(NamedTuple):
    """For each row, the sum (outputs, values) over the trees that did not draw it, and their number."""

    sums: Floats
    counts: Integers


class OutOfBag(NamedTuple):
    """Each row's prediction by the trees that did not draw it.

    Attributes
    ----------
    means : (rows, outputs, values), the mean over those trees. NaN for a row that every tree drew.
    is_scored : (rows,), the rows to compute a score on. None of them, if they would be a biased sample.
    """

    means: Floats
    is_scored: Mask


def require_room_for_out_of_bag(problem: Problem) -> None:
    """Refuse before any tree grows if the predictions will not fit."""
    n_bytes = _COPIES * 8 * problem.targets.size * problem.most_classes
    require_host_memory(n_bytes, f"oob_score on {len(problem.X)} rows")


def count_votes(backend: Backend, X: Array, members: Sequence[BaggedTree]) -> Votes:
    xp, X, shape = backend.xp, backend.put(X), members[0].tree.value.shape[1:]
    on_device = {bag: bag.on(backend) for bag in {member.bag for member in members}}
    sums, votes = xp.zeros((len(X), *shape)), xp.zeros(len(X), dtype=np.int64)
    for tree, bag, seed in members:
        is_out = bag.counts(on_device[bag].draw(xp, seed)) == 0
        if len(rows := xp.flatnonzero(is_out)):
            leaves = find_leaves(backend, router_of([tree]), X.take(rows, axis=0))[:, 0]
            sums[rows] += backend.put(tree.value).take(leaves, axis=0)
            votes += is_out
    return Votes(backend.get(sums), backend.get(votes))


def predict_out_of_bag(data: Problem, members: Sequence[BaggedTree], counted: Votes) -> OutOfBag:
    """Warns if some rows were drawn by every tree."""
    sums, votes = counted
    is_scored = (votes > 0) & data.has_weight
    if not votes.all():
        outcome = "oob_score_ is over the others. More trees leave fewer such rows."
        if not _is_fair_sample(data, data.has_weight, members):
            is_scored[:] = False
            outcome = (
                "so does oob_score_: they are the heavily weighted rows, and a score without them would "
                "mislead. Use more trees or a smaller max_samples, or for rare classes "
                "class_weight='balanced_subsample'."
            )
        warnings.warn(
            f"{(votes == 0).sum()} of {len(votes)} rows were never out of bag. They get NaN, and {outcome}",
            stacklevel=4,
        )
    return OutOfBag(sums / np.where(votes > 0, votes, np.nan)[:, None, None], is_scored)


def _is_fair_sample(data: Problem, has_weight: Mask, members: Sequence[BaggedTree]) -> bool:
    """Whether the rows that are out of some bag can stand for all the rows.

    They can if all rows are about as likely to be among them. But a row that weighs ten times the mean is
    in nearly every bag, and a score that skips a rare class or the largest targets flatters the forest. So
    the chance of being scored is averaged over all rows, and over each class or the target's variance.
    """
    always_drawn = np.ones(len(has_weight))
    for bag, n_trees in Counter(member.bag for member in members).items():
        always_drawn *= bag.chances_of_being_drawn() ** n_trees
    chances = 1 - always_drawn[has_weight]
    coverages = [chances.mean()]
    for target in to_host(data.targets)[:, has_weight]:
        if data.classes is not None:
            counts = np.bincount(target)
            coverages.extend(np.bincount(target, chances)[counts > 0] / counts[counts > 0])
        elif (deviations := abs(target - target.mean())).any():
            coverages.append(np.average(chances, weights=np.square(deviations / deviations.max())))
    return bool(min(coverages) >= _LEAST_COVERAGE * np.median(chances))
