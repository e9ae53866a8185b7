"""The gain formulas over arrays of candidates. kernels/gains.cuh makes the same operations in the same order.

``left`` and ``whole`` hold, channel by channel, the sums of a candidate's left rows and of all the rows that
it divides. ``at`` takes an array over the nodes to one that broadcasts against the candidates.
"""

from collections.abc import Callable, Sequence

import numpy as np

from gputree.backends.scores import NO_GAIN, Formula, Scores
from gputree.portable_math import log
from gputree.typing import Array, ArrayModule

ENTROPY_UNITS = 2.0**55
NEWTON_NOISE = 2.0**-40
"""A Newton gain under this share of the parent's score is rounding error."""

At = Callable[[Array], Array]
Terms = Sequence[Array]


def real(integers: Array) -> Array:
    return integers.astype(np.float64)


def deviance(ratio: Array) -> Array:
    """Half the Poisson deviance of ``ratio`` from 1."""
    result = log(ratio)
    result *= ratio
    result -= ratio - 1.0
    return result


def entropy_term(weight: Array, scale: Array) -> Array:
    """``p * log(p)`` in fixed point, where ``p`` is the share ``weight * scale`` of the node."""
    share = weight * scale
    term = log(share)
    term *= share
    term *= ENTROPY_UNITS
    return term.astype(np.int64)


def class_terms(
    formula: Formula, left: Array, right: Array, scale: Array, is_majority: Array | None
) -> Terms:
    """What one class adds to a candidate's statistics. Terms are integers, so they sum alike in any order."""
    if formula == Formula.ENTROPY:
        return (entropy_term(left, scale) + entropy_term(right, scale),)
    if is_majority is None:
        return left * left, right * right
    # Rounded squares are precise only relative to the largest, so the majority stays apart and exact.
    scale = scale * ~is_majority
    small_left, small_right = left * scale, right * scale
    small_left *= small_left
    small_right *= small_right
    return small_left.astype(np.int64), small_right.astype(np.int64), left * is_majority


def _summed_terms(xp: ArrayModule, scores: Scores, at: At, output: int, left: Array, whole: Array) -> Terms:
    scale = None if scores.factors is None else at(scores.factors[output])
    is_majority = None
    if scores.majority is not None:
        classes = xp.arange(scores.n_classes).reshape((-1,) + (1,) * (left.ndim - 1))
        is_majority = classes == at(scores.majority[output])
    return [term.sum(axis=0) for term in class_terms(scores.formula, left, whole - left, scale, is_majority)]


def _gini_loss(weight: Array, squares: Array, majority: Array | None, unit: Array) -> Array:
    if majority is None:
        loss = real(weight * weight - squares)
    else:
        loss = real(weight - majority) * real(weight + majority) - squares * unit
    loss /= real(weight)
    return loss


def _class_gain(
    formula: Formula, terms: Terms, whole: Terms, scale: Array, left: Array, right: Array, total: Array
) -> Array:
    if formula == Formula.ENTROPY:
        rest = (
            entropy_term(left, scale) + entropy_term(right, scale) + (whole[0] - entropy_term(total, scale))
        )
        return real(terms[0] - rest)
    majorities, unit = [None] * 3, None
    if scale is not None:
        majorities, unit = [terms[2], whole[2] - terms[2], whole[2]], 1.0 / (scale * scale)
    loss = _gini_loss(left, terms[0], majorities[0], unit)
    loss += _gini_loss(right, terms[1], majorities[1], unit)
    return _gini_loss(total, whole[0], majorities[2], unit) - loss


def _output_gain(
    scores: Scores, left_sum: Array, whole_sum: Array, left: Array, right: Array, total: Array
) -> Array:
    if scores.formula == Formula.QUADRATIC:
        excess = real(left_sum)
        excess -= left * (whole_sum / total)
        excess *= excess
        return excess
    right_sum = real(whole_sum - left_sum)
    if scores.formula == Formula.POISSON:
        mean = whole_sum / total
        gain = deviance(real(left_sum) / (left * mean))
        gain *= left
        gain += deviance(right_sum / (right * mean)) * right
        gain *= mean
        return gain
    gain, parent = real(left_sum), real(whole_sum)
    gain *= gain
    gain /= left + scores.l2
    right_sum *= right_sum
    right_sum /= right + scores.l2
    gain += right_sum
    gain -= parent * parent / (total + scores.l2) * (1.0 + NEWTON_NOISE)
    return gain


