"""Growing and pruning CART trees from scikit-learn's parameters."""

from typing import Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils import Bunch

from sapwood.base.parameters import (
    CATEGORICAL_SPLITS,
    resolve_limit,
    resolve_max_features,
    resolve_min_samples,
    resolve_monotonic_constraints,
)
from sapwood.criteria.registry import get_criterion
from sapwood.data.alignment import warn_if_misaligned
from sapwood.data.bins import bin_table
from sapwood.data.costs import compute_cost_class_weights
from sapwood.data.matrix import read_feature_matrix
from sapwood.data.training import TrainingData
from sapwood.distributed.partitions import is_collection
from sapwood.engines.exact.config import GrowerConfig, can_grow_from_matrix
from sapwood.engines.exact.splitter.factory import create_splitter
from sapwood.engines.exact.splitter.penalty import find_copy_counts
from sapwood.engines.exact.trainer import TreeTrainer, WeightedSubset, create_subset
from sapwood.engines.params import GrowthParams
from sapwood.model.model import DecisionRule
from sapwood.model.tree import Tree
from sapwood.prune.cost_complexity import (
    compute_impurity_risk,
    compute_pruning_path,
    prune_at_alpha,
)
from sapwood.prune.cross_validation import ValidatedSubtrees, prune_by_validation
from sapwood.prune.error_estimate import CONFIDENCE, collapse_redundant_splits
from sapwood.prune.fold_schemes import FoldScheme
from sapwood.prune.folds import CrossValidator
from sapwood.prune.group_folds import encode_groups
from sapwood.prune.pessimistic import prune_pessimistically, scale_weights_to_rows
from sapwood.tree.base_tree import (
    PruningResult,
    TreeFitSetup,
    choose_thread_count,
    create_task,
    prepare_tree_fit,
)
from sapwood.tree.cart_params import CartParams
from sapwood.utils.typing import MatrixLike, TargetLike, WeightLike

SUBTREE_SEQUENCE_KEY = "subtree_sequence"  # in `Model.derived`


def prune_by_error_estimate(setup: TreeFitSetup, subset: WeightedSubset, tree: Tree) -> Tree:
    """Apply `prune="pessimistic"` to a tree grown on `subset`, which is part of `setup.subset`."""
    if setup.target.n_outputs > 1:
        raise ValueError('prune="pessimistic" needs a single output; use prune="cv".')
    costs = setup.decision.costs
    trainer = scale_weights_to_rows(setup.trainer, setup.subset)
    tree = collapse_redundant_splits(tree, trainer.cost_class_weights, costs)
    return prune_pessimistically(trainer, subset, tree, CONFIDENCE, costs)


