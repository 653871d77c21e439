"""Creating the grower's nodes: their sums, values, bounds and histogram buffers."""

from sapwood.engines.histogram.bounds import prepare_bounds
from sapwood.engines.histogram.gradients import SQUARED_GRADIENT_STEP
from sapwood.engines.histogram.shard_arrays import (
    NEGATIVE_GRADIENT,
    PACKED_HESSIAN,
    SQUARED_GRADIENT,
)
from sapwood.engines.histogram.splitter import compute_bounded_step
from sapwood.engines.histogram.state import (
    NO_GAIN,
    GrowerState,
    get_bin_sums,
    get_feature_bins,
    get_row_count,
    get_sum_hessians,
)
from sapwood.jit.arithmetic import hash_splitmix64
from sapwood.jit.decorators import Record, inline, routine
from sapwood.jit.intrinsics import to_signed
from sapwood.jit.simd import load_pair, maximum

MIN_VARIANCE_RATIO = 0.25  # of a node's estimated gradient variance to its parent's


@inline
def acquire_histogram(grower: GrowerState) -> int:
    """Return the index of a free histogram."""
    grower.counters.free_histogram_count -= 1
    return grower.free_histograms[grower.counters.free_histogram_count]


@inline
def release_histogram(grower: GrowerState, node: Record) -> None:
    """Return the node's histogram, if it has one, to the pool."""
    if node.histogram_index >= 0:
        grower.free_histograms[grower.counters.free_histogram_count] = node.histogram_index
        grower.counters.free_histogram_count += 1
        node.histogram_index = -1


@inline
def get_sum_negative_gradients(grower: GrowerState, node_index: int, channel: int) -> float:
    """Return a node's sum of negative gradients in one channel."""
    quantized_sum = grower.node_sums[node_index, channel, NEGATIVE_GRADIENT]
    return quantized_sum * grower.tree_state.gradient_step


@routine
def _init_node(grower: GrowerState, node_index: int) -> None:
    """Make a node unsplit, and compute its value from its sums and bounds."""
    node = grower.nodes[node_index]
    node.gain = NO_GAIN
    node.feature_index = -1
    node.histogram_index = -1
    node.left_child = 0
    node.is_leaf = False
    node.value = 0.0
    node.step_gain = 0.0
    sum_hessians = get_sum_hessians(grower, node_index)
    if sum_hessians:
        sum_negative_gradients = get_sum_negative_gradients(grower, node_index, 0)
        node.value, node.step_gain = compute_bounded_step(
            grower, node, sum_negative_gradients, sum_hessians
        )
        prepare_bounds(grower, node_index)


@inline
def _compute_root_noise_gain(grower: GrowerState) -> float:
    """Return the gradients' centered sum of squares divided by the sum of the hessians."""
    step = grower.tree_state.gradient_step
    row_count = maximum(get_row_count(grower, 0), 1)
    sum_squares = 0.0
    for channel in range(grower.node_sums.shape[1]):
        sum_negative_gradients = get_sum_negative_gradients(grower, 0, channel)
        quantized_squares = grower.node_sums[0, channel, SQUARED_GRADIENT]
        sum_squares += quantized_squares * SQUARED_GRADIENT_STEP * step * step
        sum_squares -= sum_negative_gradients * sum_negative_gradients / row_count
    sum_hessians = get_sum_hessians(grower, 0)
    return maximum(sum_squares, 0.0) / sum_hessians if sum_hessians else 0.0


@inline
def create_root(grower: GrowerState) -> None:
    """Create node 0, whose sums are already in `node_sums`."""
    root = grower.nodes[0]
    root.parent = 0
    root.depth = 0
    root.seed = grower.tree_state.seed + grower.tree_state.output_index
    root.lower_bound = -grower.params.max_step
    root.upper_bound = grower.params.max_step
    root.noise_gain = _compute_root_noise_gain(grower)
    _init_node(grower, to_signed(0))


@inline
def _count_routed_bins(feature: Record) -> int:
    """Return how many leading bins no threshold decides: for numbers, only the missing one."""
    return feature.n_bins + 1 if feature.is_categorical else 1


