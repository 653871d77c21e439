"""The base class of the single-tree estimators, and typed access to its steps of fitting."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import metadata_routing

from sapwood.base.estimator import Estimator
from sapwood.criteria.registry import get_default_criterion
from sapwood.data.alignment import warn_if_misaligned
from sapwood.data.bins import bin_table
from sapwood.data.table import Table
from sapwood.data.targets import Target
from sapwood.data.training import TrainingData
from sapwood.engines.exact.config import GrowerConfig
from sapwood.engines.exact.splitter.factory import create_splitter
from sapwood.engines.exact.trainer import TreeTrainer, WeightedSubset, create_subset
from sapwood.engines.params import GrowthParams
from sapwood.model.model import DecisionRule, Model
from sapwood.model.tree import Task, Tree
from sapwood.tree.decision_path import build_decision_path
from sapwood.tree.tree_view import TreeView
from sapwood.utils.display import render_tree
from sapwood.utils.threads import resolve_thread_count
from sapwood.utils.typing import FeatureSelection, MatrixLike, TargetLike, WeightLike

MIN_PARALLEL_CELLS = 1 << 15  # a smaller table is fitted before a second thread has started


class TreeFitSetup(NamedTuple):
    """The binned training data and the configuration that trees are grown from."""

    trainer: TreeTrainer
    subset: WeightedSubset
    target: Target
    decision: DecisionRule

    def build_model(self, trees: list[Tree]) -> Model:
        """Return the model that averages `trees`."""
        arrays = self.target.targets
        output_count = int(arrays.class_starts[-1]) or len(arrays.values)
        return Model(
            self.trainer.table.schema,
            tuple(trees),
            self.target.classes,
            np.zeros(output_count),
            divisor=float(len(trees)),
            decision=self.decision,
            target_name=self.target.name,
        )


class PruningResult(NamedTuple):
    """A pruned tree, and the fitted attributes that pruning adds."""

    tree: Tree
    fitted_attributes: dict[str, Any]


def create_task(data: TrainingData, impurity_name: str) -> Task:
    """Return the `Task` that all trees fitted to `data` share."""
    class_starts = tuple(data.target.targets.class_starts.tolist())
    return Task(impurity_name, class_starts, data.table.schema.n_categories >= 0)


def choose_thread_count(table: Table, n_jobs: int | None) -> int:
    """Return the number of threads for one tree: 1 for a small table, whatever `n_jobs`."""
    is_large = table.n_rows * len(table.schema) >= MIN_PARALLEL_CELLS
    return resolve_thread_count(n_jobs) if is_large else 1


class BaseTree(Estimator):
    """A single tree. Subclasses read the input, configure the engine and prune the result."""

    __metadata_request__fit = {"check_input": metadata_routing.UNUSED}  # noqa: RUF012
    __metadata_request__predict = __metadata_request__fit
    __metadata_request__predict_proba = __metadata_request__fit

    max_depth: int | None
    categorical_features: FeatureSelection | None
    max_features_: int

    def _read_training_data(
        self, X: MatrixLike | Table, y: TargetLike, sample_weight: WeightLike | None
    ) -> TrainingData:
        """Call `prepare_training_data` with this estimator's parameters."""
        raise NotImplementedError

    def _create_setup(self, data: TrainingData) -> TreeFitSetup:
        """Bin the features and configure the exact engine."""
        raise NotImplementedError

    def _prune_tree(self, setup: TreeFitSetup, tree: Tree, n_threads: int) -> PruningResult:
        return PruningResult(tree, {})

    def fit(
        self,
        X: MatrixLike,
        y: TargetLike,
        sample_weight: WeightLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Grow the tree, and prune it if the parameters ask for that.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Text, categorical and missing values need no encoding.
        y : array-like of shape (n_samples,)
            The classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. A row of weight 0 is ignored.
        check_input : bool, default=True
            Accepted for compatibility with scikit-learn. The input is always validated.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_params()
        warn_if_misaligned(X, y, sample_weight)
        setup = prepare_tree_fit(self, X, y, sample_weight)
        n_threads = choose_thread_count(setup.trainer.table, self.n_jobs)
        tree, fitted_attributes = grow_pruned_tree(self, setup, n_threads)
        self._set_fitted_state(
            setup.build_model([tree]),
            max_features_=setup.trainer.config.params.max_features,
            **fitted_attributes,
        )
        return self

    def predict(self, X: MatrixLike, check_input: bool = True) -> np.ndarray:
        """Predict the class or the value of each row.

        A classifier predicts the most probable class or, with `costs`, the class of lowest
        expected cost.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to predict. Named columns are matched by name. A Dask collection gives a
            lazy Dask result.
        check_input : bool, default=True
            Accepted for compatibility with scikit-learn. The input is always validated.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions.
        """
        return Estimator.predict(self, X)

    def apply(self, X: MatrixLike, check_input: bool = True) -> np.ndarray:
        """Return the leaf that each row reaches.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to send down the tree.
        check_input : bool, default=True
            Accepted for compatibility with scikit-learn. The input is always validated.

        Returns
        -------
        leaves : ndarray of shape (n_samples,)
            Node indices. Nodes are numbered in preorder.
        """
        return self._find_leaves(X)[:, 0]

    def decision_path(self, X: MatrixLike, check_input: bool = True) -> sparse.csr_matrix:
        """Return the nodes that each row passes through.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to send down the tree.
        check_input : bool, default=True
            Accepted for compatibility with scikit-learn. The input is always validated.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            1 for each node from the root to the row's leaf, in CSR format.
        """
        return build_decision_path(self._get_fitted_model().trees[0], self.apply(X))

    def get_depth(self) -> int:
        """Return the depth of the tree.

        Returns
        -------
        depth : int
            The largest number of splits between the root and a leaf.
        """
        return int(self._get_fitted_model().trees[0].topology.depth.max())

    def get_n_leaves(self) -> int:
        """Return the number of leaves.

        Returns
        -------
        n_leaves : int
            The number of nodes without children.
        """
        return int(self._get_fitted_model().trees[0].is_leaf.sum())

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's fraction of the total impurity decrease."""
        return self._get_fitted_model().trees[0].compute_feature_importances()

    @property
    def tree_(self) -> TreeView:
        """A read-only view of a binary tree, with the arrays of scikit-learn's `tree_`."""
        return self._get_or_compute_derived("view", TreeView)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Show a fitted tree as a picture in notebooks."""
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return render_tree(self)


def read_tree_data(
    estimator: BaseTree, X: MatrixLike | Table, y: TargetLike, sample_weight: WeightLike | None
) -> TrainingData:
    """Validate and encode the input as `estimator.fit` does."""
    return estimator._read_training_data(X, y, sample_weight)


def create_tree_setup(estimator: BaseTree, data: TrainingData) -> TreeFitSetup:
    """Bin `data` and configure the exact engine from the estimator's parameters."""
    return estimator._create_setup(data)


def prepare_tree_fit(
    estimator: BaseTree,
    X: MatrixLike | Table,
    y: TargetLike,
    sample_weight: WeightLike | None = None,
) -> TreeFitSetup:
    """Return the trainer, rows, target and decision rule that `estimator.fit` would use."""
    return create_tree_setup(estimator, read_tree_data(estimator, X, y, sample_weight))


def grow_pruned_tree(estimator: BaseTree, setup: TreeFitSetup, n_threads: int) -> PruningResult:
    """Grow one tree on `setup.subset`, and prune it as the estimator's parameters specify."""
    tree = setup.trainer.grow_trees([setup.subset], n_threads)[0]
    return estimator._prune_tree(setup, tree, n_threads)


def prepare_default_fit(data: TrainingData, n_jobs: int | None = None) -> TreeFitSetup:
    """Return the setup of a tree with default parameters, as row hashing needs it."""
    table = data.table
    criterion = get_default_criterion("classification" if data.target.classes else "regression")
    params = GrowthParams(np.zeros(len(table.schema), np.int8), max_features=len(table.schema))
    splitter, params = create_splitter(criterion.name, params)
    binned_data = bin_table(table, choose_thread_count(table, n_jobs))
    config = GrowerConfig(splitter, binned_data, data.target.targets, params)
    trainer = TreeTrainer(table, config, create_task(data, criterion.impurity_name))
    subset = create_subset(table.n_rows, data.weights, 0)
    return TreeFitSetup(trainer, subset, data.target, DecisionRule(data.target.order))
