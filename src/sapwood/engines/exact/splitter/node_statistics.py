"""Loading a node: each row's contributions to the statistics, and the node's totals.

Contributions are quantized to a step as fine as the last bit of the node's totals. That loses no
more than adding them would, and makes every sum exact, whatever the order of the rows. All outputs
share one unit, so that their gains add up, but each has a step that suits its own range.
Each contribution is padded with zeros to a full vector.
"""

import numpy as np

from sapwood.engines.exact.splitter.state import (
    NO_FEATURE,
    NODE_TOTAL,
    ROW_COUNT,
    SCRATCH,
    WEIGHT,
    SplitterState,
)
from sapwood.jit.arithmetic import (
    EPSILON,
    find_power_of_two_above,
    invert_power_of_two,
    quantize_to_step,
)
from sapwood.jit.compress import copy_padded
from sapwood.jit.decorators import inline, routine
from sapwood.jit.gather import gather
from sapwood.jit.intrinsics import count_trailing_zeros
from sapwood.jit.simd import (
    BYTE_VECTOR_WIDTH,
    VECTOR_WIDTH,
    broadcast,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    store,
    sum_lanes,
    to_bitmask,
    where,
)

MIN_STEP_RATIO = 2.0**-900  # keeps the reciprocal of an output's quantization step finite
ONES_THEN_ZEROS = np.repeat([1.0, 0.0], VECTOR_WIDTH)


@inline
def _store_ones(values: np.ndarray, row_count: int) -> None:
    tail = row_count & -VECTOR_WIDTH
    for row in range(0, tail, VECTOR_WIDTH):
        store(1.0, values, row)
    store(load(ONES_THEN_ZEROS, VECTOR_WIDTH - (row_count - tail)), values, tail)


@inline
def _load_weights(state: SplitterState, weights: np.ndarray) -> float:
    """Make the scaled weights the first contribution, and return their sum."""
    node = state.node
    contributions = state.rows.contributions
    row_count = node.row_count
    node.weight_unit = 1.0
    if state.params.has_unit_weights:
        _store_ones(contributions[0], row_count)
        return float(row_count)
    row_weights = state.rows.weights
    copy_padded(weights, node.start, node.start + row_count, row_weights, 0.0)
    has_integer_weights = state.params.has_integer_weights
    if not has_integer_weights:
        max_weights = broadcast(0.0)
        for row in range(0, row_count, VECTOR_WIDTH):
            max_weights = maximum(max_weights, load(row_weights, row))
        node.weight_unit = find_power_of_two_above(reduce_max(max_weights) * row_count)
    scale = 1.0 / node.weight_unit
    total = broadcast(0.0)
    for row in range(0, row_count, VECTOR_WIDTH):
        weight = load(row_weights, row)
        if not has_integer_weights:
            quantized = maximum(quantize_to_step(weight * scale, EPSILON), EPSILON)
            weight = where(weight > 0.0, quantized, 0.0)
        store(weight, contributions, 0, row)
        total += weight
    return sum_lanes(total)


@inline
def _assign_class_statistics(state: SplitterState) -> None:
    """Give a statistic only to the classes that are present, so that deep nodes have few.

    This leaves each row's labels in `statistic_indices`, for the caller to map in place.
    """
    node = state.node
    labels = state.targets.labels
    sample_indices = state.rows.sample_indices
    statistic_indices = state.rows.statistic_indices
    label_flags = state.label_flags
    for output in range(len(labels)):
        for row in range(node.row_count):
            label = labels[output, sample_indices[row]]
            statistic_indices[output, row] = label
            label_flags[label] = 1
    statistic = node.first_target
    label_output = 0
    for block in range(0, len(state.statistic_of_label), BYTE_VECTOR_WIDTH):
        label_mask = to_bitmask(load(label_flags, block) != 0)
        store(0, label_flags, block)
        while label_mask:
            present_label = block + count_trailing_zeros(label_mask)
            label_mask &= label_mask - 1
            while present_label >= state.targets.class_starts[label_output + 1]:
                label_output += 1
            state.statistics[statistic].contribution = label_output
            state.statistics[statistic].label = present_label
            state.statistic_of_label[present_label] = statistic
            statistic += 1
            if label_output == 0:
                node.first_output_stop = statistic
    node.statistic_count = statistic


