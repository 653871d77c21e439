"""Which features a node may split on: `max_features` and interaction constraints."""

from sapwood.engines.histogram.state import NO_GAIN, SEARCH_PENDING, GrowerState, get_row_count
from sapwood.jit.arithmetic import hash_splitmix64
from sapwood.jit.decorators import inline, routine
from sapwood.jit.intrinsics import to_signed
from sapwood.jit.simd import maximum, where

FORBIDDEN, ALLOWED, ON_PATH = range(3)  # values of `interaction_status`


@inline
def can_split_node(grower: GrowerState, node_index: int) -> bool:
    """Return whether a node's row count and depth allow a split."""
    params = grower.params
    min_rows = maximum(params.min_samples_split, 2 * params.min_samples_leaf)
    has_enough_rows = get_row_count(grower, node_index) >= min_rows
    return has_enough_rows and grower.nodes[node_index].depth < params.max_depth


@routine
def sample_features(grower: GrowerState, node_index: int) -> None:
    """Mark up to `max_features` splittable features of a node as SEARCH_PENDING.

    This is selection sampling (Knuth's Algorithm S), which needs no buffer.
    """
    node = grower.nodes[node_index]
    is_splittable = grower.is_splittable[node.histogram_index]
    best_gains = grower.best_gains[node.histogram_index]
    needed_count = grower.params.max_features if can_split_node(grower, node_index) else 0
    if needed_count >= len(best_gains) or not needed_count:  # a loop that vectorizes
        selected_gain = SEARCH_PENDING if needed_count else NO_GAIN
        for feature_index in range(len(best_gains)):
            best_gains[feature_index] = where(is_splittable[feature_index], selected_gain, NO_GAIN)
        return
    remaining_count = 0
    for feature_index in range(len(best_gains)):
        remaining_count += is_splittable[feature_index]
    for feature_index in range(len(best_gains)):
        is_selected = is_splittable[feature_index] and (
            needed_count >= remaining_count
            or hash_splitmix64(node.seed, feature_index) % remaining_count < needed_count
        )
        best_gains[feature_index] = SEARCH_PENDING if is_selected else NO_GAIN
        needed_count -= is_selected
        remaining_count -= is_splittable[feature_index]


@routine
def apply_interaction_constraints(grower: GrowerState, node_index: int) -> None:
    """Leave splittable, below a split node, only features that may interact with its path's."""
    params = grower.params
    nodes = grower.nodes
    features = grower.features
    status = grower.interaction_status
    for feature_index in range(len(features)):
        status[feature_index] = FORBIDDEN

    path_feature_count = 0
    ancestor = node_index
    for _ in range(nodes[node_index].depth + 1):
        path_feature_count += status[nodes[ancestor].feature_index] == FORBIDDEN
        status[nodes[ancestor].feature_index] = ON_PATH
        ancestor = to_signed(nodes[ancestor].parent)

    for is_in_set in params.interaction_sets:
        covered_count = 0
        for feature_index in range(len(features)):
            if is_in_set[features[feature_index].input_index]:
                covered_count += status[feature_index] == ON_PATH
        if covered_count < path_feature_count:
            continue
        for feature_index in range(len(features)):
            is_member = is_in_set[features[feature_index].input_index]
            if is_member and status[feature_index] == FORBIDDEN:
                status[feature_index] = ALLOWED

    if len(params.interaction_sets) or path_feature_count >= params.max_path_features:
        is_splittable = grower.is_splittable[nodes[node_index].histogram_index]
        for feature_index in range(len(features)):
            is_splittable[feature_index] &= status[feature_index] != FORBIDDEN
