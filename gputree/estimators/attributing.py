"""The methods that share out a prediction among the columns."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from gputree.backends.base import Backend, even_slices
from gputree.backends.devices import backend_holding, run_predict
from gputree.data.sparse_matrix import SparseMatrix
from gputree.estimators.progress import progress_bar
from gputree.model.attributions import Game, game_of
from gputree.model.router import Router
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
    expected_value_ : ndarray of shape (n_outputs,)
        The mean prediction for the training rows, from which ``shap_values`` start.
    """

    @property
    def _raw_factor(self) -> float:
        """The ensemble's raw score over the one that the estimator shows."""
        return 1.0

    @property
    def expected_value_(self: Any) -> Floats:
        """The mean prediction for the training rows, from which ``shap_values`` start."""
        return game_of(self._ensemble).expected / self._raw_factor

    def shap_values(self: Any, X: object) -> Floats:
        """What each column adds to each row's prediction, on the device where X lies.

        With ``expected_value_``, a row's values add up to ``predict``, or for a classifier to
        ``predict_proba``. Those of a boosted model add up to its raw score: ``decision_function``, or
        ``predict`` before any exponential.

        Returns
        -------
        ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_outputs)
            The last axis runs over the classes or outputs, and is left out if there is only one score.
        """
        ensemble = self._ensemble
        matrix, game = self._encode(X), game_of(ensemble)
        shape = len(matrix), matrix.shape[1], len(game.expected)
        blocks = even_slices(len(matrix), min(_BLOCK_ROWS, _BLOCK_VALUES // math.prod(shape[1:])))
        n_walks = game.n_steps // _STEPS_IN_A_WALK
        with (
            backend_holding(matrix) as home,
            progress_bar(self.verbose, len(matrix), "row", "Explaining") as report,
        ):
            home.require_memory(8 * math.prod(shape), f"The array of SHAP values, of shape {shape},")
            values, features = home.xp.zeros(shape), home.put(game.features)
            for rows in blocks:
                solve = partial(_solve, ensemble.router, game, partial(_report_rows, report, rows))
                block = run_predict(self._predicts_on, self.n_jobs, _rows_of(matrix, rows), n_walks, solve)
                values[rows, features] = block / self._raw_factor
                report(rows.stop)
        return values if shape[2] > 1 else values[:, :, 0]


def _rows_of(matrix: Any, rows: slice) -> Array:
    if isinstance(matrix, SparseMatrix):
        return matrix[matrix.xp.arange(rows.start, rows.stop)]
    return matrix[rows] if matrix.flags.c_contiguous else matrix[rows].copy()


def _report_rows(report: Callable[[int], None], rows: slice, share: float) -> None:
    report(rows.start + int(share * (rows.stop - rows.start)))


def _solve(router: Router, game: Game, report: Callable[[float], None], backend: Backend, X: Array) -> Floats:
    return game.values_from(backend.xp, backend.shapley_sums(router, game, X, report))
