"""Structs reach the kernels with the layout that C++ gives them, and wrong members are refused."""

import numpy as np
import pytest

from gputree.backends.cuda.structs import Struct


def test_members_are_laid_out_in_declared_order_after_the_base_and_aligned():
    assert Struct("NewtonGain", l2=None, output_factors=None).value.dtype.names == ("output_factors", "l2")
    limits = Struct("Limits", directions=None, value_range=None, min_weight=None, min_rows=7)
    assert limits.value.tobytes()[:4] == np.int32(7).tobytes() and limits.value.nbytes == 32
    assert Struct("ScanResult", gains=None, per_cut=True).value.nbytes == 16
    assert Struct("GiniGain").value.nbytes == 1


def test_a_member_left_out_or_misnamed_is_refused():
    for members in ({"gains": None}, {"gains": None, "percut": True}):
        with pytest.raises(TypeError, match="has the members"):
            Struct("ScanResult", **members)


def test_a_kernel_is_never_given_the_wrong_dtype_or_strides(cuda):
    import cupy

    strided = cupy.arange(6.0)[::2]
    with pytest.raises(TypeError, match="scale must hold float64, not int64"):
        Struct("EntropyGain", scale=cupy.arange(3))
    with pytest.raises(ValueError, match="gains is written to"):
        Struct("ScanResult", gains=strided, per_cut=False)
    read = Struct("EntropyGain", scale=strided)
    assert read.arrays["scale"].flags.c_contiguous and read.arrays["scale"].get().tolist() == [0, 2, 4]
    assert read.value["scale"] == read.arrays["scale"].data.ptr
