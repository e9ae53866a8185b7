"""A model as SQL expressions."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gputree.data import Schema
from gputree.export.columns import column_names, unlike, used_columns
from gputree.export.sql_dialect import Dialect, Usage
from gputree.export.sql_duckdb import DuckDb
from gputree.export.sql_fields import Field
from gputree.export.sql_postgresql import PostgreSql
from gputree.export.sql_sqlite import Sqlite
from gputree.export.sql_tree import TreeCase
from gputree.model.fitted import FittedModel
from gputree.typing import Floats

_DIALECTS = {None: Dialect, "sqlite": Sqlite, "duckdb": DuckDb, "postgresql": PostgreSql}
_MAX_LISTED = 500
"""A threshold on categories is written as a list of them. Past this many in all, a column gets codes."""
_MAX_TERMS = 200
"""In one sum or AND. SQLite and DuckDB stop at a depth of 1,000, and SQLite counts a subquery's twice."""


def to_sql(
    model: FittedModel, output: str, dialect: str | None, feature_names: Sequence[str] | None
) -> str | list:
    outputs = ("prediction", "probability", "leaf") if model.classes else ("prediction", "leaf")
    if output not in outputs:
        raise ValueError(f"output must be one of {outputs} for a {model.name}; got {output!r}.")
    if dialect not in tuple(_DIALECTS):
        raise ValueError(f"dialect must be one of {tuple(_DIALECTS)}; got {dialect!r}.")
    database = _DIALECTS[dialect](len(model.ensemble.router.children))
    _check_size(model, output, database)
    writer = _Expressions(model, database, feature_names)
    if output == "leaf":
        return writer.leaves()[0] if model.is_single_tree else writer.leaves()
    if not model.classes:
        results: list = [writer.value(target) for target in range(model.n_outputs)]
    else:
        write = writer.probabilities if output == "probability" else writer.likeliest
        results = [write(target, classes) for target, classes in enumerate(model.classes)]
    return results[0] if len(results) == 1 else results


def _check_size(model: FittedModel, output: str, dialect: Dialect) -> None:
    """Refuse what the database could not run, before any SQL is written."""
    ensemble = model.ensemble
    n_rules = [np.count_nonzero(tree.rules.feature >= 0) for tree in ensemble.trees]
    n_classes = max(map(len, model.classes)) if model.classes and output != "leaf" else 1
    # A forest's label compares a sum over all trees for each class. Boosted trees each serve one class.
    is_vote = output == "prediction" and ensemble.start is None and len(ensemble.trees) > 1
    if n_classes > _MAX_TERMS and (is_vote or ensemble.link == "softmax"):
        raise ValueError(
            f"SQL cannot compare the scores of more than {_MAX_TERMS} classes in one expression."
        )
    largest = max(n_rules) if output == "leaf" else sum(n_rules) * (n_classes if is_vote else 1)
    if largest > dialect.max_rules:
        raise ValueError(
            f"This expression would test {largest:,} splits, and {dialect.name} can compile only about "
            f"{dialect.max_rules:,} at once. Fit fewer or smaller trees."
        )


def _usage(schema: Schema, feature: int, name: str, quoted: str, thresholds: Floats) -> Usage:
    column, survey, is_boolean = schema.columns[feature], schema.survey, None
    if column.categories:
        is_zero_one = set(column.categories) <= {0, 1}
    else:
        is_zero_one = bool(((thresholds >= 0) & (thresholds < 1)).all())
        # An older file has no survey. Nor does one list a column that held only False and gaps.
        if survey and len(thresholds):
            is_zero_one &= feature in survey.zero_one
            is_boolean = is_zero_one and feature in survey.boolean
    return Usage(name, quoted, column, thresholds, is_zero_one, is_boolean)


