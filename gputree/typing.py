"""Names for arrays. CuPy's arrays have NumPy's interface, so NumPy's types stand for both."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""An array whose dtype varies."""
Floats: TypeAlias = NDArray[np.float64]
Reals: TypeAlias = NDArray[np.floating]
"""float32 or float64, as an encoded X is."""
Integers: TypeAlias = NDArray[np.int64]
Int32s: TypeAlias = NDArray[np.int32]
Int8s: TypeAlias = NDArray[np.int8]
Mask: TypeAlias = NDArray[np.bool_]
Hashes: TypeAlias = NDArray[np.uint64]

ArrayModule: TypeAlias = Any
"""``numpy`` or ``cupy``."""
