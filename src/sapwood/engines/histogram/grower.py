"""Growing a tree from histograms, whether they are built in this process or on a cluster.

The grower issues split tasks: partition a node's rows, and build the smaller child's histogram.
Once the caller has run them and searched the histograms, `advance_grower` issues more. To save
round trips it may issue speculative splits, but it applies splits strictly by priority, so the tree
does not depend on the batch size.
"""

from sapwood.engines.histogram.bounds import has_gain_bound
from sapwood.engines.histogram.config import GainCriterion
from sapwood.engines.histogram.feature_selection import (
    apply_interaction_constraints,
    can_split_node,
    sample_features,
)
from sapwood.engines.histogram.nodes import (
    acquire_histogram,
    create_children,
    create_root,
    get_sum_negative_gradients,
    release_histogram,
)
from sapwood.engines.histogram.splitter import (
    compute_bounded_step,
    find_best_gain,
    write_split_bitset,
)
from sapwood.engines.histogram.state import (
    NO_GAIN,
    RESERVED_HISTOGRAMS,
    GrowerState,
    SplitterWorkspace,
    get_row_count,
    get_sum_hessians,
)
from sapwood.engines.params import GAIN_RELATIVE_TOLERANCE
from sapwood.jit.decorators import Record, inline, routine
from sapwood.jit.intrinsics import to_signed
from sapwood.jit.simd import maximum
from sapwood.jit.sorting import pop_item, push_item

MIN_RELATIVE_GAIN = 1e-13  # of the gain of the node's own step; anything less is rounding error
# A queue item is a sequence number, which breaks ties, above a node index.
NODE_INDEX_BITS = 32
NODE_INDEX_MASK = (1 << NODE_INDEX_BITS) - 1


@routine
def start_tree(grower: GrowerState) -> None:
    """Start a tree whose root's sums are in `node_sums`, and issue the root's task."""
    counters = grower.counters
    counters.node_count = 1
    counters.tree_node_count = 0
    counters.leaf_count = 1
    counters.queue_size = 0
    counters.bitset_word_count = 0
    counters.task_count = 1
    histogram_count = len(grower.free_histograms)
    counters.free_histogram_count = histogram_count
    for position in range(histogram_count):
        grower.free_histograms[position] = histogram_count - 1 - position

    create_root(grower)
    task = grower.split_tasks[0]
    task.node_index = 0
    task.left_child = 0
    task.is_left_smaller = False
    task.histogram_node = 0
    task.histogram_index = acquire_histogram(grower)
    grower.nodes[0].histogram_index = task.histogram_index
    for feature_index in range(len(grower.features)):
        grower.is_splittable[task.histogram_index, feature_index] = True
    sample_features(grower, 0)


@routine
def _issue_split_task(
    grower: GrowerState, workspace: SplitterWorkspace, node_index: int, is_last_split: bool
) -> None:
    """Create a node's children, and append the task that gives them rows and histograms."""
    counters = grower.counters
    nodes = grower.nodes
    node = nodes[node_index]
    feature = grower.features[node.feature_index]
    left_child = counters.node_count
    node.left_child = left_child
    node.bitset_offset = counters.bitset_word_count
    counters.node_count += 2
    counters.bitset_word_count += (feature.n_bins >> 6) + 1
    write_split_bitset(grower, workspace, node_index)
    create_children(grower, node_index)

    task = grower.split_tasks[counters.task_count]
    counters.task_count += 1
    task.node_index = node_index
    task.left_child = left_child
    task.feature_index = node.feature_index
    task.bitset_offset = node.bitset_offset
    task.bin_threshold = -1 if feature.is_categorical else node.bin_threshold
    task.histogram_node = -1

    is_right_smaller = get_row_count(grower, left_child + 1) < get_row_count(grower, left_child)
    smaller_child = left_child + 1 if is_right_smaller else left_child
    larger_child = left_child if is_right_smaller else left_child + 1
    task.is_left_smaller = not is_right_smaller
    if is_last_split or not can_split_node(grower, larger_child):
        release_histogram(grower, node)
        return
    feature_count = len(grower.features)
    if len(grower.params.interaction_sets) or grower.params.max_path_features < feature_count:
        apply_interaction_constraints(grower, node_index)

    # The larger child takes over the parent's histogram, for histogram subtraction.
    parent_histogram = node.histogram_index
    node.histogram_index = -1
    task.histogram_node = smaller_child
    task.histogram_index = acquire_histogram(grower)
    nodes[smaller_child].histogram_index = task.histogram_index
    nodes[larger_child].histogram_index = parent_histogram
    for feature_index in range(feature_count):
        is_splittable = grower.is_splittable[parent_histogram, feature_index]
        grower.is_splittable[task.histogram_index, feature_index] = is_splittable
    sample_features(grower, smaller_child)
    sample_features(grower, larger_child)


