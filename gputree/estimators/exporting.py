"""The methods that hand a fitted model to other systems."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from gputree.model.fitted import HasFittedModel

if TYPE_CHECKING:
    from onnx import ModelProto


class Exports:
    """Each export sends every row to the model's own leaf, or raises ``ValueError`` with the reason."""

    def to_sklearn(self: HasFittedModel) -> BaseEstimator:
        """A fitted scikit-learn estimator with the same trees, for tools that need the real class.

        scikit-learn's trees and forests round their input to float32. They agree with the model on every
        value of up to six significant digits or, in a column that was float32 at fit, on every float32.
        A boosted model becomes a HistGradientBoosting estimator, which reads float64.

        Splits on categories are kept: in trees and forests, from scikit-learn 1.10 on. shap and skl2onnx
        take them for thresholds, so do not give them such a copy. Surrogates, splits on dates, and splits
        that float32 cannot make are refused.
        """
        from gputree.export.to_sklearn import to_sklearn

        return to_sklearn(self.__gputree_model__())

    def to_onnx(
        self: HasFittedModel, dtype: DTypeLike = "float64", *, feature_names: Sequence[str] | None = None
    ) -> "ModelProto":
        """The model as an ``onnx.ModelProto``. Needs the ``onnx`` extra, and onnxruntime 1.21 to run.

        A model of numbers alone takes one matrix ``X``; any other takes one vector for each column.
        A missing text value is passed as the string under ``missing_text`` in the model's metadata.
        The outputs are ``prediction``, a classifier's ``probabilities``, and ``leaves``.

        Parameters
        ----------
        dtype : {"float64", "float32"}
            The type of the inputs that hold plain numbers.
        feature_names : sequence of str
            The names of the vectors. By default, those seen at fit, or x0, x1, ...
        """
        from gputree.export.to_onnx import to_onnx

        return to_onnx(self.__gputree_model__(), dtype, feature_names)

    def to_sql(
        self: HasFittedModel,
        output: str = "prediction",
        *,
        dialect: str | None = None,
        feature_names: Sequence[str] | None = None,
    ) -> str | list:
        """The model as one SQL expression over a table's columns.

        Parameters
        ----------
        output : {"prediction", "probability", "leaf"}
            What ``predict``, ``predict_proba`` or ``apply`` gives.
        dialect : {"postgresql", "duckdb", "sqlite"}
            Gives plain SQL for that database, such as ``CASE WHEN "income" <= 101.5``. With no dialect the
            expression runs in both SQLite and DuckDB, is harder to read, and cannot split on dates.
        feature_names : sequence of str
            The table's column names. By default, those seen at fit, or x0, x1, ...

        Returns
        -------
        str or list
            Where the result has several columns (classes, outputs or trees), an expression for each.
        """
        from gputree.export.to_sql import to_sql

        return to_sql(self.__gputree_model__(), output, dialect, feature_names)
