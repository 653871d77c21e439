"""The inputs of growth, and which grower they select."""

from typing import NamedTuple

from sapwood.data.bins import BinnedData
from sapwood.data.matrix import FeatureMatrix
from sapwood.data.target_arrays import TargetArrays
from sapwood.engines.exact.splitter.splitters import RandomSplitter, Splitter
from sapwood.engines.params import SUBSET, GrowthParams


def can_grow_from_matrix(splitter: Splitter, targets: TargetArrays, params: GrowthParams) -> bool:
    """Return whether the `randomized` package supports the targets and the parameters."""
    if not isinstance(splitter, RandomSplitter) or params.scores_every_feature:
        return False
    has_one_output = len(targets.labels) + len(targets.values) == 1
    needs_records = params.max_leaf_nodes or params.monotonic_constraints.any()
    return has_one_output and params.categorical_split == SUBSET and not needs_records


class GrowerConfig(NamedTuple):
    """Everything that growth needs, apart from the roots' rows."""

    splitter: Splitter
    features: BinnedData | FeatureMatrix
    targets: TargetArrays
    params: GrowthParams
    summarizes_internal_nodes: bool = False  # needed if their values do not follow from the leaves
    keeps_thresholds: bool = False  # as drawn, instead of midway between the two children
    grows_subtrees: bool = True  # false if the grower only searches single nodes

    @property
    def data(self) -> BinnedData:
        """The binned features. A matrix is binned on first use."""
        features = self.features
        return features.binned if isinstance(features, FeatureMatrix) else features

    @property
    def matrix(self) -> FeatureMatrix | None:
        """The features, if the `randomized` package grows the trees from them."""
        is_supported = self.grows_subtrees and can_grow_from_matrix(
            self.splitter, self.targets, self.params
        )
        return self.features if isinstance(self.features, FeatureMatrix) and is_supported else None

    @property
    def output_count(self) -> int:
        """The number of outputs, in classification or regression."""
        return len(self.targets.labels) + len(self.targets.values)