@inline
def _search_bounded_features(
    criterion: GainCriterion, grower: GrowerState, workspace: SplitterWorkspace, node_index: int
) -> float:
    """Replace the bounds that could reach a node's best gain by exact gains, and return that gain.

    The feature with the highest bound goes first, since it usually rules out all others.
    """
    best_gains = grower.best_gains[grower.nodes[node_index].histogram_index]
    first_index = 0
    for feature_index in range(len(best_gains)):
        if best_gains[feature_index] > best_gains[first_index]:
            first_index = feature_index
    best_gain = NO_GAIN
    for position in range(len(best_gains)):
        feature_index = first_index if position == 0 else position - (position <= first_index)
        bound = best_gains[feature_index]
        if not bound > maximum(best_gain, 0.0) * (1 - 2 * GAIN_RELATIVE_TOLERANCE):
            continue
        if has_gain_bound(grower, grower.features[feature_index]):
            gain = find_best_gain(criterion, grower, workspace, node_index, feature_index)
            best_gains[feature_index] = gain
        best_gain = maximum(best_gains[feature_index], best_gain)
    return best_gain


@routine
def _select_best_feature(
    criterion: GainCriterion, grower: GrowerState, workspace: SplitterWorkspace, node_index: int
) -> None:
    """Set a searched node's gain and feature, or release its histogram if no split is enough.

    Of features that tie, the first in X wins.
    """
    node = grower.nodes[node_index]
    node.gain = NO_GAIN
    features = grower.features
    best_gains = grower.best_gains[node.histogram_index]
    best_gain = _search_bounded_features(criterion, grower, workspace, node_index)

    sum_hessians = get_sum_hessians(grower, node_index)
    node_gain = 0.0
    for channel in range(grower.node_sums.shape[1]):
        sum_negative_gradients = get_sum_negative_gradients(grower, node_index, channel)
        node_gain += compute_bounded_step(grower, node, sum_negative_gradients, sum_hessians)[1]
    min_gain = grower.params.min_impurity_decrease * get_sum_hessians(grower, 0)
    exceeds_rounding = best_gain > MIN_RELATIVE_GAIN * abs(node_gain)
    if not (exceeds_rounding and best_gain * (1 + GAIN_RELATIVE_TOLERANCE) >= min_gain):
        release_histogram(grower, node)
        return

    for feature_index in range(len(best_gains)):
        is_tied = best_gains[feature_index] >= best_gain * (1 - GAIN_RELATIVE_TOLERANCE)
        if is_tied and (
            node.gain == NO_GAIN
            or features[feature_index].input_index < features[node.feature_index].input_index
        ):
            node.gain = best_gains[feature_index]
            node.feature_index = feature_index


@inline
def _bound_node_gain(grower: GrowerState, node: Record) -> None:
    """Set a node's gain to the highest of its features' bounds, if it has been searched."""
    if node.histogram_index < 0:
        return
    max_bound = 0.0
    for bound in grower.best_gains[node.histogram_index]:
        max_bound = maximum(bound, max_bound)
    if max_bound > 0:
        node.gain = max_bound
    else:
        release_histogram(grower, node)


