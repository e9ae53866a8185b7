"""The methods that share out a prediction among the columns."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from gputree.backends.base import Backend, even_slices
from gputree.backends.devices import backend_holding, run_predict
from gputree.data.sparse_matrix import SparseMatrix
from gputree.estimators.lazy import row_by_row
from gputree.estimators.progress import progress_bar
from gputree.model.attributions import Game, expected_worth, game_of
from gputree.model.router import Router
from gputree.reading.reasons import Reasons, give_reasons
from gputree.typing import Array, Floats

_BLOCK_ROWS = 2**16
_BLOCK_VALUES = 2**23
_STEPS_IN_A_WALK = 16
"""So many steps of a game take about as long as one row's walk down one tree, the unit of a prediction."""


class Attributions:
    """Exact path-dependent SHAP values, for the columns of X as the user gave them.

    Parameters
    ----------
    X : array, sparse matrix, DataFrame or CUDA array of shape (n_rows, n_features)
        The rows to explain. Columns are matched as in ``predict``.

    Attributes
    ----------
    expected_value_ : ndarray of shape (n_scores,)
        The average prediction or raw score in training, from which ``shap_values`` start.
    """

    @property
    def _raw_factor(self) -> float:
        """The ensemble's raw score over the one that the estimator shows."""
        return 1.0

    @property
    def expected_value_(self: Any) -> Floats:
        """The average prediction or raw score in training, from which ``shap_values`` start."""
        return expected_worth(self._ensemble) / self._raw_factor

    @row_by_row
    def shap_values(self: Any, X: object) -> Floats:
        """What each column adds to each row's prediction, on the device where X lies.

        With ``expected_value_``, a row's values add up to ``predict``, or for a classifier to
        ``predict_proba``. Those of a boosted model add up to its raw score: ``decision_function``, or
        ``predict`` before any exponential.

        Returns
        -------
        ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_scores)
            The last axis runs over the classes or outputs, and is left out if there is only one score.
        """
        values = self._attribute(X, self.verbose)
        return values if values.shape[2] > 1 else values[:, :, 0]

    def _attribute(self: Any, X: object, verbose: object = False) -> Floats:
        """The SHAP values, in shape (rows, features, scores)."""
        ensemble = self._ensemble
        matrix, game = self._encode(X), game_of(ensemble)
        shape = len(matrix), matrix.shape[1], game.n_scores
        blocks = even_slices(len(matrix), min(_BLOCK_ROWS, _BLOCK_VALUES // math.prod(shape[1:])))
        # This may take far longer than the fit did, so "auto" takes a GPU even if the fit needed none.
        device = self.device if self._predicts_on == "cpu" else self._predicts_on
        n_walks = len(blocks) * game.n_steps // _STEPS_IN_A_WALK  # each block is judged as the whole job
        with (
            backend_holding(matrix) as home,
            progress_bar(verbose, len(matrix), "row", "Explaining") as report,
        ):
            home.require_memory(8 * math.prod(shape), f"The array of SHAP values, of shape {shape},")
            values, features = home.xp.zeros(shape), home.put(game.features)
            for rows in blocks:
                solve = partial(_solve, ensemble.router, game, partial(_report_rows, report, rows))
                block = run_predict(device, self.n_jobs, _rows_of(matrix, rows), n_walks, solve)
                block /= self._raw_factor
                values[rows, features] = block
                report(rows.stop)
        return values


class GivesReasons:
    """``explain`` for the models that have too many trees to follow."""

    def explain(
        self: Any, row: object, *, n_reasons: int | None = 5, label: object = None, output: int = 0
    ) -> Reasons:
        """The columns that move one row's prediction the most, by their SHAP values.

        Parameters
        ----------
        row : 1-D array, list, dict, pandas Series, or a frame or array of one row
            On the host or a GPU. Names are matched as in ``predict``.
        n_reasons : int or None
            The most columns to list. None lists all that have an effect.
        label : one of ``classes_``, or None
            The class whose probability or score is explained. None stands for the predicted one.
        output : int
            The column of y to explain, if there are several.

        Returns
        -------
        Reasons
            Each column, the row's value and what it adds, and the prediction. Print it, or read its
            ``reasons``.
        """
        return give_reasons(self, row, self._attribute, n_reasons, label, output)


def _rows_of(matrix: Any, rows: slice) -> Array:
    if isinstance(matrix, SparseMatrix):
        return matrix[matrix.xp.arange(rows.start, rows.stop)]
    return matrix[rows] if matrix.flags.c_contiguous else matrix[rows].copy()


def _report_rows(report: Callable[[int], None], rows: slice, share: float) -> None:
    report(rows.start + int(share * (rows.stop - rows.start)))


def _solve(router: Router, game: Game, report: Callable[[float], None], backend: Backend, X: Array) -> Floats:
    return game.values_from(backend.xp, backend.shapley_sums(router, game, X, report))
