"""Packing the weights and targets of a small subtree, and of each of its nodes, into words."""

import math

import numpy as np

from sapwood.engines.exact.splitter.state import SplitterState
from sapwood.engines.exact.subtree.ranks import rank_varying_features
from sapwood.engines.exact.subtree.state import BYTE_MASK, TARGET_BITS, SubtreeState
from sapwood.jit.arithmetic import find_power_of_two_above
from sapwood.jit.decorators import inline, routine
from sapwood.jit.intrinsics import count_trailing_zeros, mask_low_bits, to_signed, to_unsigned
from sapwood.jit.simd import VECTOR_WIDTH, maximum, minimum, prefetch, rint

MAX_PREFETCHED_KEYS = 32  # in a row


@inline
def _locate_class(class_index: int) -> tuple[int, int]:
    """Return the word and the shift of a class's byte."""
    return to_unsigned((class_index + 1) >> 2), 8 * ((class_index + 1) & 3)


@inline
def _pack_classes(state: SplitterState, subtree: SubtreeState) -> None:
    first_class = state.node.first_target
    for class_index in range(subtree.node.class_count):
        subtree.class_masks[class_index] = 0
        subtree.class_labels[class_index] = state.statistics[first_class + class_index].label
    for row in range(state.node.row_count):
        row_class = state.rows.statistic_indices[0, row] - first_class
        word, shift = _locate_class(row_class)
        subtree.row_words[word, row] += int(state.rows.contributions[0, row]) << shift
        subtree.class_masks[to_unsigned(row_class)] |= 1 << row
        subtree.values[row] = row_class


@inline
def _prefetch_keys(state: SplitterState) -> None:
    """Start loading the rows' keys together. A feature that is ranked would wait for each line."""
    keys = state.data.keys
    if 0 < keys.shape[1] <= MAX_PREFETCHED_KEYS:
        for sample_index in state.rows.sample_indices[: state.node.row_count]:
            for key_column in range(0, keys.shape[1], VECTOR_WIDTH):
                prefetch(keys, sample_index, key_column)
            prefetch(keys, sample_index, keys.shape[1] - 1)


@routine
def load_subtree(state: SplitterState, subtree: SubtreeState, constant_count: int) -> None:
    """Copy the rows of the splitter's node, which becomes the root of the subtree."""
    node = subtree.node
    row_count = state.node.row_count
    is_classifier = len(state.targets.labels) > 0
    counts_rows = state.params.min_samples_leaf > 0
    node.class_count = state.node.statistic_count - state.node.first_target if is_classifier else 0
    node.word_count = (node.class_count >> 2) + 1 + counts_rows
    node.min_child_weight = math.ceil(minimum(state.node.min_child_weight, BYTE_MASK))
    for row in range(row_count):
        subtree.sample_indices[row] = state.rows.sample_indices[row]
        subtree.row_words[0, row] = state.rows.contributions[0, row]
    for word in range(1, node.word_count):
        for row in range(row_count):
            subtree.row_words[word, row] = counts_rows and word == node.word_count - 1
    if is_classifier:
        _pack_classes(state, subtree)
    else:
        for row in range(row_count):
            subtree.values[row] = state.targets.values[0, subtree.sample_indices[row]]
    if state.params.max_features < len(state.feature_order):  # `search` ranks them on demand
        _prefetch_keys(state)
        ranked_masks = subtree.ranked_masks
        for slot in range(len(ranked_masks)):
            ranked_masks[slot] = 0
    else:
        load_small_node(subtree, mask_low_bits(row_count))
        rank_varying_features(state, subtree, constant_count)


@inline
def _list_present_classes(subtree: SubtreeState) -> None:
    node = subtree.node
    count = 0
    word_total = 0
    for class_index in range(node.class_count):
        word, shift = _locate_class(class_index)
        if class_index == 0 or shift == 0:
            word_total = 0
            for index in range(node.row_count):
                word_total += subtree.words[word, index]
        field = subtree.fields[to_unsigned(count)]
        field.word = word
        field.shift = shift
        field.mask = BYTE_MASK
        field.total = (word_total >> shift) & BYTE_MASK
        count += (subtree.class_masks[class_index] & node.row_mask) != 0
    node.field_count = count
    node.bounded_field_count = count - (count == 2)
    node.rounding_error = 0.0


@inline
def _quantize_targets(subtree: SubtreeState, low: float, high: float) -> None:
    """Add each row's weighted target to word 0, as an integer that fills the bits of their sum."""
    node = subtree.node
    scale = 1.0 / find_power_of_two_above(high - low)
    unit_count = (1 << TARGET_BITS) / find_power_of_two_above(float(node.weight))
    total = 0
    is_exact = True
    for index in range(node.row_count):
        shifted = subtree.values[subtree.rows[index]] - low
        rounded = rint(shifted * scale * unit_count)
        is_exact &= (rounded == shifted * scale * unit_count) & ((rounded > 0) == (shifted > 0))
        weighted = int(rounded) * subtree.words[0, index]
        subtree.words[0, index] += weighted << 8
        total += weighted
    field = subtree.fields[0]
    field.word = 0
    field.shift = 8
    field.mask = (1 << TARGET_BITS) - 1
    field.total = total
    node.field_count = 1
    node.bounded_field_count = 1
    # The root of a gain is a norm of the targets, and each of those is off by half a unit at most.
    node.rounding_error = 0.0 if is_exact else 0.5 * math.sqrt(node.weight)


@inline
def load_small_node(subtree: SubtreeState, row_mask: int) -> bool:
    """List the rows of `row_mask` with their weights. Return whether they share one target."""
    node = subtree.node
    node.row_mask = row_mask
    index = 0
    weight = 0
    low, high = np.inf, -np.inf
    while row_mask:
        row = to_unsigned(count_trailing_zeros(row_mask))
        subtree.row_bits[to_unsigned(index)] = row_mask & -row_mask
        row_mask &= row_mask - 1
        subtree.rows[to_unsigned(index)] = row
        subtree.words[0, to_unsigned(index)] = subtree.row_words[0, row]
        weight += to_signed(subtree.row_words[0, row])
        low = minimum(low, subtree.values[row])
        high = maximum(high, subtree.values[row])
        index += 1
    node.row_count = index
    node.weight = weight & BYTE_MASK
    node.low = low
    node.high = high
    return low == high


@inline
def pack_targets(subtree: SubtreeState) -> None:
    """Complete `words` and `fields` for the node that `load_small_node` has listed."""
    node = subtree.node
    for word in range(1, node.word_count):
        for index in range(node.row_count):
            subtree.words[word, index] = subtree.row_words[word, subtree.rows[index]]
    if node.class_count:
        _list_present_classes(subtree)
    else:
        _quantize_targets(subtree, node.low, node.high)
