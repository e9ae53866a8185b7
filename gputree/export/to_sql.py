"""A model as SQL expressions."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gputree.export.columns import column_names, unlike, used_columns
from gputree.export.sql_fields import Field
from gputree.export.sql_tree import TreeCase
from gputree.export.sql_values import check_names, double, label
from gputree.model.fitted import FittedModel

_MANY_NODES = 2000
_MAX_LISTED = 500
"""A threshold on categories is written as a list of them. Past this many in all, a column gets codes."""
_MAX_TERMS = 200
"""In one sum or AND. Both engines stop at a depth of 1,000, and SQLite counts a subquery's twice."""


def to_sql(
    model: FittedModel, output: str, dialect: str | None, feature_names: Sequence[str] | None
) -> str | list:
    outputs = ("prediction", "probability", "leaf") if model.classes else ("prediction", "leaf")
    if output not in outputs:
        raise ValueError(f"output must be one of {outputs} for a {model.name}; got {output!r}.")
    if dialect not in (None, "sqlite", "duckdb"):
        raise ValueError(f"dialect must be None, 'sqlite' or 'duckdb'; got {dialect!r}.")
    writer = _Expressions(model, dialect, feature_names)
    if output == "leaf":
        return writer.leaves()[0] if model.is_single_tree else writer.leaves()
    if not model.classes:
        results: list = [writer.value(target) for target in range(model.n_outputs)]
    else:
        write = writer.probabilities if output == "probability" else writer.likeliest
        results = [write(target, classes) for target, classes in enumerate(model.classes)]
    return results[0] if len(results) == 1 else results


class _Expressions:
    """Writes a model's expressions. A "score" is a column of ``Ensemble.raw``."""

    def __init__(self, model: FittedModel, dialect: str | None, feature_names: Sequence[str] | None) -> None:
        self.ensemble = model.ensemble
        names, used = column_names(model.schema, feature_names), used_columns(self.ensemble.router.rules)
        check_names(names, used)
        is_large = len(self.ensemble.router.children) > _MANY_NODES
        fields = {j: Field(names[j], model.schema.columns[j], dialect, is_large) for j in used}
        self.alias = unlike("score", names)
        self.codes: list[str] = []
        rules = self.ensemble.router.rules
        is_threshold = (rules.feature >= 0) & ~np.isnan(rules.threshold)
        n_thresholds = np.bincount(rules.feature[is_threshold], minlength=len(names))
        for j, field in fields.items():
            if model.refuses_unknown:
                field.refuse_unknown_categories()
            if field.categories and n_thresholds[j] * field.categories.count > _MAX_LISTED:
                self.codes.append(field.use_codes(f"{self.alias}_code{j}"))
        self.refusals = "".join(each for field in fields.values() for each in field.refusals)
        self.cases = [TreeCase(tree, fields) for tree in self.ensemble.trees]
        self.values = np.split(self.ensemble.values, self.ensemble.router.roots[1:])

    def leaves(self) -> list[str]:
        return [
            self._finished(case.giving(str, np.arange(len(values))))
            for case, values in zip(self.cases, self.values, strict=True)
        ]

    def value(self, score: int) -> str:
        return self._over([score], ("exp({})" if self.ensemble.link == "exp" else "{}").format)

    def probabilities(self, target: int, classes: np.ndarray) -> list[str]:
        scores = self._scores(target, classes)
        if self.ensemble.link == "logistic":
            return [self._over(scores, f"(1e0 / (1e0 + exp({sign}{{}})))".format) for sign in ("", "-")]
        if self.ensemble.link == "softmax":
            return [self._over(scores, partial(_softmax, own)) for own in scores]
        return [self.value(score) for score in scores]

    def likeliest(self, target: int, classes: np.ndarray) -> str:
        labels, scores = [label(each) for each in classes], self._scores(target, classes)
        if self.ensemble.link == "logistic":
            return self._over(
                scores, lambda raw: f"CASE WHEN {raw} > 0 THEN {labels[1]} ELSE {labels[0]} END"
            )
        if len(labels) == 1 or (len(self.cases) == 1 and self.ensemble.start is None):
            return self._finished(
                self.cases[0].giving(labels.__getitem__, self.values[0][:, scores].argmax(axis=1))
            )
        return self._over(scores, partial(_first_largest, labels))

    def _scores(self, target: int, classes: np.ndarray) -> Sequence[int]:
        if self.ensemble.start is not None:
            return range(len(self.ensemble.start))
        first = target * self.ensemble.trees[0].max_n_classes
        return range(first, first + len(classes))

    def _terms(self, score: int) -> list[str]:
        start, trees = self.ensemble.start, list(zip(self.cases, self.values, strict=True))
        if start is None:
            return [case.giving(double, values[:, score]) for case, values in trees]
        own = trees[score :: len(start)]
        return [double(start[score]), *(case.giving(double, values[:, 0]) for case, values in own)]

    def _over(self, scores: Sequence[int], formula: Callable[..., str]) -> str:
        """``formula`` applied to these scores.

        A long sum is cut into stages of a subquery, each of which adds to the total of the one before. The
        trees are added in the model's order, so the sum is rounded as the model's is.
        """
        if len(scores) > _MAX_TERMS:
            raise ValueError(
                f"SQL cannot compare the scores of more than {_MAX_TERMS} classes in one expression."
            )
        terms = [self._terms(score) for score in scores]
        is_mean = self.ensemble.start is None and len(self.cases) > 1
        finish = f"({{}} / {len(self.cases)})".format if is_mean else str
        if len(scores) == 1 and len(terms[0]) <= _MAX_TERMS:
            return self._finished(formula(finish("(" + "\n+ ".join(terms[0]) + ")")))
        stages: list[str] = []
        totals, source = [""] * len(scores), ""
        for first in range(0, len(terms[0]), _MAX_TERMS):
            stage = f"{self.alias}{len(stages)}"
            sums = [
                "\n+ ".join(filter(None, [total, *own[first : first + _MAX_TERMS]])) + f" AS {stage}_{index}"
                for index, (total, own) in enumerate(zip(totals, terms, strict=True))
            ]
            stages.append(f"{stage} AS (SELECT {', '.join(sums)}{source})")
            totals, source = [f"{stage}_{index}" for index in range(len(scores))], f" FROM {stage}"
        return self._finished(f"(WITH {', '.join(stages)}\nSELECT {formula(*map(finish, totals))}{source})")

    def _finished(self, expression: str) -> str:
        """The expression with the codes that it reads, and behind the tests for values to refuse."""
        if self.codes:
            expression = f"(SELECT {expression}\nFROM (SELECT {', '.join(self.codes)}) AS {self.alias}_codes)"
        return f"CASE {self.refusals}ELSE {expression} END" if self.refusals else expression


def _softmax(own: int, *scores: str) -> str:
    return f"1e0 / ({' + '.join(f'exp({score} - {scores[own]})' for score in scores)})"


def _first_largest(labels: list[str], *scores: str) -> str:
    branches = [
        f"WHEN {' AND '.join(f'{score} >= {later}' for later in scores[index + 1 :])} THEN {labels[index]}"
        for index, score in enumerate(scores[:-1])
    ]
    return f"CASE {' '.join(branches)} ELSE {labels[-1]} END"