class BaseDecisionTree(MultiOutputMixin, CartParams):
    """The base class of `DecisionTreeClassifier` and `DecisionTreeRegressor`."""

    def _resolve_monotonic_constraints(self, data: TrainingData) -> np.ndarray:
        classes = data.target.classes
        if self.monotonic_cst is not None:
            if data.target.n_outputs > 1:
                raise ValueError(
                    "Monotonicity constraints are not supported with multiple outputs."
                )
            if classes and len(classes[0]) > 2:
                raise ValueError(
                    "Monotonicity constraints are not supported with multiclass classification."
                )
        constraints = resolve_monotonic_constraints(self.monotonic_cst, data.table.schema)
        # `monotonic_cst` refers to the second class, but the engine scores the first.
        return -constraints if classes else constraints

    def _create_growth_params(self, data: TrainingData) -> GrowthParams:
        table = data.table
        min_samples_leaf = resolve_min_samples(self.min_samples_leaf, table.n_rows)
        min_samples_split = resolve_min_samples(self.min_samples_split, table.n_rows)
        return GrowthParams(
            monotonic_constraints=self._resolve_monotonic_constraints(data),
            max_features=resolve_max_features(self.max_features, len(table.schema)),
            max_depth=resolve_limit(self.max_depth),
            max_leaf_nodes=resolve_limit(self.max_leaf_nodes or 0),  # 0 grows depth first
            min_samples_split=max(min_samples_split, 2 * min_samples_leaf),
            min_samples_leaf=min_samples_leaf if min_samples_leaf > 1 else 0,  # 0 skips the test
            min_weight_fraction_leaf=float(self.min_weight_fraction_leaf),
            min_impurity_decrease=float(self.min_impurity_decrease),
            categorical_split=CATEGORICAL_SPLITS[self.categorical_split],
            categorical_penalty=float(self.categorical_penalty),
            copy_counts=find_copy_counts(data.sample_weights, table.schema),
        )

    def _create_setup(self, data: TrainingData) -> TreeFitSetup:
        table = data.table
        target = data.target
        criterion = get_criterion(self.criterion)
        is_random = self.splitter == "random"
        splitter, params = create_splitter(
            criterion.name, self._create_growth_params(data), is_random
        )
        n_threads = choose_thread_count(table, self.n_jobs)
        matrix = None
        if can_grow_from_matrix(splitter, target.targets, params):
            matrix = read_feature_matrix(table, n_threads)
        features = matrix or bin_table(table, n_threads)
        config = GrowerConfig(
            splitter, features, target.targets, params, criterion.uses_median, is_random
        )
        trainer = TreeTrainer(
            table,
            config,
            create_task(data, criterion.impurity_name),
            cost_class_weights=compute_cost_class_weights(data.costs, target),
        )
        seed = self._choose_seed(is_random or params.max_features < len(table.schema))
        subset = create_subset(table.n_rows, data.weights, seed)
        decision = DecisionRule.with_cost_tolerance(target.order, data.costs)
        return TreeFitSetup(trainer, subset, target, decision)

    def _validate_subtrees(
        self, setup: TreeFitSetup, tree: Tree, n_threads: int, scheme: FoldScheme
    ) -> ValidatedSubtrees:
        validator = CrossValidator(setup.trainer, setup.subset, self.ccp_alpha).with_scheme(scheme)
        tree = prune_at_alpha(tree, self.ccp_alpha)
        return prune_by_validation(validator, tree, setup.decision, n_threads, self.prune_scoring)

    def _prune_tree(self, setup: TreeFitSetup, tree: Tree, n_threads: int) -> PruningResult:
        if self.prune == "cv":
            subtrees = self._validate_subtrees(setup, tree, n_threads, FoldScheme(self.prune_cv))
            return PruningResult(subtrees.build_chosen_tree(), {"pruning_table_": subtrees.table})
        tree = prune_at_alpha(tree, self.ccp_alpha)
        if self.prune == "pessimistic":
            tree = prune_by_error_estimate(setup, setup.subset, tree)
        return PruningResult(tree, {})

    def _fit_validated(self, setup: TreeFitSetup, groups: TargetLike | None) -> None:
        table = setup.trainer.table
        scheme = FoldScheme(self.prune_cv)
        if groups is not None:
            ranks = encode_groups(groups, table.n_rows, is_time=scheme.is_time_ordered)
            scheme = scheme._replace(groups=ranks)
        n_threads = choose_thread_count(table, self.n_jobs)
        (tree,) = setup.trainer.grow_trees([setup.subset], n_threads)
        subtrees = self._validate_subtrees(setup, tree, n_threads, scheme)
        model = setup.build_model([subtrees.build_chosen_tree()])
        # Not stored, since the leaves of the unpruned tree would disclose single rows.
        model.derived[SUBTREE_SEQUENCE_KEY] = subtrees.sequence
        self._set_fitted_state(
            model,
            max_features_=setup.trainer.config.params.max_features,
            pruning_table_=subtrees.table,
        )

    def fit(
        self,
        X: MatrixLike,
        y: TargetLike,
        sample_weight: WeightLike | None = None,
        check_input: bool = True,
        *,
        groups: TargetLike | None = None,
    ) -> Self:
        """Grow the tree, and prune it if the parameters ask for that.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Text, categorical and missing values need no encoding. A Dask
            collection stays on its workers, and the tree is then grown from at most 255 bins
            per feature instead of exactly.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The classes or the target values.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. A row of weight 0 is ignored.
        check_input : bool, default=True
            Accepted for compatibility with scikit-learn. The input is always validated.
        groups : array-like of shape (n_samples,), default=None
            Each row's group, which no fold of `prune="cv"` divides; with `prune_cv="time"`, its
            time. Ignored unless `prune="cv"`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if not is_collection(X):
            if self.prune != "cv":
                return super().fit(X, y, sample_weight)
            self._check_params()
            warn_if_misaligned(X, y, sample_weight)
            self._fit_validated(prepare_tree_fit(self, X, y, sample_weight), groups)
            return self
        from sapwood.tree.binned_tree import fit_binned  # exact fits skip the histogram engine

        self._check_params()
        model = fit_binned(self, X, y, sample_weight)
        max_features = resolve_max_features(self.max_features, len(model.schema))
        self._set_fitted_state(model, max_features_=max_features)
        return self

    def cost_complexity_pruning_path(
        self, X: MatrixLike, y: TargetLike, sample_weight: WeightLike | None = None
    ) -> Bunch:
        """Grow the full tree and compute its minimal cost-complexity pruning path.

        The estimator itself is not fitted or changed.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The classes or the target values.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.

        Returns
        -------
        path : Bunch
            `ccp_alphas` has the increasing values of `ccp_alpha` at which a subtree is pruned,
            and `impurities` has the total weighted impurity of the leaves at each.
        """
        self._check_params()
        setup = prepare_tree_fit(self, X, y, sample_weight)
        n_threads = choose_thread_count(setup.trainer.table, self.n_jobs)
        tree = setup.trainer.grow_trees([setup.subset], n_threads)[0]
        path = compute_pruning_path(tree, compute_impurity_risk(tree))
        return Bunch(ccp_alphas=path.alphas, impurities=path.risks)
