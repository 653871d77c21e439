"""The arrays that one process holds for its rows, and the records that direct work on them.

A gradient pair is a row's negative gradient and hessian, quantized to two 64-bit fixed-point words.
The low bits of the hessian word hold a row count of 1, so one vector addition updates all three
sums of a histogram bin. Integer sums are exact, so histograms do not depend on how the rows are
distributed over threads or machines.

A histogram has one channel of gradient pairs, or in a single classification tree one for each
class. There the "negative gradient" is the class indicator and the "hessian" is the sample weight.
"""

from typing import NamedTuple

import numpy as np

from sapwood.engines.histogram.bitsets import DataPartition
from sapwood.engines.histogram.storage import BinStorage

TRAINING_SET, VALIDATION_SET = range(2)
# What the training weights are: any numbers, all 0 or 1, or the number of equal rows merged in one.
REAL_WEIGHTS, UNIT_WEIGHTS, COPY_COUNTS = range(3)
# The words of a gradient pair. Only a root's sums have the third.
NEGATIVE_GRADIENT, PACKED_HESSIAN, SQUARED_GRADIENT = range(3)

TREE_STATE = np.dtype(
    [
        ("output_index", np.int64),  # the raw prediction that the tree adds to
        ("seed", np.int64),  # of row and feature subsampling
        ("count_bits", np.int64),  # the width of the row count in a packed hessian
        ("needs_squared_gradients", np.int64),  # for the categorical penalty
        ("gradient_step", np.float64),  # the quantization steps
        ("hessian_step", np.float64),
    ]
)
# Partition a node's rows, then build the histogram of one child. The root's task has no partition.
SPLIT_TASK = np.dtype(
    [
        ("node_index", np.int64),
        ("left_child", np.int64),  # the right child follows it; 0 in the root's task
        ("is_left_smaller", np.int64),
        ("feature_index", np.int64),
        ("bin_threshold", np.int64),  # the last bin of the left child; -1 for categories
        ("bitset_offset", np.int64),  # bit b of that bitset is set if bin b goes right
        ("histogram_node", np.int64),  # the node to build the histogram of, or -1 for none
        ("histogram_index", np.int64),
    ]
)


class ShardArrays(NamedTuple):
    """One shard's rows, padded to whole words with zero weights and divided into blocks.

    Each block has its own data partition, so one thread can process it without locks.
    """

    bins: BinStorage
    row_count: int  # without the padding
    y: np.ndarray
    sample_weights: np.ndarray  # [TRAINING_SET or VALIDATION_SET, row]
    weight_kind: int
    training_masks: np.ndarray  # by word of rows: those with weight in the training set
    global_row_indices: np.ndarray  # in the whole table; empty without subsampling
    subsample: float
    raw_predictions: np.ndarray  # [output, row]
    log_sum_exp: np.ndarray  # by row: softmax's normalizer at the start of this iteration
    custom_gradient_pairs: np.ndarray  # [negative gradient or hessian, row] of a CUSTOM loss
    quantization_steps: np.ndarray  # [output, gradient or hessian] of its latest tree
    # The rest belongs to the tree being grown.
    block_offsets: np.ndarray
    gradient_pairs: np.ndarray  # [channel, 2 × row]
    partition: DataPartition
    scatter_buffer: np.ndarray  # by row: one CSC feature's encoded bins while in use, else zeros
    cells: np.ndarray  # [block, channel, 2 × cell]
    magnitude_sums: np.ndarray  # [block, 2]: float sums of absolute gradients and of hessians
    root_sums: np.ndarray  # [block, channel, word]