def sizes_allowed(scores: Scores, at: At, left: Sequence[Array], whole: Sequence[Array]) -> Array:
    """Whether both sides are large enough to be leaves."""
    allowed = (left[0] >= scores.min_rows) & (left[0] <= whole[0] - scores.min_rows)
    if scores.min_weight is not None:
        least, weight = at(scores.min_weight), scores.weight_channel
        allowed = allowed & (left[weight] >= least) & (left[weight] <= whole[weight] - least)
    return allowed


def order_allowed(bounds: Array, at: At, left_value: Array, right_value: Array, directions: Array) -> Array:
    """Whether the children's values respect a monotonic constraint."""
    lower, upper = at(bounds[0]), at(bounds[1])
    inside = (left_value >= lower) & (left_value <= upper) & (right_value >= lower) & (right_value <= upper)
    return (directions == 0) | (inside & ((right_value - left_value) * directions >= 0))


def split_gains(
    xp: ArrayModule,
    scores: Scores,
    at: At,
    left: Sequence[Array],
    whole: Sequence[Array],
    directions: Array | None = None,
    terms: Sequence[tuple[Terms, Terms]] | None = None,
) -> tuple[Array, Array]:
    """Each candidate's gain, and whether it is allowed; the gain of one that is not is meaningless.

    A caller that has summed the class terms of ``left`` and ``whole`` itself passes them, output by output.
    """
    allowed = sizes_allowed(scores, at, left, whole)
    formula, first_sum = scores.formula, scores.sum_channels.start
    left_weight, weight = left[scores.weight_channel], whole[scores.weight_channel]
    if formula == Formula.AGREEMENT:
        return real(weight + abs(2 * left[first_sum] - whole[first_sum])), allowed

    right_weight = weight - left_weight
    parts = []
    for output, classes in enumerate(scores.class_channels):
        if terms is None:
            own = _summed_terms(xp, scores, at, output, left[classes], whole[classes])
            parent = _summed_terms(xp, scores, at, output, whole[classes], whole[classes])
        else:
            own, parent = terms[output]
        scale = None if scores.factors is None else at(scores.factors[output])
        parts.append(_class_gain(formula, own, parent, scale, left_weight, right_weight, weight))
    if scores.labels is None:
        left_weight, right_weight, weight = real(left_weight), real(right_weight), real(weight)
        for output, channel in enumerate(scores.sum_channels):
            parts.append(
                _output_gain(scores, left[channel], whole[channel], left_weight, right_weight, weight)
            )
            if scores.factors is not None:
                parts[-1] *= at(scores.factors[output])
            if formula == Formula.POISSON:
                allowed = allowed & (left[channel] > 0) & (left[channel] < whole[channel])

    gain = parts[0]
    for part in parts[1:]:
        gain += part
    if formula == Formula.QUADRATIC:
        gain *= weight / (left_weight * right_weight)
    elif formula == Formula.NEWTON:
        allowed = allowed & (gain > 0)
    else:
        xp.maximum(gain, 0.0, out=gain)

    if directions is not None:
        left_sum, right_sum = left[first_sum], whole[first_sum] - left[first_sum]
        allowed = allowed & order_allowed(
            scores.bounds, at, left_sum / left_weight, right_sum / right_weight, directions
        )
    return gain, allowed


def allowed_gains(
    xp: ArrayModule, scores: Scores, at: At, left: Array, whole: Array, directions: Array | None = None
) -> Array:
    """Each candidate's gain, or NO_GAIN."""
    gain, allowed = split_gains(xp, scores, at, left, whole, directions)
    return xp.where(allowed, gain, NO_GAIN)
