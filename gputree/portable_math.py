"""Functions that give the same bits on every CPU and GPU, built from correctly rounded operations alone."""

import math

import numpy as np

from gputree.typing import ArrayModule, Floats, Hashes, Integers

LN2 = 0.6931471805599453
SUM_BITS = 60
"""Fixed-point sums stay under 2**SUM_BITS, which leaves the scan kernels room for a sign and a status."""

_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_LN2_HEAD = 0.693145751953125  # few enough bits that a multiple of it is exact
_LN2_TAIL = 1.4286068203094173e-06
_MIX_STEP = np.uint64(0x9E3779B97F4A7C15)
_MIX_ROUNDS = (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB))


def power_of_two(exponent: Integers) -> Floats:
    """``2.0 ** exponent`` for int64 exponents of normal numbers."""
    return ((exponent + 1023) << 52).view(np.float64)


def scale_below(xp: ArrayModule, bound: Floats, bits: int = SUM_BITS) -> Floats:
    """The largest power of two that keeps ``bound * scale`` under ``2**bits``, short of overflow."""
    exponent = (bits + 1022) - (bound.view(np.int64) >> 52)
    return power_of_two(xp.minimum(exponent, 1022))


def quantise(xp: ArrayModule, values: Floats, scale: Floats | float) -> Integers:
    """The integers nearest to ``values * scale``, for a scale from ``scale_below``."""
    scaled = values * scale
    return xp.rint(scaled, out=scaled).astype(np.int64)


def sum_outputs(values: Floats, factors: Floats | None = None) -> Floats:
    """Sum floats over the first axis, in a fixed order, each times its factor."""
    parts = values if factors is None else values * factors
    total = parts[0]
    for output in range(1, len(parts)):
        total = total + parts[output]
    return total


def log(x: Floats) -> Floats:
    """Natural logarithm of float64 values. It is finite at zero, so ``x * log(x)`` needs no special case."""
    bits = x.view(np.int64)
    exponent = bits - _SQRT_HALF_BITS
    exponent >>= 52
    mantissa = (bits - (exponent << 52)).view(np.float64)
    ratio = mantissa - 1.0
    mantissa += 1.0
    ratio /= mantissa
    square = ratio * ratio
    series = square * (2 / 17)  # of 2 * atanh(ratio)
    for odd in range(15, 1, -2):
        series += 2 / odd
        series *= square
    series += 2.0
    series *= ratio
    series += exponent * LN2
    return series


def exp(xp: ArrayModule, x: Floats) -> Floats:
    """Exponential of float64 values, saturating at ``exp(+-700)``."""
    x = xp.clip(x, -700.0, 700.0)
    exponent = xp.rint(x * (1 / LN2))
    x -= exponent * _LN2_HEAD
    x -= exponent * _LN2_TAIL
    series = x * (1 / math.factorial(13))
    for power in range(12, 0, -1):
        series += 1 / math.factorial(power)
        series *= x
    series += 1.0
    series *= power_of_two(exponent.astype(np.int64))
    return series


def softmax(xp: ArrayModule, raw: Floats) -> Floats:
    """Over the first axis."""
    powers = exp(xp, raw - raw.max(axis=0))
    return powers / sum_outputs(powers)


def mix(seeds: Hashes, salt: Integers | int) -> Hashes:
    """A counter-based hash of uint64 ``seeds`` and non-negative ``salt``: the SplitMix64 finaliser."""
    if isinstance(salt, int):
        state = seeds + np.uint64((salt + 1) * int(_MIX_STEP) % 2**64)
    else:
        state = seeds + (salt + 1).astype(np.uint64) * _MIX_STEP
    for shift, factor in _MIX_ROUNDS:
        state ^= state >> shift
        state *= factor
    return state ^ (state >> np.uint64(31))


def uniform(hashes: Hashes) -> Floats:
    """Map uint64 hashes to [0, 1)."""
    return (hashes >> np.uint64(11)).astype(np.float64) * 2.0**-53