class _Expressions:
    """Writes a model's expressions. A "score" is a column of ``Ensemble.raw``."""

    def __init__(self, model: FittedModel, dialect: Dialect, feature_names: Sequence[str] | None) -> None:
        self.ensemble, self.dialect = model.ensemble, dialect
        rules = self.ensemble.router.rules
        names, used = column_names(model.schema, feature_names), used_columns(rules)
        dialect.check_names(names, used)
        self.alias = unlike("score", names)
        self.codes: list[str] = []
        is_cut = (rules.feature >= 0) & np.isfinite(rules.threshold)
        cut_features, cuts = rules.feature[is_cut], rules.threshold[is_cut]
        fields = {}
        for j in used:
            thresholds = cuts[cut_features == j]
            usage = _usage(model.schema, j, names[j], dialect.quote(names[j]), thresholds)
            fields[j] = field = Field(usage, dialect)
            if model.refuses_unknown:
                field.refuse_unknown_categories()
            has_long_lists = field.categories and len(thresholds) * field.categories.count > _MAX_LISTED
            if has_long_lists and len(self.codes) < dialect.max_columns:
                self.codes.append(field.use_codes(f"{self.alias}_code{j}"))
        self.refusals = "".join(f"{each}\n" for field in fields.values() for each in field.refusals)
        self.cases = [TreeCase(tree, fields, dialect.max_nesting) for tree in self.ensemble.trees]
        self.values = np.split(self.ensemble.values, self.ensemble.router.roots[1:])

    def leaves(self) -> list[str]:
        return [
            self._finished(case.giving(str, np.arange(len(values))))
            for case, values in zip(self.cases, self.values, strict=True)
        ]

    def value(self, score: int) -> str:
        return self._over([score], self.dialect.exp if self.ensemble.link == "exp" else str)

    def probabilities(self, target: int, classes: np.ndarray) -> list[str]:
        scores = self._scores(target, classes)
        if self.ensemble.link == "logistic":
            powers = (self.dialect.exp(power) for power in ("{}", "-{}"))
            return [self._over(scores, f"(1 / (1 + {power}))".format) for power in powers]
        if self.ensemble.link == "softmax":
            return [self._over(scores, partial(self._softmax, own)) for own in scores]
        return [self.value(score) for score in scores]

    def likeliest(self, target: int, classes: np.ndarray) -> str:
        labels, scores = [self.dialect.label(each) for each in classes], self._scores(target, classes)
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
        double = self.dialect.double
        if start is None:
            return [case.giving(double, values[:, score]) for case, values in trees]
        own = trees[score :: len(start)]
        return [double(float(start[score])), *(case.giving(double, values[:, 0]) for case, values in own)]

    def _over(self, scores: Sequence[int], formula: Callable[..., str]) -> str:
        """``formula`` applied to these scores.

        A long sum is cut into stages of a subquery, each of which adds to the total of the one before. The
        trees are added in the model's order, so the sum is rounded as the model's is.
        """
        terms = [self._terms(score) for score in scores]
        is_mean = self.ensemble.start is None and len(self.cases) > 1
        finish = f"({{}} / {len(self.cases)})".format if is_mean else str
        if len(scores) == 1 and len(terms[0]) <= _MAX_TERMS:
            total = terms[0][0] if len(terms[0]) == 1 else "(" + "\n+ ".join(terms[0]) + ")"
            return self._finished(formula(finish(total)))
        stages: list[str] = []
        totals, source = [""] * len(scores), ""
        for first in range(0, len(terms[0]), _MAX_TERMS):
            stage = f"{self.alias}{len(stages)}"
            sums = [
                "\n+ ".join(filter(None, [total, *own[first : first + _MAX_TERMS]])) + f" AS {stage}_{index}"
                for index, (total, own) in enumerate(zip(totals, terms, strict=True))
            ]
            stages.append(f"{stage} AS ({self._select(sums, source)})")
            totals, source = [f"{stage}_{index}" for index in range(len(scores))], f" FROM {stage}"
        return self._finished(f"(WITH {', '.join(stages)}\nSELECT {formula(*map(finish, totals))}{source})")

    def _finished(self, expression: str) -> str:
        """The expression with the codes that it reads, and behind the tests for values to refuse."""
        if self.codes:
            expression = f"(SELECT {expression}\nFROM ({self._select(self.codes)}) AS {self.alias}_codes)"
        return f"CASE {self.refusals}ELSE {expression} END" if self.refusals else expression

    def _select(self, columns: list[str], source: str = "") -> str:
        return "SELECT " + ",\n".join(columns) + source + self.dialect.subquery_end

    def _softmax(self, own: int, *scores: str) -> str:
        return f"1 / ({' + '.join(self.dialect.exp(f'{score} - {scores[own]}') for score in scores)})"


def _first_largest(labels: list[str], *scores: str) -> str:
    branches = [
        f"WHEN {' AND '.join(f'{score} >= {later}' for later in scores[index + 1 :])} THEN {labels[index]}"
        for index, score in enumerate(scores[:-1])
    ]
    return f"CASE {' '.join(branches)} ELSE {labels[-1]} END"
