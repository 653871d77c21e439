"""The pass over the rows before a tree: quantized gradient pairs, and the root's rows and sums.

The quantization steps follow from sums over all rows, so the pass uses those of the output's
previous tree. It is repeated in the few iterations in which they change.
"""

import numpy as np

from sapwood.criteria.losses import (
    CUSTOM,
    SOFTMAX,
    Loss,
    compute_exponential,
    compute_gradient_pair,
    has_exponential,
)
from sapwood.engines.histogram.bitsets import WORD_ROWS
from sapwood.engines.histogram.partition import assign_block_to_root
from sapwood.engines.histogram.shard_arrays import (
    COPY_COUNTS,
    NEGATIVE_GRADIENT,
    PACKED_HESSIAN,
    SQUARED_GRADIENT,
    TRAINING_SET,
    UNIT_WEIGHTS,
    ShardArrays,
)
from sapwood.jit.arithmetic import (
    find_power_of_two_above,
    round_to_int52,
    to_integer,
)
from sapwood.jit.decorators import Record, inline, routine
from sapwood.jit.intrinsics import to_unsigned
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    absolute,
    bits_to_float,
    broadcast,
    float_to_bits,
    interleave,
    load,
    maximum,
    prefetch,
    prefix_sum,
    store,
    sum_lanes,
    where,
)

SUM_BITS = 61  # quantized sums stay under 2**61, which leaves a margin for rounding
# In squared gradient steps. A sum of squares is at most the squared sum of absolute values.
SQUARED_GRADIENT_STEP = 2.0**SUM_BITS
# Sums are often almost a power of two. This factor keeps rounding from deciding their step.
SUM_MARGIN = 1.0471
# Rows go through three short loops a tile at a time. One long loop would wait on its own results.
TILE_ROWS = 2 * WORD_ROWS


