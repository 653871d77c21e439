"""Completing and searching one feature in the histograms of a split's children.

Only the smaller child's histogram is built from rows. The larger child's follows by histogram
subtraction, in place in its parent's.
"""

import numpy as np

from sapwood.engines.histogram.bounds import bound_gain, has_gain_bound
from sapwood.engines.histogram.config import GainCriterion
from sapwood.engines.histogram.layout import pad_bin_count
from sapwood.engines.histogram.shard_arrays import NEGATIVE_GRADIENT, PACKED_HESSIAN
from sapwood.engines.histogram.splitter import find_best_gain
from sapwood.engines.histogram.state import (
    NO_GAIN,
    SEARCH_PENDING,
    GrowerState,
    SplitterWorkspace,
    get_feature_bins,
)
from sapwood.jit.decorators import Record, inline, routine
from sapwood.jit.simd import VECTOR_WIDTH, broadcast, interleave, load, load_pair, store, where

WORD_INDICES = np.arange(VECTOR_WIDTH)


@inline
def _complete_histograms(
    grower: GrowerState, feature: Record, built_node: int, sibling: int, channel: int
) -> None:
    """Add the rows that shards left out to a feature's most frequent bin in `built_node`.

    Also subtract its bins from the parent's, which `sibling` now has; the root is its own sibling.
    """
    size = 2 * pad_bin_count(feature.n_bins)
    bins = get_feature_bins(grower, built_node, feature, channel)
    sibling_bins = get_feature_bins(grower, sibling, feature, channel)
    has_sibling = sibling != built_node
    omitted_sums = load_pair(grower.node_sums, built_node, channel, 0) - load_pair(bins, size - 2)
    first_restored = 2 * feature.most_frequent_bin if omitted_sums[PACKED_HESSIAN] else size
    restored_start = first_restored & -VECTOR_WIDTH
    for offset in range(0, restored_start if has_sibling else 0, VECTOR_WIDTH):
        store(load(sibling_bins, offset) - load(bins, offset), sibling_bins, offset)

    full_addend, _ = interleave(
        broadcast(omitted_sums[NEGATIVE_GRADIENT]), broadcast(omitted_sums[PACKED_HESSIAN])
    )
    addend = where(load(WORD_INDICES, 0) >= first_restored - restored_start, full_addend, 0)
    for offset in range(restored_start, size, VECTOR_WIDTH):
        restored = load(bins, offset) + addend
        store(load(sibling_bins, offset) - restored, sibling_bins, offset)
        store(restored, bins, offset)  # last, so that it is what remains at the root
        addend = full_addend


@routine
def search_feature(
    criterion: GainCriterion,
    grower: GrowerState,
    workspace: SplitterWorkspace,
    task: Record,
    feature_index: int,
) -> None:
    """Find or bound a splittable feature's best gains, once its histogram for `task` is built.

    All steps run while the feature's bins are in the L1 cache.
    """
    has_sibling = task.histogram_node != 0
    sibling = task.left_child + task.is_left_smaller
    feature = grower.features[feature_index]
    for channel in range(grower.node_sums.shape[1]):
        _complete_histograms(grower, feature, task.histogram_node, sibling, channel)
    for is_sibling in range(2 if has_sibling else 1):
        node_index = sibling if is_sibling else task.histogram_node
        histogram_index = grower.nodes[node_index].histogram_index
        if grower.best_gains[histogram_index, feature_index] != SEARCH_PENDING:
            continue
        if has_gain_bound(grower, feature):
            gain = bound_gain(grower, node_index, feature)
        else:
            gain = find_best_gain(criterion, grower, workspace, node_index, feature_index)
        grower.best_gains[histogram_index, feature_index] = gain
        if gain == NO_GAIN and feature.is_categorical:  # a child may sort them in a valid order
            gain = bound_gain(grower, node_index, feature)
        grower.is_splittable[histogram_index, feature_index] = gain > NO_GAIN
