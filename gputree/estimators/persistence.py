"""Saving, loading, pickling and copying."""

import os
from abc import ABC, abstractmethod
from typing import Any, Self, SupportsIndex

from gputree.model.fitted import FitRecord, FittedModel
from gputree.storage.archive import write_archive
from gputree.storage.reader import read_file, read_pickle
from gputree.storage.state import State, default_parameters, is_fitted_name, is_public, new_model
from gputree.storage.writer import file_state, pickle_state


class Persistent(ABC):
    """Hands an estimator's state to ``gputree.storage``, and takes it back."""

    _fit_record: FitRecord

    @abstractmethod
    def __gputree_model__(self) -> FittedModel: ...

    def __gputree_state__(self) -> State:
        held = vars(self).copy()
        record = held.pop("_fit_record", None)
        parameters = {name: held.pop(name) for name in default_parameters(type(self)) if name in held}
        if "client" in parameters:  # a live connection
            parameters["client"] = None
        attributes = {name: held.pop(name) for name in list(held) if record and is_fitted_name(name)}
        return State(parameters, attributes, record, held)

    def __gputree_restore__(self, state: State) -> None:
        vars(self).update({**state.parameters, **state.others, **state.attributes})
        if state.record:
            self._fit_record = state.record

    def save(self, path: str | os.PathLike) -> None:
        """Write the fitted model to one file, which ``gputree.load`` opens in this and any later release.

        The file holds no pickle. If saving fails, a file already at ``path`` is left as it was.

        Parameters
        ----------
        path : str or path-like
            Used as it is: no suffix is added.

        Raises
        ------
        TypeError
            For a subclass, or for labels of a type that only a pickle can hold.
        """
        self.__gputree_model__()  # refuses an unfitted model
        write_archive(path, *file_state(self))

    def __getstate__(self) -> dict[str, Any]:
        return pickle_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        read_pickle(self, state)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple:
        if is_public(type(self)):  # by name, so that the class is free to move between modules
            return new_model, (type(self).__name__,), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__gputree_restore__(self.__gputree_state__())
        return twin


def load(path: str | os.PathLike) -> Any:
    """Open a model written by its ``save`` method. No GPU is needed, and no code in the file is run.

    Parameters
    ----------
    path : str or path-like
        The file that ``save`` wrote.

    Returns
    -------
    estimator
        The fitted model, of the class that was saved.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, not gputree's, inconsistent, or of a newer format.
    MemoryError
        If the model would not fit in memory.

    Examples
    --------
    >>> import gputree
    >>> gputree.DecisionTreeRegressor().fit([[0], [1]], [10, 20]).save("model.gputree")
    >>> gputree.load("model.gputree").predict([[1]])
    array([20.])
    """
    with open(path, "rb") as file:
        return read_file(file, os.fsdecode(path))
