"""Why one row gets its prediction from a forest or a boosted model: its largest SHAP values, in words."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.utils import check_scalar

from gputree.model.fitted import FittedModel
from gputree.reading.row import GivenRow
from gputree.reading.values import joined, name_text, rounded_text
from gputree.typing import Floats

_DECIMALS = 3


@dataclass(frozen=True)
class Reason:
    """One column's part in a prediction.

    Attributes
    ----------
    feature, value
        The column, and the row's value (None if missing).
    status : {"present", "missing", "unseen"}
        A category is "unseen" if ``fit`` never met it.
    contribution : float
        Its SHAP value: what it adds to the score.
    """

    feature: str
    value: Any
    status: Literal["present", "missing", "unseen"]
    contribution: float


@dataclass(frozen=True, eq=False)
class Reasons:
    """What takes one row from the average score to its own. Print it to read it.

    Attributes
    ----------
    reasons : tuple of Reason
        The largest contribution first, whatever its sign.
    rest : float
        The sum of the other columns' contributions.
    expected_value, score : float
        The average score in training, and the row's. A boosted model's scores are raw.
    label
        The class that the score is for; None for a regressor.
    prediction
        As from ``predict``.
    probabilities : ndarray, list of ndarray or None
        As from ``predict_proba``; None for a regressor.
    """

    reasons: tuple[Reason, ...]
    rest: float
    expected_value: float
    score: float
    label: Any
    prediction: Any
    probabilities: Any
    _text: str = field(kw_only=True)

    def __repr__(self) -> str:
        return self._text


class _Score(NamedTuple):
    """The number that is explained: ``sign`` times the score at ``place`` among those of ``shap_values``."""

    name: str
    place: int
    sign: float = 1.0


def give_reasons(
    estimator: Any,
    row: object,
    attribute: Callable[[object], Floats],
    n_reasons: int | None,
    label: object,
    output: int,
) -> Reasons:
    """``attribute`` gives SHAP values in shape (rows, features, scores)."""
    model: FittedModel = estimator.__gputree_model__()
    check_scalar(output, "output", Integral, min_val=0, max_val=model.n_outputs - 1)
    if n_reasons is not None:
        check_scalar(n_reasons, "n_reasons", Integral, min_val=1)
    given = GivenRow(row, model)
    prediction, probabilities = estimator.predict(given.X)[0], None
    predicted = prediction if model.n_outputs == 1 else prediction[output]
    if model.classes is None:
        if label is not None:
            raise ValueError(f"label names a class, but a {model.name} has none.")
        score = _Score("log of the prediction" if model.ensemble.link == "exp" else "prediction", output)
        outcome = rounded_text(predicted, _DECIMALS)
    else:
        labels, shares = model.classes[output].tolist(), estimator.predict_proba(given.X)
        probabilities = shares[0] if model.n_outputs == 1 else [own[0] for own in shares]
        likeliest = _place_of(predicted, model.classes[output])
        place = likeliest if label is None else _place_of(label, model.classes[output])
        label, score = labels[place], _class_score(model, output, place)
        share = (shares if model.n_outputs == 1 else shares[output])[0, likeliest]
        outcome = f"{name_text(labels[likeliest])}, with probability {rounded_text(share, _DECIMALS)}"

    contributions = score.sign * attribute(given.X)[0, :, score.place]
    ranked = np.argsort(-abs(contributions), kind="stable")[: np.count_nonzero(contributions)].tolist()
    listed = [_reason(given, feature, contributions.item(feature)) for feature in ranked[:n_reasons]]
    others = ranked[len(listed) :]
    expected = score.sign * estimator.expected_value_.item(score.place) + 0.0  # never "-0.000"
    rest, total = float(contributions[others].sum()), expected + float(contributions.sum())

    name = score.name + f" for output {output}" * (model.n_outputs > 1)
    lines = [f"Average {name}: {rounded_text(expected, _DECIMALS)}"]
    lines += [f"{rank}. {line}" for rank, (_, line) in enumerate(listed, 1)]
    if others:
        lines.append(f"The rest ({len(others):,} column{'s' * (len(others) > 1)}) {_effect(rest)}")
    lines.append(f"This row's {name}: {rounded_text(total, _DECIMALS)}")
    if score.name != "prediction":
        lines.append(f"Predicts {outcome}")
    reasons = tuple(reason for reason, _ in listed)
    return Reasons(reasons, rest, expected, total, label, prediction, probabilities, _text="\n".join(lines))


def _place_of(label: Any, classes: np.ndarray) -> int:
    if not np.ndim(label) and (places := np.flatnonzero(classes == label)).size:
        return int(places[0])
    known = joined([repr(own) for own in classes.tolist()], 200)
    raise ValueError(f"label must be one of the classes {known}. Got {label!r} instead.")


def _class_score(model: FittedModel, output: int, place: int) -> _Score:
    assert model.classes is not None
    label, link = name_text(model.classes[output].tolist()[place]), model.ensemble.link
    if link == "logistic":
        name = "half log-odds" if model.loss == "exponential" else "log-odds"
        return _Score(f"{name} of {label}", 0, 1.0 if place else -1.0)
    if link == "softmax":
        return _Score(f"raw score of {label}", place)
    return _Score(f"probability of {label}", output * model.ensemble.trees[0].max_n_classes + place)


def _reason(row: GivenRow, feature: int, contribution: float) -> tuple[Reason, str]:
    """A column's reason, and the same in words."""
    name, (value, shown) = row.names[feature], row.read(feature)
    reason = Reason(name, value, "present", contribution)
    if value is None:
        reason = Reason(name, value, "missing", contribution)
    elif row.is_blank(feature):
        reason, shown = Reason(name, value, "unseen", contribution), f"{shown}, a category not seen in fit"
    return reason, f"{name_text(name)} ({shown}) {_effect(contribution)}"


def _effect(contribution: float) -> str:
    return f"{'subtracts' if contribution < 0 else 'adds'} {rounded_text(abs(contribution), _DECIMALS)}"
