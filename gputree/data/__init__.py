"""Turn what users have (arrays, frames, labels, weights) into the plain arrays that the engine reads.

An array that is annotated with a NumPy type may also be a CuPy array, unless its function says "host".
"""

from gputree.data.arrays import is_device_array, to_host
from gputree.data.columns import Column
from gputree.data.schema import Schema, learn_schema
from gputree.data.targets import encode_labels, encode_targets
from gputree.data.weights import class_weights, encode_weights

__all__ = [
    "Column",
    "Schema",
    "class_weights",
    "encode_labels",
    "encode_targets",
    "encode_weights",
    "is_device_array",
    "learn_schema",
    "to_host",
]
