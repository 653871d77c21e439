"""Histogram subtraction: a large node's class counts, kept so that only its smaller child is read.

Each entry of a stack holds the counts of a span of the sample index buffer, beyond the span of the
entry below it. Splits only move rows within a node, so a span's counts stay valid while the nodes
inside it are grown. The counts are integers, so subtraction is exact.
"""

from sapwood.data.bins import PREFETCH_DISTANCE
from sapwood.engines.exact.partition import SampleIndexBuffer
from sapwood.engines.exact.splitter.attribute_lists import has_list
from sapwood.engines.exact.splitter.class_counts import add_to_counts
from sapwood.engines.exact.splitter.state import SplitterState
from sapwood.jit.decorators import inline, routine, specialize_count
from sapwood.jit.intrinsics import to_signed
from sapwood.jit.simd import VECTOR_WIDTH, load, minimum, prefetch, store

START, STOP = range(2)  # of a span
CHUNK_ROWS = 4096  # whose bins stay in the cache while all features are counted


@inline
def _set_active_features(state: SplitterState, constant_count: int) -> None:
    histograms = state.class_histograms
    count = 0
    for feature in state.feature_order[constant_count:]:
        histograms.active_features[count] = feature
        histograms.active_starts[count] = histograms.feature_starts[feature]
        count += not has_list(state, feature)
    state.node.active_feature_count = count


@inline
def _update_lanes(
    lane_count: int,
    state: SplitterState,
    rows: SampleIndexBuffer,
    entry: int,
    first: int,
    sign: int,
) -> None:
    """Update the counts of `lane_count` active features, from the one at `first` on."""
    histograms = state.class_histograms
    counts = histograms.counts[entry]
    bins = state.data.bins
    labels = state.targets.labels[0]
    sample_indices, weights = rows
    features = load(histograms.active_features, first)
    starts = load(histograms.active_starts, first)
    for row in range(len(sample_indices)):
        if row + PREFETCH_DISTANCE < len(sample_indices):
            prefetch(bins, sample_indices[row + PREFETCH_DISTANCE], features[lane_count - 1])
            prefetch(labels, sample_indices[row + PREFETCH_DISTANCE])
        sample_index = sample_indices[row]
        increment = sign * to_signed(weights[row]) if len(weights) else sign
        class_counts = counts[labels[sample_index]]
        add_to_counts(lane_count, class_counts, starts, bins[sample_index], features, increment)


_update_by_lane_count = specialize_count(_update_lanes, VECTOR_WIDTH)


@routine
def _update_counts(
    state: SplitterState, buffer: SampleIndexBuffer, entry: int, start: int, stop: int, sign: int
) -> None:
    """Add a span's rows to a stack entry if `sign` is 1, or subtract them if it is -1."""
    feature_count = state.node.active_feature_count
    for chunk_start in range(start, stop, CHUNK_ROWS):
        chunk_stop = minimum(chunk_start + CHUNK_ROWS, stop)
        rows = SampleIndexBuffer(
            buffer.indices[chunk_start:chunk_stop], buffer.weights[chunk_start:chunk_stop]
        )
        for first in range(0, feature_count, VECTOR_WIDTH):
            lane_count = minimum(feature_count - first, VECTOR_WIDTH)
            _update_by_lane_count(lane_count, state, rows, entry, first, sign)


@inline
def _rebuild_counts(
    state: SplitterState, buffer: SampleIndexBuffer, entry: int, start: int, stop: int
) -> None:
    counts = state.class_histograms.counts
    for label in range(counts.shape[1]):
        for index in range(0, counts.shape[2], VECTOR_WIDTH):
            store(0, counts, entry, label, index)
    _update_counts(state, buffer, entry, start, stop, 1)


@inline
def _split_entry(state: SplitterState, buffer: SampleIndexBuffer, entry: int, middle: int) -> None:
    """Leave `entry` the rows before `middle`, and move the others to the next entry."""
    counts = state.class_histograms.counts
    spans = state.class_histograms.spans
    start, stop = spans[entry, START], spans[entry, STOP]
    is_lower_smaller = middle - start < stop - middle
    smaller_start, smaller_stop = (start, middle) if is_lower_smaller else (middle, stop)
    smaller_entry = entry if is_lower_smaller else entry + 1
    larger_entry = entry + 1 if is_lower_smaller else entry
    _rebuild_counts(state, buffer, entry + 1, smaller_start, smaller_stop)
    for label in range(counts.shape[1]):
        for index in range(0, counts.shape[2], VECTOR_WIDTH):
            parent_counts = load(counts, entry, label, index)
            smaller_counts = load(counts, entry + 1, label, index)
            store(smaller_counts, counts, smaller_entry, label, index)
            store(parent_counts - smaller_counts, counts, larger_entry, label, index)
    spans[entry, STOP] = middle


@routine
def update_class_histograms(
    state: SplitterState, buffer: SampleIndexBuffer, start: int, stop: int, constant_count: int
) -> None:
    """Make the top of the stack count the span from `start` to `stop`, reading the fewest rows."""
    spans = state.class_histograms.spans
    _set_active_features(state, constant_count)
    if not state.node.active_feature_count:
        return
    entry = state.node.histogram_stack_size - 1
    while entry >= 0 and spans[entry, START] >= stop:  # pop the spans of finished subtrees
        entry -= 1
    if entry < 0 or spans[entry, STOP] <= start:  # no entry covers the node
        entry = minimum(entry + 1, len(spans) - 1)
        _rebuild_counts(state, buffer, entry, start, stop)
    elif spans[entry, STOP] - stop >= stop - spans[entry, START]:  # most of the entry is finished
        _rebuild_counts(state, buffer, entry, start, stop)
    else:
        _update_counts(state, buffer, entry, stop, spans[entry, STOP], -1)
        spans[entry, STOP] = stop
        pending_row_count = start - spans[entry, START]  # of nodes that are grown later
        if pending_row_count >= state.class_histograms.min_row_count and entry + 1 < len(spans):
            _split_entry(state, buffer, entry, start)
            entry += 1
        elif pending_row_count < stop - start:
            _update_counts(state, buffer, entry, spans[entry, START], start, -1)
        else:
            _rebuild_counts(state, buffer, entry, start, stop)
    spans[entry, START] = start
    spans[entry, STOP] = stop
    state.node.histogram_stack_size = entry + 1
