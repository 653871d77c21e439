"""The split search of a single node, for callers outside the engine.

It runs the grower's own kernel for one step, so that its results are those of training.
"""

from typing import NamedTuple, Self

import numpy as np

from sapwood.criteria.impurities import Criterion, SquaredErrorCriterion
from sapwood.engines.exact.branch_statistics import NO_ROUTES, Split
from sapwood.engines.exact.buffers import create_grower_state, restart_grower
from sapwood.engines.exact.config import GrowerConfig
from sapwood.engines.exact.grower import grow_nodes
from sapwood.engines.exact.grower_state import STACK_RECORD, create_root_record
from sapwood.engines.exact.partition import SampleIndexBuffer
from sapwood.engines.exact.splitter.absolute_error import AbsoluteErrorSplitter
from sapwood.engines.exact.splitter.factory import create_splitter
from sapwood.engines.exact.splitter.feature_selection import select_best_feature
from sapwood.engines.exact.splitter.splitters import BestSplitter
from sapwood.engines.exact.splitter.state import NO_GAIN, NODE_TOTAL, WEIGHT, SplitterState
from sapwood.engines.exact.trainer import TreeTrainer, WeightedSubset
from sapwood.jit.decorators import kernel
from sapwood.jit.intrinsics import to_reference


class NodeContext(NamedTuple):
    """What a node inherits from its ancestors, apart from its rows."""

    seed: int
    depth: int = 0
    lower_bound: float = -np.inf  # on the node's value, from monotonic constraints
    upper_bound: float = np.inf


class NodeSearchResult(NamedTuple):
    """The outcome of one node's search. The arrays are indexed by feature."""

    splits: dict[int, Split]  # of the features that have a valid one; `saw_missing` is not set
    gains: np.ndarray  # per unit of weight; -inf without a valid split, NaN if not searched
    penalty_fractions: np.ndarray  # of the gain; see `splitter.penalty`
    is_constant: np.ndarray
    best_feature: int  # LEAF if the grower does not split the node
    children: list[NodeContext]  # by branch of the split on `best_feature`


@kernel
def _select_feature(criterion: Criterion, state: SplitterState) -> int:
    return select_best_feature(criterion, to_reference(state), 0, len(state.feature_order))


class NodeSearcher:
    """Searches one node after another, reusing the grower's buffers.

    Attributes
    ----------
    config : GrowerConfig
        The splitter, the data and the growth parameters, with limits scaled to the root's weight.
    root_indices, root_weights : ndarray
        The root's rows and their weights in growth. The weights are empty if all are 1.
    root_context : NodeContext
    """

    def __init__(self, config: GrowerConfig, root_rows: SampleIndexBuffer, seed: int) -> None:
        self.config = config
        self.root_indices, self.root_weights = root_rows
        self.root_context = NodeContext(seed)
        params = config.params._replace(scores_every_feature=True, max_leaf_nodes=0)
        root = np.zeros(1, STACK_RECORD)
        root["stop"] = len(self.root_indices)
        index_buffer = SampleIndexBuffer(*map(np.empty_like, root_rows))
        self._grower = create_grower_state(
            config._replace(params=params, grows_subtrees=False), root, index_buffer
        )

    @classmethod
    def from_subset(cls, trainer: TreeTrainer, subset: WeightedSubset) -> Self:
        """Build a searcher for the nodes of the tree that `trainer` grows on `subset`."""
        config, root_rows, _ = trainer.prepare_roots([subset])
        return cls(config, root_rows, subset.seed)

    @property
    def is_exhaustive(self) -> bool:
        """Whether the splitter is CART's, as opposed to C4.5's or one of random splits."""
        splitter = self.config.splitter
        if isinstance(splitter, AbsoluteErrorSplitter):
            return not splitter.is_random
        return isinstance(splitter, BestSplitter)

    def with_criterion(self, criterion: str) -> Self:
        """Build an exhaustive searcher with the same limits for another criterion.

        It never partitions a node, so read its winner with `select_split`.
        """
        params = self.config.params._replace(min_gain=np.inf)
        splitter, params = create_splitter(criterion, params)
        config = self.config._replace(splitter=splitter, params=params)
        root_rows = SampleIndexBuffer(self.root_indices, self.root_weights)
        return type(self)(config, root_rows, self.root_context.seed)

    def search_node(
        self, indices: np.ndarray, weights: np.ndarray, context: NodeContext
    ) -> NodeSearchResult:
        """Find each feature's best split of the node with these rows, and the grower's choice.

        `indices` must ascend, and `weights` must be empty if `root_weights` is.
        """
        self.score_node(indices, weights, context)
        grower = self._grower
        state = grower.splitter_state
        gains = state.splits["gain"] / state.sums[WEIGHT, NODE_TOTAL]
        children = grower.stack[: grower.counters["stack_size"]][::-1]
        return NodeSearchResult(
            splits=self._read_splits(np.flatnonzero(gains > NO_GAIN)),
            gains=gains,
            penalty_fractions=state.splits["penalty_fraction"].copy(),
            is_constant=state.splits["is_constant"].copy(),
            best_feature=int(grower.output.nodes["feature"][0]),
            children=[
                NodeContext(*fields)
                for fields in children[["seed", "depth", "lower_bound", "upper_bound"]].tolist()
            ],
        )

    def score_node(self, indices: np.ndarray, weights: np.ndarray, context: NodeContext) -> None:
        """Search as `search_node` does but build no result, for when `select_split` follows."""
        while not self._try_grow_node(indices, weights, context):
            size = int(self._grower.counters["required_buffer_size"])
            arrays = (np.empty(size, array.dtype) for array in self._grower.index_buffer)
            self._grower = self._grower._replace(index_buffer=SampleIndexBuffer(*arrays))

    def select_split(self, by_gain_ratio: bool) -> Split | None:
        """Return the last search's best split by gain or by gain ratio, or None if it has none."""
        state = self._grower.splitter_state
        gains = state.splits["gain"]
        gains[np.isnan(gains)] = NO_GAIN
        state = state._replace(params=state.params._replace(uses_gain_ratio=by_gain_ratio))
        criterion = getattr(self.config.splitter, "criterion", SquaredErrorCriterion())
        feature = _select_feature(criterion, state)
        return self._read_splits(np.array([feature]))[feature] if feature >= 0 else None

    def _try_grow_node(
        self, indices: np.ndarray, weights: np.ndarray, context: NodeContext
    ) -> bool:
        """Run the grower on one node. Return False if the index buffer is too short."""
        grower = self._grower
        state = grower.splitter_state
        grower.index_buffer.indices[: len(indices)] = indices
        grower.index_buffer.weights[: len(weights)] = weights
        root = np.array([create_root_record(0, len(indices), *context)], STACK_RECORD)
        restart_grower(grower, root, grower.index_buffer)
        state.feature_order[:] = np.arange(len(state.feature_order))
        state.splits["gain"] = np.nan
        grow_nodes(self.config.splitter, grower, 1)
        return bool(grower.counters["node_count"])

    def _read_splits(self, features: np.ndarray) -> dict[int, Split]:
        state = self._grower.splitter_state
        fields = ["split_key", "branch_count", "missing_branch", "route_count"]
        records = state.splits[fields][features]
        splits = {}
        for feature, record in zip(features.tolist(), records.tolist(), strict=True):
            threshold, branch_count, missing_branch, route_count = record
            cut = threshold
            routes = NO_ROUTES
            if route_count:
                start = state.route_starts[feature]
                cut = route_count
                routes = state.routes[start : start + route_count].copy()
            splits[feature] = Split(cut, feature, branch_count, missing_branch, False, routes)
        return splits
