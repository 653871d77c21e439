"""Conversions, logarithms, exponentials, quantization and random numbers for kernels."""

import math

import numpy as np

from sapwood.jit.decorators import inline
from sapwood.jit.intrinsics import to_signed, to_unsigned
from sapwood.jit.simd import (
    Vector,
    bits_to_float,
    float_to_bits,
    maximum,
    minimum,
    multiply_add,
    rint,
)

LN_2 = math.log(2)
LOG2_E = 1 / LN_2
MANTISSA_BITS = 52
EPSILON = 2.0**-MANTISSA_BITS
SMALLEST_NORMAL = 2.0**-1022

_MAX_EXP_ARGUMENT = 200.0
_EXP_COEFFICIENTS = np.array([1 / math.factorial(power) for power in range(12)])  # Taylor's
# The series of 2·atanh(z)/(z·ln 2) in z², highest power first. Twelve terms suffice for |z| <= 0.2.
_ATANH_COEFFICIENTS = 2 * LOG2_E / np.arange(23, 0, -2)
_HALF_EXPONENT_UNIT = 1 << (MANTISSA_BITS - 1)
# Magic-number conversion: floats of this size are 1 apart, so adding it leaves the rounded integer
# in the low bits of the mantissa. Only AVX-512 has instructions that convert 64-bit lanes.
_MAGIC_NUMBER = 1.5 * 2.0**MANTISSA_BITS
_MAGIC_NUMBER_BITS = int(np.float64(_MAGIC_NUMBER).view(np.int64))


@inline
def _int52_to_float(integer: Vector) -> Vector:
    """Convert an integer within ±2**51 to a float."""
    return bits_to_float(integer + _MAGIC_NUMBER_BITS) - _MAGIC_NUMBER


@inline
def round_to_int52(number: Vector) -> Vector:
    """Round a float within ±2**51 to the nearest integer."""
    return float_to_bits(number + _MAGIC_NUMBER) - _MAGIC_NUMBER_BITS


@inline
def to_float(integer: Vector) -> Vector:
    """Convert any 64-bit integer to the nearest float."""
    high = _int52_to_float(integer >> 32)
    low = _int52_to_float(integer & 0xFFFFFFFF)
    return multiply_add(high, 2.0**32, low)


@inline
def to_integer(number: Vector) -> Vector:
    """Round a float within ±2**62 to the nearest integer."""
    high = rint(number * 2.0**-32)
    low = multiply_add(high, -(2.0**32), number)
    return (round_to_int52(high) << 32) + round_to_int52(low)


@inline
def log2_ratio(numerator: Vector, denominator: Vector) -> Vector:
    """Return log₂(numerator / denominator) of positive numbers, to full precision.

    Range reduction by the nearest power of two leaves a ratio r near 1, and
    ln r = 2·atanh((r−1)/(r+1)). Unlike a call to libm, this vectorizes.
    """
    bits_difference = float_to_bits(numerator) - float_to_bits(denominator)
    exponent = (bits_difference + _HALF_EXPONENT_UNIT) >> MANTISSA_BITS
    scaled_denominator = bits_to_float(float_to_bits(denominator) + (exponent << MANTISSA_BITS))
    z = (numerator - scaled_denominator) / (numerator + scaled_denominator)
    z_squared = z * z
    z_fourth = z_squared * z_squared
    # Second-order Horner scheme: two independent chains halve the latency.
    odd_terms = multiply_add(z_fourth, _ATANH_COEFFICIENTS[0], _ATANH_COEFFICIENTS[2])
    even_terms = multiply_add(z_fourth, _ATANH_COEFFICIENTS[1], _ATANH_COEFFICIENTS[3])
    for index in range(4, len(_ATANH_COEFFICIENTS), 2):
        odd_terms = multiply_add(odd_terms, z_fourth, _ATANH_COEFFICIENTS[index])
        even_terms = multiply_add(even_terms, z_fourth, _ATANH_COEFFICIENTS[index + 1])
    series = multiply_add(odd_terms, z_squared, even_terms)
    return multiply_add(series, z, _int52_to_float(exponent))


@inline
def _sum_exp_terms(first_power: int, number: Vector, square: Vector) -> Vector:
    """Return four terms of the series of exp(`number`), divided by `number**first_power`."""
    coefficients = _EXP_COEFFICIENTS
    low_terms = multiply_add(number, coefficients[first_power + 1], coefficients[first_power])
    high_terms = multiply_add(number, coefficients[first_power + 3], coefficients[first_power + 2])
    return multiply_add(high_terms, square, low_terms)


@inline
def exp(argument: Vector) -> Vector:
    """Return e to the power of `argument`, which is first clipped to ±200.

    Range reduction writes the argument as k·ln 2 + r. Estrin's scheme, which has a short dependency
    chain, gives exp(r), and k is added to the exponent bits of the result.
    """
    argument = minimum(maximum(argument, -_MAX_EXP_ARGUMENT), _MAX_EXP_ARGUMENT)
    biased_exponent = multiply_add(argument, LOG2_E, _MAGIC_NUMBER)
    remainder = multiply_add(biased_exponent - _MAGIC_NUMBER, -LN_2, argument)
    square = remainder * remainder
    fourth_power = square * square
    series = _sum_exp_terms(to_signed(8), remainder, square)
    series = multiply_add(series, fourth_power, _sum_exp_terms(to_signed(4), remainder, square))
    series = multiply_add(series, fourth_power, _sum_exp_terms(to_signed(0), remainder, square))
    return bits_to_float(float_to_bits(series) + (float_to_bits(biased_exponent) << MANTISSA_BITS))


@inline
def find_power_of_two_above(number: float) -> float:
    """Return the power of two in (number, 2·number]. Scaling by a power of two is exact."""
    biased_exponent = float_to_bits(maximum(number, SMALLEST_NORMAL)) >> MANTISSA_BITS
    return bits_to_float((biased_exponent + 1) << MANTISSA_BITS)


@inline
def invert_power_of_two(number: float) -> float:
    """Return the reciprocal of a power of two from 2**-1022 to 2**1022, without a division."""
    return bits_to_float(2 * float_to_bits(1.0) - float_to_bits(number))


@inline
def quantize_to_step(number: Vector, step: float) -> Vector:
    """Round `number` to the nearest multiple of `step`, which is a power of two.

    Multiples of one step add exactly while their sum is below 2**53 steps, so the sum does not
    depend on the order of the rows.
    """
    return rint(number * invert_power_of_two(step)) * step


@inline
def hash_splitmix64(seed: int, counter: int) -> int:
    """Return output number `counter` of the SplitMix64 generator, as a non-negative integer."""
    word = to_unsigned(seed) + to_unsigned(counter + 1) * to_unsigned(0x9E3779B97F4A7C15)
    word = (word ^ (word >> to_unsigned(30))) * to_unsigned(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> to_unsigned(27))) * to_unsigned(0x94D049BB133111EB)
    return to_signed((word ^ (word >> to_unsigned(31))) >> to_unsigned(1))


@inline
def draw_uniform(seed: int, counter: int) -> float:
    """Return a pseudorandom number in [0, 1) that depends only on `seed` and `counter`."""
    return (hash_splitmix64(seed, counter) >> 10) * 2.0**-53
