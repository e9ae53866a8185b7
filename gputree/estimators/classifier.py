"""What the estimators that predict labels share."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from gputree.backends.base import Backend
from gputree.data import class_weights, encode_labels, encode_weights, to_host
from gputree.data.arrays import array_module, device_of, off_device
from gputree.estimators.base import EncodedY, Model
from gputree.estimators.lazy import computed_beside, row_by_row
from gputree.model.ensemble import Ensemble
from gputree.model.fitted import FittedModel
from gputree.typing import Floats


class Classifier(ClassifierMixin, Model):
    """The base of the models that predict labels. The trees know a label by its index in ``classes_``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
        The sorted labels.
    n_classes_ : int, or an array of them for several outputs
        The number of labels.
    """

    classes_: Any
    class_weight: dict | list | str | None = None

    def _encode_y(self, y: object, weights: Floats | None, n_rows: int) -> EncodedY:
        codes, classes = encode_labels(y, n_rows)
        return codes, classes, class_weights(self.class_weight, codes, classes, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags

    @property
    def _classes(self) -> list[np.ndarray]:
        return [self.classes_] if self.n_outputs_ == 1 else self.classes_

    def __gputree_model__(self) -> FittedModel:
        return replace(super().__gputree_model__(), classes=self._classes)

    def _likeliest(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.reshape(len(probabilities), self.n_outputs_, -1).argmax(axis=2)

    def _class_indices(self, ensemble: Ensemble, backend: Backend, X: np.ndarray) -> np.ndarray:
        if len(ensemble.trees) > 1 or ensemble.start is not None:
            return self._likeliest(ensemble.predict(backend, X))
        of_node = ensemble.kept_on(backend, "likeliest", lambda: self._likeliest(ensemble.values))
        return of_node.take(ensemble.leaves(backend, X)[:, 0], axis=0)

    def _labels(self, indices: np.ndarray) -> np.ndarray:
        """Labels from indices (rows, outputs). Only numeric labels can stay on a GPU."""
        if self._classes[0].dtype.kind not in "biuf":
            indices = off_device(indices)
        xp = array_module(indices)
        with device_of(indices):
            labels = [
                xp.asarray(classes).take(indices[:, output]) for output, classes in enumerate(self._classes)
            ]
            return labels[0] if len(labels) == 1 else xp.stack(labels, axis=1)

    def _by_output(self, probabilities: np.ndarray) -> np.ndarray | list[np.ndarray]:
        if self.n_outputs_ == 1:
            return probabilities
        padded = probabilities.reshape(len(probabilities), self.n_outputs_, -1)
        return [padded[:, output, : len(classes)] for output, classes in enumerate(self._classes)]

    @row_by_row
    def predict(self, X: object, check_input: bool = True) -> np.ndarray:
        """Predict the class of each row of X. Numeric labels stay on the device where X lies."""
        return self._labels(self._predict_with(X, self._class_indices, check_input))

    @row_by_row
    def predict_proba(self, X: object, check_input: bool = True) -> np.ndarray | list[np.ndarray]:
        """The probability of each of ``classes_``; with several outputs, a list with an array for each."""
        return self._by_output(self._predict_with(X, Ensemble.predict, check_input))

    @row_by_row
    def predict_log_proba(self, X: object) -> np.ndarray | list[np.ndarray]:
        """The natural logarithm of ``predict_proba``."""
        probabilities = self._predict_with(X, Ensemble.predict)
        with device_of(probabilities), np.errstate(divide="ignore"):
            return self._by_output(array_module(probabilities).log(probabilities))

    def _predict_indices(self, X: object) -> np.ndarray:
        return to_host(self._predict_with(X, self._class_indices))

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """The share of the rows of X for which every output is predicted right."""
        predicted, y, sample_weight = computed_beside(
            self, Classifier._predict_indices, X, y=y, sample_weight=sample_weight
        )
        codes, classes = encode_labels(y, len(predicted))
        if len(classes) != self.n_outputs_:
            raise ValueError(f"y has {len(classes)} outputs, but the model predicts {self.n_outputs_}.")
        is_right = np.ones(len(predicted), dtype=bool)
        for own, given, known, guess in zip(to_host(codes), classes, self._classes, predicted.T, strict=True):
            if isinstance(given[0], str) != isinstance(known[0], str):
                raise ValueError(f"y holds labels such as {given[0]!r}, but the model knows {known[0]!r}.")
            index = {label: place for place, label in enumerate(known)}
            is_right &= np.array([index.get(label, -1) for label in given]).take(own) == guess
        return float(np.average(is_right, weights=off_device(encode_weights(sample_weight, len(predicted)))))
