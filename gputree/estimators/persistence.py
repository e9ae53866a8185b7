"""Saving, loading, pickling and copying."""

import os
from typing import Any, Self, SupportsIndex

from sklearn.utils.validation import check_is_fitted

from gputree.storage import new_model
from gputree.storage.archive import write_archive
from gputree.storage.names import is_public, lasting_attributes
from gputree.storage.reader import read_file, read_pickle
from gputree.storage.writer import file_state, pickle_state


class Persistent:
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
        check_is_fitted(self)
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
        vars(twin).update(lasting_attributes(self))
        return twin


def load(path: str | os.PathLike) -> Any:
    """Open a model written by its ``save`` method. No GPU is needed, and no code in the file is run.

    Parameters
    ----------
    path : str or path-like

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
    """
    with open(path, "rb") as file:
        return read_file(file, os.fsdecode(path))
