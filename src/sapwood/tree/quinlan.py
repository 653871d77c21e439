"""Quinlan's ID3 and C4.5."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import ClassVar

import numpy as np

from sapwood.base.estimator import Classifier
from sapwood.base.parameters import GROWTH_CONSTRAINTS, POSITIVE_REAL, Constraints, resolve_limit
from sapwood.base.sklearn_compat import Interval, StrOptions
from sapwood.criteria.impurities import EntropyCriterion
from sapwood.criteria.registry import ENTROPY
from sapwood.data.bins import bin_table
from sapwood.data.costs import Costs, compute_cost_class_weights
from sapwood.data.table import Table
from sapwood.data.training import TrainingData, prepare_training_data
from sapwood.engines.exact.config import GrowerConfig
from sapwood.engines.exact.splitter.c45 import C45_TOLERANCE, C45Splitter, find_averaged_features
from sapwood.engines.exact.splitter.factory import create_splitter
from sapwood.engines.exact.splitter.splitters import Splitter
from sapwood.engines.exact.trainer import TreeTrainer, create_subset
from sapwood.engines.params import EVERY_CATEGORY, GrowthParams
from sapwood.model.model import DecisionRule
from sapwood.model.tree import Tree
from sapwood.prune.error_estimate import collapse_redundant_splits
from sapwood.prune.pessimistic import prune_pessimistically, scale_weights_to_rows
from sapwood.tree.base_tree import (
    BaseTree,
    PruningResult,
    TreeFitSetup,
    choose_thread_count,
    create_task,
)
from sapwood.utils.typing import (
    FeatureSelection,
    MatrixLike,
    TargetLike,
    WeightLike,
)

QUINLAN_CONSTRAINTS: Constraints = {
    "max_depth": GROWTH_CONSTRAINTS["max_depth"],
    "categorical_features": GROWTH_CONSTRAINTS["categorical_features"],
    "n_jobs": GROWTH_CONSTRAINTS["n_jobs"],
    "costs": [Mapping, None],
}


class BaseQuinlanTree(BaseTree, Classifier):
    """A single-output tree grown on entropy, with one branch for every category."""

    criterion: ClassVar = "entropy"  # scikit-learn's `plot_tree` labels the impurity with it
    _class_tie_margin: ClassVar[float] = 0.0  # by which a later class must be more probable to win
    costs: Costs | None

    def _create_splitter(
        self, params: GrowthParams, data: TrainingData
    ) -> tuple[Splitter, GrowthParams]:
        """Return the splitter, and `params` with the flags that it needs."""
        raise NotImplementedError

    def _read_training_data(
        self, X: MatrixLike | Table, y: TargetLike, sample_weight: WeightLike | None
    ) -> TrainingData:
        return prepare_training_data(
            X,
            y,
            sample_weight,
            is_classifier=True,
            categorical_features=self.categorical_features,
            costs=self.costs,
            multi_output=False,
        )

    def _create_setup(self, data: TrainingData) -> TreeFitSetup:
        table = data.table
        target = data.target
        params = GrowthParams(
            monotonic_constraints=np.zeros(len(table.schema), np.int8),
            max_features=len(table.schema),
            max_depth=resolve_limit(self.max_depth),
            categorical_split=EVERY_CATEGORY,
        )
        splitter, params = self._create_splitter(params, data)
        binned_data = bin_table(table, choose_thread_count(table, self.n_jobs))
        trainer = TreeTrainer(
            table,
            GrowerConfig(splitter, binned_data, target.targets, params),
            create_task(data, ENTROPY.impurity_name),
            cost_class_weights=compute_cost_class_weights(data.costs, target),
        )
        subset = create_subset(table.n_rows, data.weights, 0)
        decision = DecisionRule.with_cost_tolerance(
            target.order, data.costs, self._class_tie_margin
        )
        return TreeFitSetup(trainer, subset, target, decision)


class ID3Classifier(BaseQuinlanTree):
    """ID3: information gain, one branch for each category, and no pruning.

    Numerical features are split at thresholds. A branch that no training row takes predicts as its
    parent does, and missing categories get a branch of their own.

    Parameters
    ----------
    max_depth : int, default=None
        The maximum number of splits between the root and a leaf. None sets no limit.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The names, indices or boolean mask of numeric features to treat as categorical. Text,
        boolean and categorical columns need not be listed.
    costs : dict, default=None
        Misclassification costs. `{"bad": 5}` makes every error on a true "bad" cost 5, and `{"bad":
        {"good": 5}}` only predicting "good" for it. Other errors cost 1. Costs affect growth,
        pruning and `predict`; probabilities remain class frequencies.
    n_jobs : int, default=None
        The number of threads. None uses the cores available to the process, and -1 all of them. The
        fitted model does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    n_classes_ : int
        The number of classes.
    model_ : Model
        The trees and the schema of the features, as plain arrays.
    n_features_in_ : int
        The number of features seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names. Set only if X had column names.
    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which features are unordered categories; None if there are none.
    n_outputs_ : int
        The number of columns of y.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's fraction of the total impurity decrease.
    max_features_ : int
        The number of features considered at each node.
    tree_ : TreeView
        A read-only view with the arrays of scikit-learn's `tree_`. Available only if every split is
        binary and sends each row to one child.

    Examples
    --------
    >>> from sapwood import ID3Classifier
    >>> X = [["sunny"], ["overcast"], ["rain"], ["sunny"]]
    >>> model = ID3Classifier().fit(X, ["no", "yes", "yes", "no"])
    >>> model.get_n_leaves()
    3
    >>> model.predict([["overcast"]]).tolist()
    ['yes']
    """

    _parameter_constraints: ClassVar = QUINLAN_CONSTRAINTS

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        categorical_features: FeatureSelection | None = "from_dtype",
        costs: Costs | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store_params(locals())

    def _create_splitter(
        self, params: GrowthParams, data: TrainingData
    ) -> tuple[Splitter, GrowthParams]:
        return create_splitter(ENTROPY.name, params)


class C45Classifier(BaseQuinlanTree):
    """C4.5, giving the trees of Weka's J48.

    It splits by gain ratio, with one branch for each category. A row with a missing value goes down
    every branch as a fractional instance, in fitting and in prediction.

    Parameters
    ----------
    confidence : float, default=0.25
        The confidence factor of the pessimistic error estimate, J48's `-C`. Smaller values prune
        more.
    min_branch_weight : float, default=2
        The weight that at least two branches of a split must have, J48's `-M`.
    prune : "pessimistic" or None, default="pessimistic"
        Whether to apply error-based pruning. Either way, a subtree that makes as many training
        errors as a leaf is collapsed.
    max_depth : int, default=None
        The maximum number of splits between the root and a leaf. None sets no limit.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The names, indices or boolean mask of numeric features to treat as categorical. Text,
        boolean and categorical columns need not be listed.
    costs : dict, default=None
        Misclassification costs. `{"bad": 5}` makes every error on a true "bad" cost 5, and `{"bad":
        {"good": 5}}` only predicting "good" for it. Other errors cost 1. Costs affect growth,
        pruning and `predict`; probabilities remain class frequencies.
    n_jobs : int, default=None
        The number of threads. None uses the cores available to the process, and -1 all of them. The
        fitted model does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    n_classes_ : int
        The number of classes.
    model_ : Model
        The trees and the schema of the features, as plain arrays.
    n_features_in_ : int
        The number of features seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names. Set only if X had column names.
    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which features are unordered categories; None if there are none.
    n_outputs_ : int
        The number of columns of y.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's fraction of the total impurity decrease.
    max_features_ : int
        The number of features considered at each node.
    tree_ : TreeView
        A read-only view with the arrays of scikit-learn's `tree_`. Available only if every split is
        binary and sends each row to one child.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sapwood import C45Classifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = C45Classifier().fit(X, y)
    >>> model.get_n_leaves()
    5
    >>> model.score(X, y)
    0.98
    """

    _class_tie_margin = C45_TOLERANCE
    _parameter_constraints: ClassVar = {
        **QUINLAN_CONSTRAINTS,
        "confidence": [Interval(Real, 1e-12, 1.0, closed="left")],
        "min_branch_weight": [POSITIVE_REAL],
        "prune": [StrOptions({"pessimistic"}), None],
    }
    confidence: float
    min_branch_weight: float
    prune: str | None

    def __init__(
        self,
        *,
        confidence: float = 0.25,
        min_branch_weight: float = 2,
        prune: str | None = "pessimistic",
        max_depth: int | None = None,
        categorical_features: FeatureSelection | None = "from_dtype",
        costs: Costs | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store_params(locals())

    def _create_splitter(
        self, params: GrowthParams, data: TrainingData
    ) -> tuple[Splitter, GrowthParams]:
        is_averaged = find_averaged_features(data.table.schema.n_categories, data.table.n_rows)
        splitter = C45Splitter(
            EntropyCriterion(), float(self.min_branch_weight), data.target.n_declared, is_averaged
        )
        return splitter, params._replace(scores_every_feature=True, is_fractional=True)

    def _create_setup(self, data: TrainingData) -> TreeFitSetup:
        setup = super()._create_setup(data)
        return setup._replace(trainer=scale_weights_to_rows(setup.trainer, setup.subset))

    def _prune_tree(self, setup: TreeFitSetup, tree: Tree, n_threads: int) -> PruningResult:
        trainer, subset, _, decision = setup
        tree = collapse_redundant_splits(tree, trainer.cost_class_weights, decision.costs)
        tree = _round_thresholds_down(tree, trainer.table, subset.indices)
        if self.prune is not None:
            tree = prune_pessimistically(trainer, subset, tree, self.confidence, decision.costs)
        return PruningResult(tree, {})


def _round_thresholds_down(tree: Tree, table: Table, row_indices: np.ndarray) -> Tree:
    """Lower each threshold to the nearest training value of its feature, as C4.5 does."""
    nodes = tree.nodes.copy()
    is_numerical_split = ~tree.is_leaf & (tree.n_routes == 0)
    for feature in np.unique(nodes["feature"][is_numerical_split]).tolist():
        sorted_keys = np.sort(table.read_column_keys(feature)[row_indices])
        splits_feature = is_numerical_split & (nodes["feature"] == feature)
        key_indices = np.searchsorted(sorted_keys, nodes["cut"][splits_feature], "right") - 1
        nodes["cut"][splits_feature] = sorted_keys[key_indices]
    return replace(tree, nodes=nodes)
