"""Marks the functions over arrays that a GPU runs as a few kernels, and not as one call for each step."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def fused(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Hand each call to the backend of the first argument that is one or has one.

    NumPy runs the function as it is. CUDA traces it once, and gives the same bits. It must take all that it
    uses as arguments, by position, and change none of them. They may be arrays, numbers, strings and None, or
    tuples, lists and plain objects of those. Sizes and numbers may change from call to call.

    CUDA too runs it as it is, with a call for each step, if it looks at an array's values or goes beyond the
    operations in ``cuda/fusion/arrays.py`` and ``passes.py``. It may return ``backend.counts`` unread.
    """

    position, as_it_is = 0, cast(Callable[..., Returned], function)

    @wraps(function)
    def call(*arguments: Any) -> Returned:
        nonlocal position
        backend = getattr(arguments[position], "backend", arguments[position])
        if not hasattr(backend, "run_fused"):  # only at the first call
            holders = (getattr(each, "backend", each) for each in arguments)
            position, backend = next(each for each in enumerate(holders) if hasattr(each[1], "run_fused"))
        return as_it_is(*arguments) if backend.run_fused is None else backend.run_fused(function, arguments)

    return call  # type: ignore[return-value]
