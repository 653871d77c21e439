"""Quantile regression forests (Meinshausen, 2006)."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from sapwood.data.alignment import warn_if_misaligned
from sapwood.data.table import Table
from sapwood.data.targets import require_single_output
from sapwood.data.training import TrainingData
from sapwood.distributed.partitions import is_collection, map_partitions
from sapwood.ensemble.base_forest import ForestRegressor
from sapwood.ensemble.leaf_targets import (
    build_leaf_targets,
    find_quantile_ranks,
    sort_ranks_by_leaf,
)
from sapwood.ensemble.oob_scores import OobScore
from sapwood.model.topology import counts_to_offsets
from sapwood.model.tree import Tree
from sapwood.tree.leaf_intervals import check_coverage
from sapwood.utils.threads import map_threads, resolve_thread_count
from sapwood.utils.typing import (
    FeatureSelection,
    MatrixLike,
    RandomStateLike,
    TargetLike,
    WeightLike,
)

type Quantiles = float | Sequence[float] | np.ndarray

MIN_BLOCK_ROWS = 256  # fewer are not worth another thread
MAX_BLOCK_LEAVES = 1 << 21  # rows times trees; bounds the memory of one thread's leaf indices


def _read_quantiles(name: str, quantiles: Quantiles) -> np.ndarray:
    values = np.asarray(quantiles)
    is_numeric = values.dtype.kind in "iuf" and values.ndim <= 1 and values.size > 0
    if not (is_numeric and np.all((values >= 0) & (values <= 1))):
        raise ValueError(
            f"{name} must be a number from 0 to 1, or a list of them; got {quantiles!r}."
        )
    return values.astype(np.float64)


class RandomForestQuantileRegressor(ForestRegressor):
    """A random forest that predicts any quantile of the target from one fit.

    The trees are those of `RandomForestRegressor`. A row's distribution is the mean, over the
    trees, of the weighted distribution of all training targets in its leaf. Quantiles never cross.

    The fitted model holds every training target, and so does its model file or pickle.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    default_quantiles : float, list of float or None, default=None
        What `predict` returns without `quantiles`. None is the forest's mean, which is also what
        exports, SHAP values and out-of-bag scores always use.
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The loss that splits reduce. Leaves predict the median under "absolute_error", and otherwise
        the mean. "poisson" requires y >= 0. "friedman_mse" is an alias of "squared_error".
    max_depth : int, default=None
        The maximum number of splits between the root and a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        The minimum number of rows in a node that is split. A float is a fraction of the training
        rows.
    min_samples_leaf : int or float, default=5
        The minimum number of rows in each child of a split. A float is a fraction of the training
        rows. With smaller leaves, intervals are often too narrow.
    min_weight_fraction_leaf : float, default=0.0
        The minimum weight of each child of a split, as a fraction of the total sample weight.
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
        The number of features drawn at random for each node: a count, a fraction, or the square
        root or base-2 logarithm of the number of features. None uses all of them.
    max_leaf_nodes : int, default=None
        The maximum number of leaves. If it is set, the node with the largest impurity decrease is
        split first.
    min_impurity_decrease : float, default=0.0
        A node is split only if its impurity decrease, times its fraction of the total weight, is at
        least this value.
    bootstrap : bool, default=True
        Whether each tree is grown on rows drawn with replacement, in proportion to their weights.
        If False, every tree gets all rows.
    oob_score : bool or callable, default=False
        Whether to score each training row with the trees that did not draw it; requires
        `bootstrap=True`. True uses R². A callable is `metric(y_true, y_pred)`.
    n_jobs : int, default=None
        The number of threads. None uses the cores available to the process, and -1 all of them. The
        fitted model does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the rows and features that each tree draws, and the breaking of ties between splits.
    verbose : int, default=0
        If non-zero, `fit` prints the number of trees and threads to standard error.
    ccp_alpha : float, default=0.0
        The complexity parameter of minimal cost-complexity pruning: the penalty for each leaf, in
        units of impurity. 0 prunes nothing.
    max_samples : int or float, default=None
        The number of draws for each tree; requires `bootstrap=True`. A float is a fraction of the
        total weight. None is the number of rows of non-zero weight.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The names, indices or boolean mask of numeric features to treat as categorical. Text,
        boolean and categorical columns need not be listed.
    categorical_split : {"subset", "multiway", "one_hot"}, default="subset"
        How a categorical feature is split: into two subsets, into one branch for each category, or
        into one category and the rest.
    categorical_penalty : float, default=1.0
        Scales the penalty for chance gain on a feature that has more than 8 categories at a node. 0
        disables the penalty.

    Attributes
    ----------
    model_ : Model
        The trees and the schema of the features, as plain arrays.
    n_features_in_ : int
        The number of features seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names. Set only if X had column names.
    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which features are unordered categories; None if there are none.
    n_outputs_ : int
        Always 1.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's fraction of the impurity decrease, averaged over the trees.
    estimator_ : estimator
        An unfitted tree with the members' parameters.
    estimators_ : list of estimators
        The fitted trees.
    seeds_ : ndarray of shape (n_trees,)
        The seed of each tree.
    estimators_samples_ : list of ndarray
        The indices of the training rows that each tree drew, with repeats.
    bootstrap_ : Bootstrap or None
        What is needed to repeat each tree's draws; None with `bootstrap=False`.
    n_training_rows_ : int
        The number of rows in the last fit.
    is_foreign_ : ndarray of shape (n_trees,)
        All False, since every tree is grown on the rows of the last fit.
    sorted_targets_ : ndarray of shape (n_samples,)
        The targets of the training rows of positive weight, ascending. A rank is an index into it.
    target_weights_ : ndarray of shape (n_samples,) or None
        Their sample weights; None if `fit` had none.
    leaf_ranks_ : ndarray of shape (n_trees * n_samples,)
        The ranks of the targets in each leaf of each tree.
    leaf_sizes_ : ndarray of shape (n_leaves,)
        The number of ranks in each of those leaves.
    oob_score_ : float
        The out-of-bag score. Set only with `oob_score`.
    oob_prediction_ : ndarray of shape (n_samples,)
        The out-of-bag predictions; NaN for a row that every tree drew. Set only with `oob_score`.

    Examples
    --------
    >>> from sapwood import RandomForestQuantileRegressor
    >>> X, y = [["flat"]] * 5 + [["house"]] * 5, [1, 2, 3, 4, 5, 10, 20, 30, 40, 50]
    >>> model = RandomForestQuantileRegressor(random_state=0).fit(X * 10, y * 10)
    >>> model.predict([["flat"], ["house"]], quantiles=[0.1, 0.5, 0.9])
    array([[ 1.,  3.,  5.],
           [10., 30., 50.]])
    """

    _parameter_constraints: ClassVar = {
        **ForestRegressor._parameter_constraints,
        "default_quantiles": [Real, "array-like", None],
    }
    warm_start = False  # earlier trees could have leaves without any of the new rows
    monotonic_cst = None  # it would constrain the mean, but not the quantiles
    default_quantiles: Quantiles | None

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        default_quantiles: Quantiles | None = None,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 5,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: OobScore = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        categorical_features: FeatureSelection | None = "from_dtype",
        categorical_split: str = "subset",
        categorical_penalty: float = 1.0,
    ) -> None:
        self._store_params(locals())

    def _map_leaf_blocks(
        self, table: Table, rows: np.ndarray, function: Callable[[slice, np.ndarray], None]
    ) -> None:
        """Call `function(positions, leaves)` in parallel, on slices of `rows` and their leaves."""
        predictor = self._get_predictor()
        n_threads = resolve_thread_count(self.n_jobs)
        max_block_size = max(1, MAX_BLOCK_LEAVES // len(self.model_.trees))
        block_size = min(max_block_size, max(MIN_BLOCK_ROWS, -(-len(rows) // n_threads)))

        def process_block(start: int) -> None:
            positions = slice(start, start + block_size)
            function(positions, predictor.find_leaves(table.take_rows(rows[positions]), 1))

        map_threads(process_block, range(0, len(rows), block_size), n_threads)

    def _store_leaf_targets(self, data: TrainingData) -> None:
        (targets,) = data.target.targets.values
        weights = data.weights
        rows = np.argsort(targets) if weights is None else np.lexsort((weights, targets))
        if weights is not None:
            rows = rows[weights[rows] > 0]
        trees = self.model_.trees
        ranks = np.empty((len(trees), len(rows)), np.uint32)  # holds the leaves until it is sorted

        def store_leaves(positions: slice, leaves: np.ndarray) -> None:
            ranks[:, positions] = leaves.T

        def sort_tree(tree_index: int) -> np.ndarray:
            tree = trees[tree_index]
            leaves = ranks[tree_index].copy()
            node_sizes = np.bincount(leaves, minlength=len(tree.nodes))
            sort_ranks_by_leaf(leaves, counts_to_offsets(node_sizes), ranks[tree_index])
            return node_sizes[tree.is_leaf].astype(np.uint32)

        self._map_leaf_blocks(data.table, rows, store_leaves)
        leaf_sizes = map_threads(sort_tree, range(len(trees)), resolve_thread_count(self.n_jobs))
        self.sorted_targets_ = targets[rows]
        self.target_weights_ = None if weights is None else weights[rows]
        self.leaf_ranks_ = ranks.ravel()
        self.leaf_sizes_ = np.concatenate(leaf_sizes)

    def fit(self, X: MatrixLike, y: TargetLike, sample_weight: WeightLike | None = None) -> Self:
        """Grow the trees, and record which training targets fall in each leaf.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Text, categorical and missing values need no encoding.
        y : array-like of shape (n_samples,)
            The target values.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights, which apply to both growth and the quantiles.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_params()
        if self.default_quantiles is not None:
            _read_quantiles("default_quantiles", self.default_quantiles)
        warn_if_misaligned(X, y, sample_weight)
        data = self._read_training_data(X, y, sample_weight)
        require_single_output(data.target)
        forest = copy.copy(self)  # so that an interrupted fit changes nothing
        table: Any = data.table  # already encoded, so it is not read twice
        ForestRegressor.fit(forest, table, y, sample_weight)
        forest._store_leaf_targets(data)
        self.__dict__ = forest.__dict__
        return self

    def _replace_trees(
        self, trees: tuple[Tree, ...], seeds: np.ndarray, old_indices: np.ndarray
    ) -> None:
        raise ValueError("estimators_ of a quantile forest is read-only: its leaves hold targets.")

    def _predict_quantiles(self, X: MatrixLike, quantiles: np.ndarray) -> np.ndarray:
        table = self._convert_features(X)
        targets = self._get_or_compute_derived(
            "leaf_targets",
            lambda model: build_leaf_targets(
                model, self.leaf_ranks_, self.leaf_sizes_, self.target_weights_
            ),
        )
        result = np.empty((table.n_rows, quantiles.size))

        def store_quantiles(positions: slice, leaves: np.ndarray) -> None:
            ranks = find_quantile_ranks(targets, leaves, quantiles.ravel())
            result[positions] = self.sorted_targets_[ranks]

        self._map_leaf_blocks(table, np.arange(table.n_rows), store_quantiles)
        return result if quantiles.ndim else result[:, 0]

    def predict(self, X: MatrixLike, quantiles: Quantiles | None = None) -> np.ndarray:
        """Predict quantiles of the target, or its mean.

        A quantile is the lowest training target at which the row's distribution reaches it.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to predict. Named columns are matched by name. A Dask collection gives a
            lazy Dask result.
        quantiles : float or list of float, default=None
            Numbers from 0 to 1, in any order. None uses `default_quantiles`.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_quantiles)
            One column for each element of a list. The mean if `default_quantiles` is None too.
        """
        if quantiles is None:
            quantiles = self.default_quantiles
        if quantiles is None:
            return super().predict(X)
        values = _read_quantiles("quantiles", quantiles)
        if not is_collection(X):
            return self._predict_quantiles(X, values)
        self._get_fitted_model()
        predict_partition = partial(copy.copy(self)._predict_quantiles, quantiles=values)
        column_labels = values if values.ndim else None
        return map_partitions(predict_partition, X, np.empty((0, *values.shape)), column_labels)

    def predict_interval(self, X: MatrixLike, coverage: float = 0.9) -> np.ndarray:
        """Predict an interval for each row's target, with equal probability in both tails.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to predict.
        coverage : float, default=0.9
            The intended fraction of new targets that lie within their bounds.

        Returns
        -------
        bounds : ndarray of shape (n_samples, 2)
            The quantiles (1 - coverage) / 2 and (1 + coverage) / 2.
        """
        coverage = check_coverage("coverage", coverage)
        return self.predict(X, [(1 - coverage) / 2, (1 + coverage) / 2])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