@inline
def _queue_leaf(grower: GrowerState, item: int) -> None:
    """Queue a leaf if it may have a split."""
    node_index = item & NODE_INDEX_MASK
    gain = grower.nodes[node_index].gain
    if gain > NO_GAIN:
        # Smallest node first needs only a logarithmic number of histograms.
        priority = gain if grower.is_best_first else -float(get_row_count(grower, node_index))
        push_item(grower.queue, grower.counters.queue_size, priority, item)
        grower.counters.queue_size += 1


@routine
def _add_leaf(grower: GrowerState, node_index: int) -> None:
    """Add a node to the tree as a leaf."""
    grower.nodes[node_index].is_leaf = True
    grower.counters.tree_node_count += 1
    _queue_leaf(grower, (grower.counters.tree_node_count << NODE_INDEX_BITS) | node_index)


@inline
def _can_speculate(grower: GrowerState, remaining_splits: int) -> bool:
    """Return whether one more speculative split leaves enough memory to finish the tree."""
    counters = grower.counters
    if counters.node_count + 2 > len(grower.nodes):
        return False
    if grower.is_best_first:
        return counters.node_count + 2 * remaining_splits + 2 < len(grower.nodes)
    return counters.free_histogram_count > RESERVED_HISTOGRAMS


@inline
def _issue_speculative_tasks(grower: GrowerState, workspace: SplitterWorkspace) -> None:
    """Fill the batch with the queued splits of highest priority, and leave them queued."""
    counters = grower.counters
    queue = grower.queue
    remaining_splits = grower.params.max_leaf_nodes - counters.leaf_count
    popped_count = 0
    while (
        counters.queue_size
        and counters.task_count < len(grower.split_tasks)
        and popped_count < remaining_splits
        and _can_speculate(grower, remaining_splits)
    ):
        priority = queue.priorities[0]
        item = pop_item(queue, counters.queue_size)
        counters.queue_size -= 1
        popped_count += 1
        # As in heapsort, a popped item is kept just past the end of the heap.
        queue.priorities[counters.queue_size] = priority
        queue.items[counters.queue_size] = item
        if not grower.nodes[item & NODE_INDEX_MASK].left_child:
            _issue_split_task(grower, workspace, item & NODE_INDEX_MASK, False)
    for _ in range(popped_count):
        size = counters.queue_size
        push_item(queue, size, queue.priorities[size], queue.items[size])
        counters.queue_size += 1


@routine
def advance_grower(
    criterion: GainCriterion, grower: GrowerState, workspace: SplitterWorkspace
) -> None:
    """Apply the results of the finished tasks and issue the next; none once the tree is done."""
    counters = grower.counters
    max_leaf_nodes = grower.params.max_leaf_nodes
    is_speculative = len(grower.split_tasks) > 1
    for task in grower.split_tasks[: counters.task_count]:
        is_root_task = task.left_child == 0
        for node_index in range(task.left_child, task.left_child + (1 if is_root_task else 2)):
            node = grower.nodes[node_index]
            _bound_node_gain(grower, node)
            if is_speculative and node.gain > NO_GAIN:
                _select_best_feature(criterion, grower, workspace, node_index)
    if not counters.tree_node_count:
        _add_leaf(grower, 0)
    counters.task_count = 0

    while counters.queue_size and counters.leaf_count < max_leaf_nodes:
        node_index = grower.queue.items[0] & NODE_INDEX_MASK
        node = grower.nodes[node_index]
        if node.feature_index < 0:  # most leaves never get here, and need no exact search
            item = pop_item(grower.queue, counters.queue_size)
            counters.queue_size -= 1
            _select_best_feature(criterion, grower, workspace, node_index)
            _queue_leaf(grower, item)
            continue
        if not node.left_child:
            is_last_split = counters.leaf_count + 1 == max_leaf_nodes
            _issue_split_task(grower, workspace, node_index, is_last_split)
            _issue_speculative_tasks(grower, workspace)
            return
        pop_item(grower.queue, counters.queue_size)
        counters.queue_size -= 1
        counters.leaf_count += 1
        node.is_leaf = False
        _add_leaf(grower, to_signed(node.left_child))
        _add_leaf(grower, node.left_child + 1)
