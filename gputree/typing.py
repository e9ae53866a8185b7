"""Names for the types that NumPy and CuPy share only by duck typing."""

from typing import Any, TypeAlias

Array: TypeAlias = Any
"""A NumPy or a CuPy array."""

ArrayModule: TypeAlias = Any
"""``numpy`` or ``cupy``."""