@inline
def _compute_child_sums(grower: GrowerState, node_index: int) -> None:
    """Sum the bins that a split sends right; the left child has the rest of the node's sums."""
    node = grower.nodes[node_index]
    node_sums = grower.node_sums
    feature = grower.features[node.feature_index]
    bitset = grower.right_child_bitsets[node.bitset_offset :]
    left_child = to_signed(node.left_child)
    for channel in range(node_sums.shape[1]):
        bins = get_feature_bins(grower, node_index, feature, channel)
        negative_gradient_sum = 0
        packed_hessian_sum = 0
        for bin_index in range(_count_routed_bins(feature)):
            right_mask = -((bitset[bin_index >> 6] >> (bin_index & 63)) & 1)
            quantized, packed = get_bin_sums(bins, bin_index)
            negative_gradient_sum += quantized & right_mask
            packed_hessian_sum += packed & right_mask
        if not feature.is_categorical:
            above_threshold = load_pair(node_sums, node_index, channel, 0)
            above_threshold -= load_pair(bins, 2 * node.bin_threshold)
            negative_gradient_sum += above_threshold[NEGATIVE_GRADIENT]
            packed_hessian_sum += above_threshold[PACKED_HESSIAN]
        node_sums[left_child + 1, channel, NEGATIVE_GRADIENT] = negative_gradient_sum
        node_sums[left_child + 1, channel, PACKED_HESSIAN] = packed_hessian_sum
        for word in range(2):
            right_sum = node_sums[left_child + 1, channel, word]
            node_sums[left_child, channel, word] = node_sums[node_index, channel, word] - right_sum


@inline
def _route_unseen_bins(grower: GrowerState, node_index: int) -> None:
    """Send categories without rows with the missing values, or else to the larger child."""
    node = grower.nodes[node_index]
    feature = grower.features[node.feature_index]
    bins = get_feature_bins(grower, node_index, feature, 0)
    bitsets = grower.right_child_bitsets
    left_child = to_signed(node.left_child)
    node.saw_missing = bins[PACKED_HESSIAN] != 0
    if node.saw_missing:
        goes_right = (bitsets[node.bitset_offset] & 1) != 0
    else:
        goes_right = get_row_count(grower, left_child + 1) >= get_row_count(grower, left_child)
    for bin_index in range(_count_routed_bins(feature)):
        if not get_bin_sums(bins, bin_index)[PACKED_HESSIAN]:
            word = node.bitset_offset + (bin_index >> 6)
            bit = 1 << (bin_index & 63)
            bitsets[word] = bitsets[word] | bit if goes_right else bitsets[word] & ~bit


@inline
def _estimate_child_noise_gain(grower: GrowerState, node_index: int) -> float:
    """Return the gradient variance that a split leaves unexplained; histograms hold no squares.

    A tree of class indicators keeps the root's, since entropy's chance gain ignores the variance.
    """
    node = grower.nodes[node_index]
    if grower.node_sums.shape[1] > 1:
        return node.noise_gain
    unexplained = node.noise_gain - node.gain / get_row_count(grower, node_index)
    return maximum(unexplained, node.noise_gain * MIN_VARIANCE_RATIO)


@inline
def create_children(grower: GrowerState, node_index: int) -> None:
    """Create the children of a node whose `left_child` and bitset have been written."""
    nodes = grower.nodes
    node = nodes[node_index]
    left_child = to_signed(node.left_child)
    _compute_child_sums(grower, node_index)
    _route_unseen_bins(grower, node_index)
    for branch in range(2):
        child = nodes[left_child + branch]
        child.parent = node_index
        child.depth = node.depth + 1
        child.seed = hash_splitmix64(~node.seed, branch)
        child.lower_bound = node.lower_bound
        child.upper_bound = node.upper_bound
        child.noise_gain = _estimate_child_noise_gain(grower, node_index)
        _init_node(grower, left_child + branch)

    # As in scikit-learn, the midpoint of the children's values bounds both of their subtrees.
    input_index = grower.features[node.feature_index].input_index
    constraint = grower.params.monotonic_constraints[input_index]
    left, right = nodes[left_child], nodes[left_child + 1]
    midpoint = (left.value + right.value) / 2
    if constraint > 0:
        left.upper_bound = right.lower_bound = midpoint
    elif constraint < 0:
        left.lower_bound = right.upper_bound = midpoint
