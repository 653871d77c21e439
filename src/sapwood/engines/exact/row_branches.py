"""Assigning each of a node's rows to a branch of its best split."""

from sapwood.data.bins import get_key
from sapwood.data.edges import MAX_BINS, MISSING_BIN
from sapwood.data.keys import HIGHEST, MISSING
from sapwood.engines.exact.partition import PartitionBuffer
from sapwood.engines.exact.splitter.attribute_lists import count_missing_rows, get_list, get_row
from sapwood.engines.exact.splitter.gather import gather_bins, gather_keys, gather_keys_in_bins
from sapwood.engines.exact.splitter.state import MAX_SMALL_NODE_ROWS, NO_POSITION, SplitterState
from sapwood.jit.decorators import inline, routine
from sapwood.jit.intrinsics import to_signed, to_unsigned
from sapwood.jit.simd import (
    BYTE_VECTOR_WIDTH,
    load,
    maximum,
    minimum,
    reduce_max,
    store,
    to_bitmask,
    where,
)


@inline
def _find_threshold_bin(state: SplitterState, feature: int, threshold: int) -> int:
    """Return the last bin that may hold a key up to `threshold`, by branch-free binary search."""
    data = state.data
    low, high = 1, to_signed(data.columns[feature].n_bins)
    while low < high:
        middle = (low + high) >> 1
        is_below = data.edges[feature, middle] < threshold
        low = where(is_below, middle + 1, low)
        high = where(is_below, high, middle)
    is_entirely_above = data.edges[feature, low] > threshold and not data.is_mixed[feature, low]
    return low - is_entirely_above


@inline
def _assign_branches_by_bin(
    state: SplitterState, partition: PartitionBuffer, threshold_bin: int, missing_branch: int
) -> tuple[int, int, bool]:
    """Send the rows in the bins up to `threshold_bin` left, and the others right.

    Returns the last nonempty bin on the left and the first on the right (0 if there is none), and
    whether any row is missing.
    """
    row_bins = state.rows.bins
    row_branches = partition.binary_branches
    has_missing = False
    max_left_bin = load(row_bins, 0) & 0
    # Negated bytes wrap around, so the maximum of the negated bins gives their minimum.
    max_negated_right_bin = max_left_bin
    for start in range(0, state.node.row_count, BYTE_VECTOR_WIDTH):
        bins = load(row_bins, start)
        goes_right = bins > threshold_bin
        is_missing = bins == MISSING_BIN
        max_left_bin = maximum(max_left_bin, where(goes_right, 0, bins))
        max_negated_right_bin = maximum(max_negated_right_bin, where(goes_right, 0 - bins, 0))
        has_missing |= to_bitmask(is_missing) != 0
        known_branches = where(goes_right, 1, bins & 0)
        store(where(is_missing, missing_branch, known_branches), row_branches, start)
    left_bin = to_signed(reduce_max(max_left_bin))
    right_bin = (-to_signed(reduce_max(max_negated_right_bin))) & MAX_BINS
    return left_bin, right_bin, has_missing


@inline
def _assign_branches_by_list(
    state: SplitterState, partition: PartitionBuffer, feature: int
) -> tuple[int, int, bool]:
    """Do what `assign_numerical_branches` does, for a split that `list_search` found."""
    split = state.splits[feature]
    row_count = state.node.row_count
    row_branches = partition.binary_branches
    entries = get_list(state, feature)
    position = to_signed(split.list_position)
    for index in range(row_count):
        row_branches[get_row(entries[index])] = index > position
    missing_count = count_missing_rows(entries)
    for index in range(missing_count):
        row_branches[get_row(entries[index])] = split.missing_branch
    min_right_key = HIGHEST
    if position + 1 < row_count:
        sample_index = state.rows.sample_indices[get_row(entries[to_unsigned(position + 1)])]
        min_right_key = get_key(state.data, sample_index, feature)
    return split.split_key, min_right_key, missing_count > 0


@routine
def assign_numerical_branches(
    state: SplitterState, partition: PartitionBuffer, feature: int
) -> tuple[int, int, bool]:
    """Fill `binary_branches` by a numerical feature's best split.

    Returns the highest key on the left, the lowest on the right, and whether any row is missing.
    In a large node the bins decide, and keys are read only for the bins next to the threshold.
    """
    if state.splits[feature].list_position != NO_POSITION:
        return _assign_branches_by_list(state, partition, feature)
    data = state.data
    threshold = state.splits[feature].split_key
    missing_branch = state.splits[feature].missing_branch
    row_branches = partition.binary_branches
    max_left_key = MISSING
    min_right_key = HIGHEST
    has_missing = False
    key_count = state.node.row_count
    if data.is_sparse or key_count <= MAX_SMALL_NODE_ROWS:
        gather_keys(state, feature)
    else:
        gather_bins(state, feature)
        threshold_bin = _find_threshold_bin(state, feature, threshold)
        left_bin, right_bin, has_missing = _assign_branches_by_bin(
            state, partition, threshold_bin, missing_branch
        )
        first_bin = left_bin
        last_bin = right_bin if right_bin else left_bin
        if not data.is_mixed[feature, left_bin]:
            max_left_key = data.edges[feature, left_bin]
            first_bin = left_bin + 1
        if right_bin and not data.is_mixed[feature, right_bin]:
            min_right_key = data.edges[feature, right_bin]
            last_bin = right_bin - 1
        key_count = 0
        if first_bin <= last_bin:
            key_count = gather_keys_in_bins(state, feature, first_bin, last_bin)
    keys = state.sorter.keys
    rows = state.sorter.items
    for index in range(key_count):
        key = keys[index]
        goes_right = key > threshold
        row_branches[rows[index]] = where(key == MISSING, missing_branch, goes_right)
        max_left_key = maximum(max_left_key, where(goes_right, MISSING, key))
        min_right_key = minimum(min_right_key, where(goes_right, key, HIGHEST))
        has_missing |= key == MISSING
    return max_left_key, min_right_key, has_missing


@routine
def assign_categorical_branches(
    state: SplitterState, partition: PartitionBuffer, feature: int
) -> bool:
    """Fill both arrays of row branches by a categorical split. Return whether a row is missing."""
    split = state.splits[feature]
    branch_of_code = partition.branch_of_code
    binary_branches = partition.binary_branches
    categorical_branches = partition.categorical_branches
    route_start = state.route_starts[feature]
    for index in range(route_start, route_start + split.route_count):
        branch_of_code[state.routes[index].code + 1] = state.routes[index].branch
    branch_of_code[0] = split.missing_branch
    info = state.data.columns[feature]
    has_bins = info.n_bins == info.n_categories  # each is then its code plus 1
    if has_bins:
        gather_bins(state, feature)
    else:
        gather_keys(state, feature)
    row_bins = state.rows.bins
    codes = state.sorter.keys
    has_missing = False
    for row in range(state.node.row_count):
        index = to_signed(row_bins[row]) if has_bins else maximum(codes[row], -1) + 1
        branch = branch_of_code[to_unsigned(index)]
        binary_branches[row] = branch
        categorical_branches[row] = branch
        has_missing |= index == 0
    return has_missing
