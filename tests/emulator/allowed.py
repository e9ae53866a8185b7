"""What the stand-in lets through to NumPy. To allow more, add a line; a test checks it against the real CuPy.

Each entry names the parameters that may be given. Those after `*` must be given by keyword.
"""

FUNCTIONS = {
    "all": "a axis out keepdims",
    "any": "a axis out keepdims",
    "append": "arr values axis",
    "argmax": "a axis * keepdims",
    "argmin": "a axis * keepdims",
    "argsort": "a axis kind",
    "array_equal": "a1 a2 equal_nan",
    "bincount": "x weights minlength",
    "broadcast_to": "array shape",
    "clip": "a a_min a_max out",
    "column_stack": "tup",
    "concatenate": "tup axis out * dtype",
    "copyto": "dst src casting where",
    "count_nonzero": "a axis",
    "cumsum": "a axis dtype out",
    "diff": "a n axis prepend append",
    "expand_dims": "a axis",
    "flatnonzero": "a",
    "flip": "a axis",
    "hstack": "tup",
    "isin": "element test_elements",
    "lexsort": "keys",
    "max": "a axis out keepdims",
    "mean": "a axis dtype out keepdims",
    "min": "a axis out keepdims",
    "moveaxis": "a source destination",
    "ndim": "a",
    "nonzero": "a",
    "ravel": "a order",
    "repeat": "a repeats axis",
    "reshape": "a shape",
    "searchsorted": "a v side",
    "shape": "a",
    "sort": "a axis kind",
    "squeeze": "a axis",
    "stack": "tup axis out * dtype",
    "sum": "a axis dtype out keepdims",
    "swapaxes": "a axis1 axis2",
    "take": "a indices axis out",
    "take_along_axis": "a indices axis",
    "tile": "A reps",
    "transpose": "a axes",
    "unique": "ar return_index return_inverse return_counts",
    "vstack": "tup",
    "where": "condition x y",
}

# Functions above that are methods of arrays too.
METHODS = """all any argmax argmin argsort cumsum max mean min nonzero ravel repeat searchsorted squeeze sum
    swapaxes take"""

# They take operands, then `out`, and the keywords `out`, `dtype` and `casting`.
UFUNCS = """abs absolute add bitwise_and bitwise_not bitwise_or bitwise_xor ceil copysign divide divmod equal
    exp floor floor_divide fmax fmin frexp greater greater_equal invert isfinite isinf isnan ldexp left_shift
    less less_equal log log1p log2 logical_and logical_not logical_or logical_xor maximum minimum mod
    multiply negative nextafter not_equal positive power remainder right_shift rint sign signbit sqrt square
    subtract true_divide trunc"""

# The dtypes that `ufunc.at` takes.
UFUNC_AT = {
    "add": "int32 int64 uint32 uint64 float32 float64",
    "bitwise_and": "int32 int64 uint32 uint64",
    "bitwise_or": "int32 int64 uint32 uint64",
    "maximum": "int32 int64 uint32 uint64 float32 float64",
    "minimum": "int32 int64 uint32 uint64 float32 float64",
}

# The very same objects in NumPy and CuPy.
SHARED = """bool_ int8 int16 int32 int64 intp uint8 uint16 uint32 uint64 float16 float32 float64 floating
    integer signedinteger unsignedinteger dtype finfo iinfo issubdtype promote_types inf nan newaxis"""

# How the functions behave.
SYNCHRONISING = {"bincount", "flatnonzero", "nonzero", "unique"}
SUMMING = {"bincount", "cumsum", "mean", "sum"}  # in another order than NumPy, so floats are perturbed
COMPARING = {"argmax", "argmin", "array_equal", "clip", "diff", "max", "min", "searchsorted", "unique"}
INEXACT = {"exp", "log", "log1p", "log2", "power"}  # the device has its own polynomials: perturbed too
