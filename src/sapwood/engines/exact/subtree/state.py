"""The buffers of a small subtree.

A *row* is one of the subtree's rows, and an *index* counts the rows of the current node. A row's
weight and targets are bit fields of 32-bit *words*, so one addition sums several of them. The
weight is the low byte of word 0. Each class has one of the following bytes, or else a numerical
target has the rest of word 0.
"""

from typing import NamedTuple

import numpy as np

from sapwood.jit.decorators import Record
from sapwood.jit.simd import VECTOR_WIDTH

MAX_ROWS = 32
BYTE_MASK = 255  # also the limit on the subtree's weight
TARGET_BITS = 23
MAX_WORDS = MAX_ROWS // 4 + 2  # for the weight, a class in each row, and the row count
GROUP_SIZE = MAX_ROWS * VECTOR_WIDTH  # the ranks of eight features

# The outcomes of a node's search.
SPLIT, NO_SPLIT, UNDECIDED = range(3)

SUBTREE_STATE = np.dtype(
    [
        ("class_count", np.int64),  # in the subtree; 0 in regression
        ("word_count", np.int64),  # the last one counts rows if `min_samples_leaf` needs that
        ("slot_count", np.int64),  # of the features that vary in the subtree, if none are sampled
        ("min_child_weight", np.int64),
        ("row_count", np.int64),  # this and the rest describe the current node
        ("row_mask", np.int64),
        ("weight", np.int64),
        ("low", np.float64),  # the range of `values`
        ("high", np.float64),
        ("field_count", np.int64),
        ("bounded_field_count", np.int64),  # one of two classes implies the other
        ("rounding_error", np.float64),  # of the square root of a gain; 0 if the sums are exact
        ("min_key", np.int64),  # of a split that can still win; see `lanes.compute_bound_keys`
        ("missing_goes_left", np.bool_),  # in the lanes being searched
        ("has_valid_split", np.bool_),
        ("has_missing", np.bool_),  # in some feature that has been searched
    ],
    align=True,
)
FIELD_INFO = np.dtype(
    [
        ("word", np.uint64),
        ("shift", np.int64),
        ("mask", np.int64),
        ("total", np.float64),
        ("bound_scale", np.float64),
    ]
)
SMALL_SPLIT = np.dtype(
    [
        ("gain", np.float64),  # the highest so far; the other fields' split ties with it
        ("feature", np.int64),
        ("slot", np.int64),
        ("tie_rank", np.int64),
        ("threshold_order", np.int64),  # orders the tied splits of one feature
        ("index", np.int64),  # of a row that has the threshold's value
        ("left_mask", np.int64),
        ("left_weight", np.int64),
        ("is_ambiguous", np.bool_),
    ],
    align=True,
)


class SubtreeState(NamedTuple):
    """One thread's copy of a small subtree's rows, and the buffers that search its nodes."""

    is_enabled: bool
    node: Record  # SUBTREE_STATE
    split: Record  # SMALL_SPLIT
    sample_indices: np.ndarray  # by row
    values: np.ndarray  # by row: its target, or its class
    row_words: np.ndarray  # [word, row]
    class_masks: np.ndarray  # by class: its rows
    class_labels: np.ndarray
    ranks: np.ndarray  # [slot // 8, row, slot % 8], flattened; 0 is missing
    slot_features: np.ndarray  # these two are by slot, which is a column of `ranks`
    ranked_masks: np.ndarray  # the rows that a sampled feature has ranks for
    rows: np.ndarray  # by index
    row_bits: np.ndarray  # by index: its row as a bitmask
    words: np.ndarray  # [word, index]
    fields: np.ndarray  # of FIELD_INFO: the classes that are present at the node, or the target
    lane_slots: np.ndarray  # these two are by lane: a feature's slot, and its row 0 in `ranks`
    lane_offsets: np.ndarray
    lane_ranks: np.ndarray  # these three have a vector for each index
    numerators: np.ndarray
    bound_keys: np.ndarray
    right_sums: np.ndarray  # [word, a vector for each index]


def allocate_subtree_state(feature_count: int) -> SubtreeState:
    """Allocate the buffers. The slot after the last feature's stays constant, for unused lanes."""
    slot_count = feature_count + 1
    return SubtreeState(
        is_enabled=feature_count > 0,
        node=np.zeros(1, SUBTREE_STATE)[0],
        split=np.zeros(1, SMALL_SPLIT)[0],
        sample_indices=np.empty(MAX_ROWS, np.uint32),
        values=np.empty(MAX_ROWS),
        row_words=np.empty((MAX_WORDS, MAX_ROWS), np.int32),
        class_masks=np.empty(MAX_ROWS, np.int64),
        class_labels=np.empty(MAX_ROWS, np.int64),
        ranks=np.zeros((slot_count // VECTOR_WIDTH + 1) * GROUP_SIZE, np.int32),
        slot_features=np.arange(slot_count, dtype=np.uint32),
        ranked_masks=np.empty(slot_count, np.uint32),
        rows=np.empty(MAX_ROWS, np.uint32),
        row_bits=np.empty(MAX_ROWS, np.int32),
        words=np.empty((MAX_WORDS, MAX_ROWS), np.int32),
        fields=np.empty(MAX_ROWS, FIELD_INFO),
        lane_slots=np.empty(VECTOR_WIDTH, np.uint32),
        lane_offsets=np.empty(VECTOR_WIDTH, np.uint32),
        lane_ranks=np.zeros(GROUP_SIZE, np.int32),
        numerators=np.empty(GROUP_SIZE, np.float32),
        bound_keys=np.empty(GROUP_SIZE, np.int32),
        right_sums=np.empty((MAX_WORDS, GROUP_SIZE), np.int32),
    )


NO_SUBTREE = allocate_subtree_state(0)  # a placeholder of the same type
