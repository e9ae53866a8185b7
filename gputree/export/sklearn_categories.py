"""Splits on categories as scikit-learn keeps them: an encoder, and a set of bits for each split."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer

from gputree.data import Schema
from gputree.data.columns import Column
from gputree.export.categories import category_type, mixed_categories_error
from gputree.export.columns import column_names, used_columns
from gputree.model.fitted import FittedModel
from gputree.model.rules import Rules
from gputree.typing import ArrayModule, Floats, Integers, Mask

MOST_CATEGORIES = 255
_BITS = 256


@dataclass(frozen=True)
class CategoryCoding:
    """The columns that a scikit-learn copy reads as categories.

    Attributes
    ----------
    schema : Schema
    codes : dict
        For each such column, in ascending order, our code for each of scikit-learn's.
    refuses_unknown : bool
    """

    schema: Schema
    codes: dict[int, Integers]
    refuses_unknown: bool = False

    @classmethod
    def of(cls, model: FittedModel) -> "CategoryCoding":
        """Those that the model splits on, and those of text, which the copy could not read as numbers."""
        rules, names, codes = model.ensemble.router.rules, column_names(model.schema), {}
        used = used_columns(rules)
        for j, column in enumerate(model.schema.columns):
            n_texts = sum(isinstance(each, str) for each in column.categories)
            is_mixed = 0 < n_texts < len(column.categories) or category_type(column) is None
            if j in used and is_mixed:
                raise mixed_categories_error("scikit-learn", names[j])
            if not column.categories or column.of_times or is_mixed or not (j in used or n_texts):
                continue
            kept = np.arange(len(column.categories))
            if len(kept) > MOST_CATEGORIES and not model.refuses_unknown:
                # A category that always goes the way of the missing values can be left unknown.
                kept = _unlike_missing(rules, j, kept)
            if len(kept) > MOST_CATEGORIES:
                raise ValueError(
                    f"The model tells apart more categories of column {names[j]!r} than the "
                    f"{MOST_CATEGORIES} that scikit-learn holds. Merge the rare ones before fitting, "
                    "or use to_onnx or to_sql."
                )
            codes[j] = kept.take(_values(column).take(kept).argsort())
        return cls(model.schema, codes, model.refuses_unknown)

    @property
    def mask(self) -> Mask:
        return np.isin(np.arange(self.schema.n_features), list(self.codes))

    @property
    def parameters(self) -> dict[str, Mask]:
        """What tells scikit-learn's constructors of these columns."""
        return {"categorical_features": self.mask} if self.codes else {}

    def blank_rows(self, n_least: int) -> Floats:
        """At least ``n_least`` rows from which a fit learns how many categories each column has."""
        n_rows = max([n_least, *map(len, self.codes.values())])
        rows = np.zeros((n_rows + self.refuses_unknown, self.schema.n_features))
        for j, codes in self.codes.items():
            rows[:, j] = np.arange(len(rows)) % len(codes)
            rows[n_rows:, j] = np.nan  # or an encoder that refuses the unknown would refuse gaps too
        return rows

    def relabel(self, preprocessor: ColumnTransformer) -> None:
        """Give the categories and the column names to a preprocessor that was fitted on ``blank_rows``."""
        (_, encoder, _), (_, numerical, _) = preprocessor.transformers_[:2]
        categories = [_values(self.schema.columns[j]).take(codes) for j, codes in self.codes.items()]
        if self.refuses_unknown:
            encoder.set_params(handle_unknown="error", unknown_value=None)
            # Integers too large for a double stay integers, and a column of those can hold no NaN.
            categories = [own if own.dtype == np.int64 else np.append(own, np.nan) for own in categories]
        encoder.categories_ = categories
        if self.schema.names:
            names = preprocessor.feature_names_in_ = np.array(self.schema.names, dtype=object)
            encoder.feature_names_in_, numerical.feature_names_in_ = names[self.mask], names[~self.mask]

    def bitsets(self, rules: Rules) -> tuple[Integers, NDArray[np.uint32]]:
        """The nodes that split on these columns, and the bits (nodes, 8) of the codes that go left."""
        nodes = np.flatnonzero(np.isin(rules.feature[0], list(self.codes)))
        features, bits = rules.feature[0].take(nodes), np.zeros((len(nodes), _BITS), dtype=bool)
        for j in np.unique(features).tolist():
            bits[features == j, : len(self.codes[j])] = _goes_left(rules, nodes[features == j], self.codes[j])
        return nodes, np.packbits(bits, axis=1, bitorder="little").view("<u4").astype(np.uint32)


class _Codes:
    """Reads a list of codes as a matrix that holds them in every column."""

    xp: ArrayModule = np

    def values(self, X: np.ndarray, rows: Integers, features: Integers) -> Floats:
        return X.take(rows).astype(np.float64)


def _goes_left(rules: Rules, nodes: Integers, codes: Integers) -> Mask:
    """The side (nodes, codes) of each code at each of these splits, which have no surrogates."""
    where = _Codes(), codes, np.tile(np.arange(len(codes)), len(nodes)), nodes.repeat(len(codes))
    return rules.fall_back(*where, *rules.decide(*where, 0)).reshape(len(nodes), len(codes))


def _unlike_missing(rules: Rules, feature: int, codes: Integers) -> Integers:
    """Those of the codes that some split on this feature parts from the missing values."""
    differs = np.zeros(len(codes), dtype=bool)
    for node in np.flatnonzero(rules.feature[0] == feature):
        differs |= _goes_left(rules, np.array([node]), codes)[0] != rules.missing_left[node]
        if differs.sum() > MOST_CATEGORIES:
            break
    return codes[differs] if differs.any() else codes[:1]


def _values(column: Column) -> np.ndarray:
    return np.array(
        column.categories, {"text": object, "int64": np.int64}.get(category_type(column) or "", np.float64)
    )
