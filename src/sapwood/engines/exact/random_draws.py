"""Counter-based random draws, which need no generator state."""

import numpy as np

from sapwood.data.keys import float_to_key, key_to_float
from sapwood.jit.arithmetic import draw_uniform, hash_splitmix64
from sapwood.jit.decorators import inline
from sapwood.jit.intrinsics import to_signed, to_unsigned
from sapwood.jit.simd import Vector, where


@inline
def draw_index(seed: int, counter: int, size: int) -> int:
    """Return a random index below `size`: 32 random bits, scaled by Lemire's multiply and shift."""
    random_bits = hash_splitmix64(seed, counter) >> 31
    return (random_bits * size) >> 32


@inline
def swap_with_random(order: np.ndarray, index: int, seed: int, counter: int) -> None:
    """Make step `index` of a Fisher-Yates shuffle. The same call again undoes it."""
    first = to_unsigned(index)
    second = to_unsigned(index + draw_index(seed, counter, len(order) - index))
    order[first], order[second] = order[second], order[first]


@inline
def draw_fraction(seed: int) -> float:
    """Return the fraction of a feature's range that lies below its random threshold."""
    return draw_uniform(seed, 0)


@inline
def draw_missing_branch(seed: int) -> int:
    """Return the branch that missing values take at a random threshold."""
    return hash_splitmix64(seed, 1) & 1


@inline
def interpolate_threshold(low: Vector, high: Vector, fraction: Vector) -> Vector:
    """Return the value at `fraction` of a range; `low` if rounding would leave [low, high)."""
    threshold = low * (1 - fraction) + high * fraction
    return where((low <= threshold) & (threshold < high), threshold, low)


@inline
def draw_threshold_key(seed: int, low_key: int, high_key: int, is_float: bool) -> int:
    """Return a uniform threshold from `low_key` up to, but not including, `high_key`."""
    fraction = draw_fraction(seed)
    if is_float:
        low, high = key_to_float(low_key), key_to_float(high_key)
        return float_to_key(interpolate_threshold(low, high, fraction))
    key = low_key + to_signed(to_unsigned(to_unsigned(high_key - low_key) * fraction))
    return key if low_key <= key < high_key else low_key
