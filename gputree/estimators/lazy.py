"""Lets the methods that work row by row take a Dask collection."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from gputree.data.arrays import is_lazy, refuse_lazy

Method = TypeVar("Method", bound=Callable)


def row_by_row(method: Method) -> Method:
    """Given a Dask X, the method returns a Dask collection with the same partitions."""

    @wraps(method)
    def lazy_or_not(self: Any, X: object, *arguments: Any, **keywords: Any) -> Any:
        if not is_lazy(X):
            return method(self, X, *arguments, **keywords)
        from gputree.estimators.partition_calls import PartitionCall

        return PartitionCall(self, X, lazy_or_not, arguments, keywords).lazy_result()

    return cast(Method, lazy_or_not)


def computed_beside(model: Any, method: Callable, X: object, **beside: object) -> tuple:
    """``method(model, X)`` and the values beside X, such as y, all in memory."""
    if not is_lazy(X):
        refuse_lazy(beside)
        return method(model, X), *beside.values()
    from gputree.estimators.partition_calls import PartitionCall

    return PartitionCall(model, X, method, (), {}).computed_beside(list(beside.values()))
