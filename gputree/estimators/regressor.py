"""What the estimators that predict numbers share."""

import numpy as np
from sklearn.base import RegressorMixin

from gputree.data import encode_targets
from gputree.data.arrays import off_device
from gputree.estimators.base import EncodedY, Model, squeezed
from gputree.estimators.lazy import computed_beside, row_by_row
from gputree.model.ensemble import Ensemble
from gputree.typing import Floats


class Regressor(RegressorMixin, Model):
    """The base of the models that predict numbers."""

    def _encode_y(self, y: object, weights: Floats | None, n_rows: int) -> EncodedY:
        return encode_targets(y, n_rows), None, weights

    @row_by_row
    def predict(self, X: object, check_input: bool = True) -> np.ndarray:
        """Predict the target of each row of X, on the device where X lies."""
        return squeezed(self._predict_with(X, Ensemble.predict, check_input))

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """The coefficient of determination of the predictions for X."""
        from sklearn.metrics import r2_score

        predicted, y, sample_weight = computed_beside(
            self, type(self).predict, X, y=y, sample_weight=sample_weight
        )
        return r2_score(off_device(y), off_device(predicted), sample_weight=off_device(sample_weight))