@inline
def _load_binary_labels(state: SplitterState) -> bool:
    """Load a binary target in one branch-free pass. Return whether the node is pure."""
    node = state.node
    sums = state.sums
    labels = state.targets.labels[0]
    sample_indices = state.rows.sample_indices
    statistic_indices = state.rows.statistic_indices
    contributions = state.rows.contributions
    first_class = node.first_target
    positive_weights = broadcast(0.0)
    for row in range(0, node.row_count, VECTOR_WIDTH):
        row_labels = gather(labels, sample_indices, row)
        store(row_labels + first_class, statistic_indices, 0, row)
        positive_weights += where(row_labels != 0, load(contributions, 0, row), 0.0)
    positive_weight = sum_lanes(positive_weights)
    node_weight = sums[WEIGHT, NODE_TOTAL]
    is_pure = (positive_weight == 0) | (positive_weight == node_weight)
    # The only class of a pure node takes the first statistic, whichever its label.
    sums[first_class, NODE_TOTAL] = where(is_pure, node_weight, node_weight - positive_weight)
    sums[first_class + 1, NODE_TOTAL] = positive_weight
    state.statistics[first_class].label = is_pure & (positive_weight > 0)
    state.statistics[first_class + 1].label = 1
    node.statistic_count = first_class + minimum(node.row_count, 2 - is_pure)
    node.first_output_stop = node.statistic_count
    node.is_binary = not is_pure
    return is_pure


@inline
def _load_labels(state: SplitterState) -> bool:
    """Make each row contribute its weight to its class in each output. Return whether pure."""
    node = state.node
    sums = state.sums
    statistic_of_label = state.statistic_of_label
    statistic_indices = state.rows.statistic_indices
    contributions = state.rows.contributions
    output_count = len(state.targets.labels)
    node.contribution_count = output_count
    node.value_unit = 1.0
    if len(statistic_of_label) == 2 and output_count == 1:
        return _load_binary_labels(state)
    _assign_class_statistics(state)
    for statistic in range(node.first_target, node.statistic_count):
        store(0.0, sums, statistic, SCRATCH)
    for output in range(output_count):
        store(0.0, contributions, output, node.row_count)  # pads the last vector
        for row in range(node.row_count):
            own_statistic = statistic_of_label[statistic_indices[output, row]]
            weight = contributions[0, row]
            statistic_indices[output, row] = own_statistic
            contributions[output, row] = weight
            # Eight partial sums break the dependency chain between rows of a frequent class.
            sums[own_statistic, SCRATCH + (row & (VECTOR_WIDTH - 1))] += weight
    for statistic in range(node.first_target, node.statistic_count):
        sums[statistic, NODE_TOTAL] = sum_lanes(load(sums, statistic, SCRATCH))
    class_count = node.statistic_count - node.first_target
    node.is_binary = class_count == 2 and output_count == 1
    return class_count == output_count


@inline
def _gather_targets(state: SplitterState) -> bool:
    """Copy the targets to the contributions, and set their ranges. Return whether pure."""
    node = state.node
    values = state.targets.values
    sample_indices = state.rows.sample_indices
    contributions = state.rows.contributions
    row_count = node.row_count
    max_range = 0.0
    is_pure = True
    for output in range(len(values)):
        lows, highs = broadcast(np.inf), broadcast(-np.inf)
        for row in range(0, row_count, VECTOR_WIDTH):
            row_values = gather(values[output], sample_indices, row)
            store(row_values, contributions, 1 + output, row)
            lows = minimum(lows, row_values)
            highs = maximum(highs, row_values)
        low, high = reduce_min(lows) + 0.0, reduce_max(highs)  # the sum maps -0.0 to 0.0
        info = state.statistics[node.first_target + output]
        info.contribution = 1 + output
        # Poisson deviance is not shift invariant.
        info.offset = 0.0 if state.params.is_poisson and low < high else low
        info.low = low - info.offset
        info.high = high - info.offset
        max_range = maximum(max_range, info.high)
        is_pure = is_pure and low == high
    node.value_unit = find_power_of_two_above(max_range)
    return is_pure