@inline
def _get_word_mask(masks: np.ndarray, row: int) -> int:
    return masks[to_unsigned(row) // to_unsigned(WORD_ROWS)]


@inline
def _write_exponentials(
    loss: Loss, shard: ShardArrays, output_index: int, rows: range, pairs: np.ndarray
) -> None:
    for row in rows:
        raw_prediction = load(shard.raw_predictions, output_index, row)
        if loss.kind == SOFTMAX:
            raw_prediction -= load(shard.log_sum_exp, row)
        store(float_to_bits(compute_exponential(loss, raw_prediction)), pairs, 2 * row)


@inline
def _store_floats(negative_gradient: Vector, hessian: Vector, pairs: np.ndarray, row: int) -> None:
    store(float_to_bits(negative_gradient), pairs, 2 * row)
    store(float_to_bits(hessian), pairs, 2 * row + VECTOR_WIDTH)


@inline
def _write_float_pairs(
    loss: Loss, shard: ShardArrays, output_index: int, channel: int, rows: range, pairs: np.ndarray
) -> tuple[float, float]:
    """Replace the exponentials in `pairs` by a vector of gradients and one of hessians, in turn.

    Returns the sums of the absolute gradients and of the hessians.
    """
    abs_gradient_sum = broadcast(0.0)
    hessian_sum = broadcast(0.0)
    y = shard.y
    sample_weights = shard.sample_weights[TRAINING_SET]
    weight_kind = shard.weight_kind
    for row in rows:
        if loss.kind == CUSTOM:
            negative_gradient = load(shard.custom_gradient_pairs, 0, row)
            hessian = load(shard.custom_gradient_pairs, 1, row)
        else:
            raw_prediction = load(shard.raw_predictions, output_index, row)
            exponential = bits_to_float(load(pairs, 2 * row))
            negative_gradient, hessian = compute_gradient_pair(
                loss, load(y, row), raw_prediction, exponential, output_index + channel
            )
        _store_floats(negative_gradient, hessian, pairs, row)
        if weight_kind != UNIT_WEIGHTS or _get_word_mask(shard.training_masks, row) != -1:
            negative_gradient = negative_gradient * load(sample_weights, row)
            hessian = hessian * load(sample_weights, row)
            if weight_kind != COPY_COUNTS:  # those multiply the quantized pairs, which is exact
                _store_floats(negative_gradient, hessian, pairs, row)
        abs_gradient_sum += absolute(negative_gradient)
        hessian_sum += hessian
    return sum_lanes(abs_gradient_sum), sum_lanes(hessian_sum)


@inline
def _quantize_pairs(
    shard: ShardArrays, tree_state: Record, rows: range, pairs: np.ndarray, sums: np.ndarray
) -> None:
    """Turn the floats in `pairs` into gradient pairs, and add those in bag to `sums`."""
    in_bag_masks = shard.partition.in_bag_masks
    y = shard.y
    raw_predictions = shard.raw_predictions[tree_state.output_index]
    log_sum_exp = shard.log_sum_exp if len(shard.log_sum_exp) else y
    gradient_scale = 1.0 / tree_state.gradient_step
    hessian_scale = 1.0 / tree_state.hessian_step
    count_bits = tree_state.count_bits
    needs_squared_gradients = tree_state.needs_squared_gradients
    has_copy_counts = shard.weight_kind == COPY_COUNTS
    lane_bits = broadcast(1) << (prefix_sum(broadcast(1)) - 1)
    negative_gradient_sum = broadcast(0)
    packed_hessian_sum = broadcast(0)
    square_sum = broadcast(0)
    for row in rows:
        # This loop reads only the L1 cache, so it has time to fetch the next tile.
        next_row = row + TILE_ROWS
        prefetch(y, next_row)
        prefetch(raw_predictions, next_row)
        prefetch(log_sum_exp, next_row)
        prefetch(pairs, 2 * next_row)
        prefetch(pairs, 2 * next_row + VECTOR_WIDTH)

        scaled = bits_to_float(load(pairs, 2 * row)) * gradient_scale
        negative_gradient = to_integer(scaled)
        hessian = bits_to_float(load(pairs, 2 * row + VECTOR_WIDTH))
        packed_hessian = (round_to_int52(maximum(hessian * hessian_scale, 1.0)) << count_bits) | 1
        square = broadcast(0)
        if needs_squared_gradients:
            square = to_integer(scaled * scaled * (1.0 / SQUARED_GRADIENT_STEP))
        if has_copy_counts:
            copy_counts = round_to_int52(load(shard.sample_weights, TRAINING_SET, row))
            negative_gradient *= copy_counts
            packed_hessian *= copy_counts
            square *= copy_counts
        low_pairs, high_pairs = interleave(negative_gradient, packed_hessian)
        store(low_pairs, pairs, 2 * row)
        store(high_pairs, pairs, 2 * row + VECTOR_WIDTH)

        in_bag_mask = _get_word_mask(in_bag_masks, row)
        if in_bag_mask != -1:
            is_in_bag = (lane_bits & (in_bag_mask >> (row & 63))) != 0
            negative_gradient = where(is_in_bag, negative_gradient, 0)
            packed_hessian = where(is_in_bag, packed_hessian, 0)
            square = where(is_in_bag, square, 0)
        negative_gradient_sum += negative_gradient
        packed_hessian_sum += packed_hessian
        square_sum += square
    sums[NEGATIVE_GRADIENT] += sum_lanes(negative_gradient_sum)
    sums[PACKED_HESSIAN] += sum_lanes(packed_hessian_sum)
    sums[SQUARED_GRADIENT] += sum_lanes(square_sum)


@routine
def init_root_block(loss: Loss, shard: ShardArrays, tree_state: Record, block_index: int) -> None:
    """Assign a block's rows to the root; write their gradient pairs and the block's sums."""
    assign_block_to_root(shard, tree_state.seed, shard.subsample, block_index)
    output_index = tree_state.output_index
    start, stop = shard.block_offsets[block_index], shard.block_offsets[block_index + 1]
    abs_gradient_sum = 0.0
    hessian_sum = 0.0
    for channel in range(len(shard.gradient_pairs)):
        pairs = shard.gradient_pairs[channel]
        sums = shard.root_sums[block_index, channel]
        sums[NEGATIVE_GRADIENT] = sums[PACKED_HESSIAN] = sums[SQUARED_GRADIENT] = 0
        hessian_sum = 0.0  # the same in every channel
        for tile_start in range(start, stop, TILE_ROWS):
            rows = range(tile_start, min(tile_start + TILE_ROWS, stop), VECTOR_WIDTH)
            if has_exponential(loss):
                _write_exponentials(loss, shard, output_index, rows, pairs)
            tile_sums = _write_float_pairs(loss, shard, output_index, channel, rows, pairs)
            abs_gradient_sum += tile_sums[0]
            hessian_sum += tile_sums[1]
            _quantize_pairs(shard, tree_state, rows, pairs, sums)
    shard.magnitude_sums[block_index, 0] = abs_gradient_sum
    shard.magnitude_sums[block_index, 1] = hessian_sum


@inline
def update_quantization_steps(
    steps: np.ndarray, magnitude_sums: np.ndarray, count_bits: int
) -> bool:
    """Set the finest `steps` at which no sum can overflow, and return whether they changed."""
    abs_gradient_sum = 0.0
    hessian_sum = 0.0
    for block_index in range(len(magnitude_sums)):
        abs_gradient_sum += magnitude_sums[block_index, 0]
        hessian_sum += magnitude_sums[block_index, 1]
    gradient_bound = find_power_of_two_above(abs_gradient_sum * SUM_MARGIN + 1e-200)
    hessian_bound = find_power_of_two_above(hessian_sum * SUM_MARGIN + 1e-200)
    gradient_step = gradient_bound / (1 << SUM_BITS)
    hessian_step = hessian_bound / (1 << (SUM_BITS - count_bits))
    has_changed = steps[0] != gradient_step or steps[1] != hessian_step
    steps[0], steps[1] = gradient_step, hessian_step
    return bool(has_changed)
