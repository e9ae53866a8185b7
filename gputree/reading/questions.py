"""How a picture puts a split: a question in its box, and an answer on each of its two edges."""

from typing import NamedTuple

from gputree.reading.wording import Wording

_YES_NO = "yes", "no"


class Question(NamedTuple):
    """The lines that head a box, and the labels of its left and right edge."""

    lines: list[str]
    answers: tuple[str, str]


def question(words: Wording, node: int) -> Question:
    """The split, with what becomes of missing values if it has surrogates or its column had gaps."""
    feature, missing_left = words.rules.feature.item(0, node), words.rules.missing_left.item(node)
    if not words.undecided(node):
        return Question([words.features[feature]], ("is not missing", "is missing"))
    condition, answers = _split(words, node, feature)
    if words.surrogates(node):
        return Question([condition, *_surrogate_lines(words, node, answers)], answers)
    if words.survey and feature not in words.survey.with_gaps:
        return Question([condition], answers)
    undecided, default = _undecided(words, node, 0), answers[not missing_left]
    if answers == _YES_NO:
        return Question([condition, f"if {undecided}: {default}"], answers)
    default = f"is {undecided}" if default == "in {}" else f"{default}\nor {undecided}"
    return Question([condition], (default, answers[1]) if missing_left else (answers[0], default))


def _split(words: Wording, node: int, feature: int) -> tuple[str, tuple[str, str]]:
    """The condition and its answers. Those are "yes" and "no" unless the column's values say it better."""
    if categories := words.categories(feature):
        left, right = words.codes(node)
        is_lone = len(left) == len(right) == 1 or not (left and right)
        if is_lone or any(str(categories[code]).strip().lower() in _YES_NO for code in (*left, *right)):
            return words.features[feature], (words.among(feature, left), words.among(feature, right))
    elif words.survey and feature in words.survey.zero_one and words.rules.threshold[0, node] < 1:
        return words.sides(node)[0], ("= 0", "= 1")  # the threshold stays, as it decides any other number
    return words.closed_sides(node)[0].replace(", not {", ",\nnot {", 1), _YES_NO


def _surrogate_lines(words: Wording, node: int, answers: tuple[str, str]) -> list[str]:
    """A line for each surrogate, in the order that they are tried, and one for the default."""
    left, right = (answer.removeprefix("= ").removeprefix("in ") for answer in answers)
    meaning = "" if answers == _YES_NO else f"{left} when "
    lines, case = [], f"if {_undecided(words, node, 0)}"
    for rank in words.surrogates(node):
        lines.append(f"{case}: {meaning}{words.closed_sides(node, rank)[0]}")
        case = f"if {words.features[words.rules.feature[rank, node]]} is {_undecided(words, node, rank)} too"
    return [*lines, f"{case}: {left if words.rules.missing_left[node] else right}"]


def _undecided(words: Wording, node: int, rank: int) -> str:
    is_listing = words.is_categorical(node, rank) and not words.parts_a_pair(node, rank)
    return "missing or unlisted" if is_listing else "missing"
