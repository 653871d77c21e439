"""The growth parameters that every engine takes."""

from typing import NamedTuple

import numpy as np

GAIN_RELATIVE_TOLERANCE = 1e-12  # gains that differ by less than this fraction are tied
SUBSET, MULTIWAY, ONE_HOT, EVERY_CATEGORY = range(4)  # values of `categorical_split`


class GrowthParams(NamedTuple):
    """The limits and options of tree growth, in a form that kernels can read."""

    monotonic_constraints: np.ndarray  # by feature: -1, 0 or 1, for the first scored statistic
    max_features: int = 2**31
    max_depth: int = 2**31
    max_leaf_nodes: int = 0  # grow best first; 0 grows an exact tree depth first
    min_samples_split: int = 2
    min_samples_leaf: int = 0  # 0 where `min_weight_leaf` covers it
    min_weight_leaf: float = 0.0  # in boosting, a child's hessian or absolute gradient
    min_weight_fraction_leaf: float = 0.0  # of the root's weight
    min_impurity_decrease: float = 0.0  # per unit of the root's weight
    categorical_penalty: float = 0.0

    # Exact engine
    min_gain: float = 0.0  # `min_impurity_decrease` times the root's weight and output count
    categorical_split: int = SUBSET
    uses_gain_ratio: bool = False
    scores_every_feature: bool = False  # find each feature's best split, not only the winner's
    breaks_ties_randomly: bool = False
    is_poisson: bool = False  # targets are not shifted, and each child needs a positive sum
    is_median: bool = False  # nodes predict medians
    is_fractional: bool = False  # C4.5's fractional instances: missing values take every branch
    has_unit_weights: bool = True  # `TreeTrainer` sets these two from the sample weights
    has_integer_weights: bool = True
    copy_counts: np.ndarray = np.empty(0)  # by row: the copies it stands for; empty if one each

    # Histogram engine
    interaction_sets: np.ndarray = np.zeros((0, 0), np.bool_)  # [set, feature]; a path stays in one
    max_path_features: int = 2**31
    l2_regularization: float = 0.0
    category_smoothing: float = 0.0  # added to a category's hessian to rank it
    min_category_rows: int = 1  # at a node, to be ranked
    feature_penalties: np.ndarray = np.empty(0)  # by feature; scaled by `categorical_penalty`
    is_monotonic: bool = False
    max_step: float = np.inf  # of a node's absolute value, before the learning rate

    @property
    def sampled_feature_count(self) -> int:
        """The number of features that a node searches, unless all of those are constant."""
        return min(self.max_features, len(self.monotonic_constraints))