@inline
def _load_values(state: SplitterState) -> bool:
    """Load regression targets. Return whether the node is pure.

    They are shifted and scaled into [0, 1), so that no offset or unit costs precision.
    """
    node = state.node
    statistic_indices = state.rows.statistic_indices
    contributions = state.rows.contributions
    row_count = node.row_count
    output_count = len(state.targets.values)
    node.contribution_count = 1 + output_count
    node.statistic_count = node.first_target + output_count
    node.first_output_stop = 0
    node.is_binary = False
    is_pure = _gather_targets(state)
    has_integer_weights = state.params.has_integer_weights
    is_poisson = state.params.is_poisson
    scale = invert_power_of_two(node.value_unit)
    for output in range(output_count):
        statistic = node.first_target + output
        info = state.statistics[statistic]
        offset = info.offset
        step_ratio = maximum(find_power_of_two_above(info.high) * scale, MIN_STEP_RATIO)
        step = node.quantization_step * step_ratio
        total = broadcast(0.0)
        for row in range(0, row_count, VECTOR_WIDTH):
            weight = load(contributions, 0, row)
            shifted = load(contributions, 1 + output, row) - offset
            weighted = quantize_to_step(shifted * scale, step) * weight
            if not has_integer_weights:
                weighted = quantize_to_step(weighted, step)
            if is_poisson:  # a child's sum may not be 0, so no positive target may round to 0
                weighted = maximum(weighted, where((shifted > 0.0) & (weight > 0.0), step, 0.0))
            store(weighted, contributions, 1 + output, row)
            store(WEIGHT, statistic_indices, 0, row)
            store(statistic, statistic_indices, 1 + output, row)
            total += weighted
        state.sums[statistic, NODE_TOTAL] = sum_lanes(total)
        info.low = quantize_to_step(info.low * scale, step)
        info.high = quantize_to_step(info.high * scale, step)
    return is_pure


@inline
def load_sample_indices(state: SplitterState, indices: np.ndarray, start: int, stop: int) -> None:
    """Set the node's span, and copy its samples to `rows.sample_indices`."""
    state.node.start = start
    state.node.row_count = stop - start
    # The padding repeats a sample, so that it changes no minimum or maximum.
    padding = indices[start] if stop > start else 0
    copy_padded(indices, start, stop, state.rows.sample_indices, padding)


@routine
def load_node(
    state: SplitterState, indices: np.ndarray, weights: np.ndarray, start: int, stop: int
) -> bool:
    """Make the samples `indices[start:stop]` the node to search. Return whether it is pure."""
    node = state.node
    params = state.params
    rows = state.rows
    row_count = stop - start
    sample_indices = rows.sample_indices
    load_sample_indices(state, indices, start, stop)
    if state.data.is_sparse:
        for row in range(row_count):
            rows.row_of_sample[sample_indices[row]] = row

    node_weight = _load_weights(state, weights)
    state.sums[WEIGHT, NODE_TOTAL] = node_weight
    node.quantization_step = find_power_of_two_above(node_weight) * EPSILON
    node.first_target = 1 + (ROW_COUNT if params.min_samples_leaf > 0 else WEIGHT)
    node.gathered_feature = NO_FEATURE
    node.is_ranked = False
    node.min_child_weight = maximum(params.min_weight_leaf / node.weight_unit, EPSILON)
    is_pure = _load_labels(state) if len(state.targets.labels) else _load_values(state)
    node.independent_stop = node.statistic_count - node.is_binary
    if params.min_samples_leaf:
        _store_ones(rows.contributions[node.contribution_count], row_count)
        for row in range(0, row_count, VECTOR_WIDTH):
            store(ROW_COUNT, rows.statistic_indices, node.contribution_count, row)
        state.statistics[ROW_COUNT].contribution = node.contribution_count
        state.sums[ROW_COUNT, NODE_TOTAL] = row_count
        node.contribution_count += 1
    return is_pure
