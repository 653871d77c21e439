"""Drawing a node's sample of features from its seed, and remembering the constant ones."""

from sapwood.engines.exact.random_draws import swap_with_random
from sapwood.engines.exact.splitter.state import SplitterState
from sapwood.jit.arithmetic import hash_splitmix64
from sapwood.jit.decorators import inline
from sapwood.jit.intrinsics import to_unsigned


@inline
def get_feature_seed(state: SplitterState, feature: int) -> int:
    """Return the seed of a feature's random split at the node."""
    return hash_splitmix64(~state.node.seed, feature)


@inline
def is_known_constant(state: SplitterState, feature: int) -> bool:
    """Return whether an ancestor found a feature constant. That spares nodes that sample it."""
    start, stop = state.constant_spans[feature, 0], state.constant_spans[feature, 1]
    return (start <= state.node.start) & (state.node.start < stop)


@inline
def mark_constant(state: SplitterState, feature: int) -> None:
    """Record that a feature is constant in the node, and so in its descendants."""
    state.constant_spans[feature, 0] = state.node.start
    state.constant_spans[feature, 1] = state.node.start + state.node.row_count


@inline
def swap_features(state: SplitterState, first: int, second: int) -> None:
    """Exchange two elements of `feature_order`."""
    order = state.feature_order
    first, second = to_unsigned(first), to_unsigned(second)
    order[first], order[second] = order[second], order[first]


@inline
def draw_feature(state: SplitterState, index: int) -> int:
    """Make step `index` of a Fisher-Yates shuffle of `feature_order`. Return the drawn feature."""
    swap_with_random(state.feature_order, index, state.node.seed, index)
    return state.feature_order[to_unsigned(index)]


@inline
def undo_draws(state: SplitterState, count: int) -> None:
    """Restore the ascending `feature_order` after `count` draws.

    An element beyond them has changed only if its own feature was drawn.
    """
    order = state.feature_order
    for index in range(count):
        feature = order[index]
        order[to_unsigned(feature if feature >= count else index)] = feature
        order[index] = index
