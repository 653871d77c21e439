"""Exact sums of deviations from a median, whatever their range of magnitudes.

One quantization step cannot serve both 1 and 1e30. So, as in a superaccumulator, each deviation
belongs to a *band* of exponents, which has its own unit and its own exact sum.
"""

from typing import NamedTuple

import numpy as np

from sapwood.engines.exact.splitter.state import SplitterState
from sapwood.jit.arithmetic import EPSILON, MANTISSA_BITS, find_power_of_two_above, quantize_to_step
from sapwood.jit.decorators import Record, inline
from sapwood.jit.intrinsics import to_signed, to_unsigned
from sapwood.jit.simd import VECTOR_WIDTH, bits_to_float, float_to_bits, store, where

BAND_BITS = 12
BAND_RATIO = 2.0**-BAND_BITS  # of each band's unit to that of the band before it
SUMMED_BANDS = 4  # later bands are negligible beside the first of these
BAND_COUNT = 2**11 // BAND_BITS + SUMMED_BANDS + 1  # covers every exponent of a float64
BITS_OF_ONE = int(np.float64(1).view(np.int64))


class Bands(NamedTuple):
    """The bands of one output at the loaded node."""

    sums: np.ndarray  # by band, each in its own unit
    median: float  # the node's lower median
    top_unit: float  # of band 0; a power of two above every deviation
    quantization_step: float


@inline
def get_bands(state: SplitterState, output: int) -> Bands:
    """Return an output's bands, after `medians.rank_targets`. All outputs share one `sums`."""
    info = state.statistics[state.node.first_target + output]
    step = state.node.quantization_step
    return Bands(state.medians.band_sums, info.median, info.top_band_unit, step)


@inline
def clear_bands(bands: Bands) -> None:
    """Set the sum of every band to zero."""
    for band in range(0, BAND_COUNT, VECTOR_WIDTH):
        store(0.0, bands.sums, band)


@inline
def find_band(bands: Bands, value: float) -> tuple[int, float]:
    """Return the band of the deviation of the target `value`, and that band's unit."""
    top_bits = float_to_bits(bands.top_unit)
    own_bits = float_to_bits(find_power_of_two_above(abs(value - bands.median)))
    exponent_gap = where(value == bands.median, 0, (top_bits - own_bits) >> MANTISSA_BITS)
    band = to_signed(to_unsigned(exponent_gap) // to_unsigned(BAND_BITS))
    return band, bits_to_float(top_bits - ((band * BAND_BITS) << MANTISSA_BITS))


@inline
def quantize_deviation(bands: Bands, value: float, unit: float) -> float:
    """Return the quantized deviation of the target `value`, in a band's `unit`."""
    # Negating the exponent inverts a power of two without a division.
    reciprocal = bits_to_float(BITS_OF_ONE - float_to_bits(unit) + BITS_OF_ONE)
    return quantize_to_step((value - bands.median) * reciprocal, bands.quantization_step)


@inline
def add_deviation(bands: Bands, ranked_row: Record, sign: float) -> None:
    """Add `sign` times a RANKED_ROW's weighted deviation to its band."""
    band, _ = find_band(bands, ranked_row.value)
    bands.sums[to_unsigned(band)] += sign * ranked_row.weighted_deviation


@inline
def sum_later_bands(bands: Bands, band: int) -> float:
    """Return the sum of the bands after `band`, in the unit of `band`, by Horner's rule."""
    sums = bands.sums
    total = sums[to_unsigned(band + 3)] * BAND_RATIO + sums[to_unsigned(band + 2)]
    return (total * BAND_RATIO + sums[to_unsigned(band + 1)]) * BAND_RATIO


@inline
def sum_all_bands(bands: Bands, unit: float) -> float:
    """Return the sum of all bands as a multiple of `unit`."""
    total = 0.0
    band = 0
    scale = bands.top_unit / unit
    while scale > EPSILON**2:
        total += bands.sums[band] * scale
        scale *= BAND_RATIO
        band += 1
    return total
