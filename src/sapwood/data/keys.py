"""Order keys: an order-preserving encoding of any feature value as an int64.

Integers, timestamps and category codes are their own keys; floats use the bit transform of radix
sort. Splits compare keys, so they are exact for float64, int64 and timestamps alike.
"""

from typing import NamedTuple

import numpy as np

from sapwood.jit.decorators import inline, kernel, routine
from sapwood.jit.simd import Vector, bits_to_float, float_to_bits, maximum, rint

MISSING = -(2**63)  # sorts before every value; also NumPy's NaT
HIGHEST = 2**63 - 1  # as a threshold, it separates missing from non-missing values
MAX_EXACT_INTEGER = 2**52  # up to here, float64 also holds the midpoint of two integers
POWERS_OF_TEN = 10.0 ** np.arange(23)  # those that are exact in float64
LOG10_2 = float(np.log10(2))
MANTISSA_BITS = 52
EXPONENT_BIAS = 1023
MIDPOINT_DIGITS = 13  # decimal digits after the leading one, when a midpoint is rounded


class KeyBlock(NamedTuple):
    """A strided matrix of keys, indexed as `keys[row * row_step + feature * column_step]`."""

    keys: np.ndarray
    n_rows: int
    row_step: int
    column_step: int

    def as_matrix(self) -> np.ndarray:
        """Return a view of shape (n_rows, n_features)."""
        is_row_major = self.column_step == 1 and self.row_step * self.n_rows == len(self.keys)
        if is_row_major:
            return self.keys.reshape(self.n_rows, self.row_step)
        return self.keys.reshape(-1, self.n_rows).T


@inline
def _invert_negative_magnitude(bits: Vector) -> Vector:
    """Convert between sign-magnitude and two's complement order. It is its own inverse."""
    return bits ^ ((bits >> 63) & HIGHEST)


@inline
def float_to_key(value: Vector) -> Vector:
    """Return the key of a float that is not NaN."""
    return _invert_negative_magnitude(float_to_bits(value + 0.0))  # the sum maps -0.0 to 0.0


@inline
def key_to_float(key: Vector) -> Vector:
    """Return the float that `key` encodes."""
    return bits_to_float(_invert_negative_magnitude(key))


@kernel
def write_float_keys(floats: np.ndarray, keys: np.ndarray) -> int:
    """Write the keys of `floats`, and return the number of infinities."""
    infinity_count = 0
    for index in range(len(floats)):
        value = floats[index]
        infinity_count += abs(value) == np.inf
        keys[index] = float_to_key(value) if value == value else MISSING
    return infinity_count


def floats_to_keys(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the keys of numbers as floats, flattened, and the number of infinities among them."""
    floats = np.ascontiguousarray(values, np.float64).ravel()
    keys = np.empty(len(floats), np.int64)
    return keys, write_float_keys(floats, keys)


@routine
def compute_midpoint_key(lower_key: int, upper_key: int, is_float: bool) -> int:
    """Return the threshold midway between two values: `lower_key <= result < upper_key`."""
    if upper_key == HIGHEST:
        return HIGHEST
    if not is_float:  # the floor of the mean, without overflow
        return (lower_key >> 1) + (upper_key >> 1) + (lower_key & upper_key & 1)
    lower = key_to_float(lower_key)
    upper = key_to_float(upper_key)
    midpoint = lower / 2 + upper / 2
    # Prefer a short decimal within rounding error: 0.15 rather than 0.15000000000000002.
    magnitude = maximum(abs(lower), abs(upper))
    exponent = (float_to_bits(magnitude) >> MANTISSA_BITS) - EXPONENT_BIAS
    decimals = MIDPOINT_DIGITS - int(exponent * LOG10_2)
    if 0 <= decimals < len(POWERS_OF_TEN):
        rounded = rint(midpoint * POWERS_OF_TEN[decimals]) / POWERS_OF_TEN[decimals]
        if abs(rounded - midpoint) <= magnitude * 2.0**-52 and lower < rounded < upper:
            midpoint = rounded
    return float_to_key(midpoint) if lower <= midpoint < upper else lower_key
