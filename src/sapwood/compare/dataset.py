"""The rows on which criteria are compared, with the groups and strata of their folds."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from sapwood.base.sklearn_compat import safe_indexing
from sapwood.data.alignment import warn_if_misaligned
from sapwood.data.sample_weights import read_weights
from sapwood.data.table import Table
from sapwood.data.targets import read_classes, read_values
from sapwood.data.training import prepare_training_data
from sapwood.engines.exact.row_hash import hash_rows, shuffle_stratified
from sapwood.engines.exact.trainer import create_subset
from sapwood.ensemble.base_ensemble import BaseTreeEnsemble, prepare_ensemble_fit
from sapwood.evaluation.cross_validation import get_target_vector
from sapwood.evaluation.duplicates import find_original_rows
from sapwood.tree.base_tree import BaseTree, TreeFitSetup, prepare_default_fit, prepare_tree_fit
from sapwood.utils.typing import MatrixLike, TargetLike, WeightLike


@dataclass(frozen=True)
class Dataset:
    """Rows to fit on or to score."""

    X: MatrixLike | Table
    y: TargetLike  # not encoded, because `costs` and `class_weight` refer to its labels
    weights: np.ndarray | None
    y_true: np.ndarray  # y as values, or as indices into `classes`
    groups: np.ndarray  # only duplicates share a group
    classes: np.ndarray | None

    def __len__(self) -> int:
        return len(self.y_true)

    @property
    def strata(self) -> np.ndarray:
        """The class indices, or a single stratum for regression."""
        return np.zeros(len(self), np.intp) if self.classes is None else self.y_true

    def take_rows(self, rows: np.ndarray) -> Self:
        """Return the dataset of these row indices."""
        return type(self)(
            X=self.X.take_rows(rows) if isinstance(self.X, Table) else safe_indexing(self.X, rows),
            y=safe_indexing(self.y, rows),
            weights=None if self.weights is None else self.weights[rows],
            y_true=self.y_true[rows],
            groups=self.groups[rows],
            classes=self.classes,
        )

    def sample_rows(self, max_rows: int, seed: int) -> Self:
        """Return a random sample of at most `max_rows` rows."""
        shuffled = shuffle_stratified(self.groups, np.zeros(len(self)), seed)
        return self.take_rows(np.sort(shuffled[:max_rows]))

    def fit_estimator(self, estimator: BaseEstimator) -> BaseEstimator:
        """Fit `estimator` on these rows and return it."""
        if self.weights is None:
            return estimator.fit(self.X, self.y)
        return estimator.fit(self.X, self.y, sample_weight=self.weights)


def prepare_dataset(
    estimator: BaseEstimator, X: MatrixLike | Table, y: TargetLike, sample_weight: WeightLike | None
) -> Dataset:
    """Validate the input of `estimator`, and drop the rows of zero weight."""
    warn_if_misaligned(X, y, sample_weight)
    features = X
    if isinstance(estimator, BaseTree | BaseTreeEnsemble):
        if isinstance(estimator, BaseTree):
            setup = prepare_tree_fit(estimator, X, y, None)
        else:
            setup = prepare_ensemble_fit(estimator, X, y, None)
        features = setup.trainer.table  # encoded once for all fits
        target = setup.target
        groups = _group_by_content(setup)
    else:
        read_target = read_classes if is_classifier(estimator) else read_values
        target = read_target(y, _count_rows(X))
        groups = _group_by_index(estimator, X, y)
    if target.n_outputs > 1:
        raise ValueError(f"y has {target.n_outputs} columns; compare criteria on one at a time.")
    y_true = get_target_vector(target)
    weights = read_weights(sample_weight, len(y_true))
    classes = target.classes[0] if target.classes else None
    dataset = Dataset(features, y, weights, y_true, groups.astype(np.uint64), classes)
    if weights is None or weights.all():
        return dataset
    return dataset.take_rows(np.flatnonzero(weights))


def _count_rows(X: Any) -> int:
    return int(np.shape(X)[0])


def _group_by_content(setup: TreeFitSetup) -> np.ndarray:
    """Return the rank of the hash of each row's original, so that folds ignore the row order."""
    subset = setup.subset
    n_rows = setup.trainer.table.n_rows
    if len(subset.indices) < n_rows:  # a class of zero `class_weight` is still scored
        subset = create_subset(n_rows, None, subset.seed)
    row_hashes = hash_rows(setup.trainer, subset)
    ranks = np.argsort(np.argsort(row_hashes, kind="stable"))
    return ranks[find_original_rows(setup.trainer, subset, row_hashes)]


def _group_by_index(estimator: BaseEstimator, X: MatrixLike | Table, y: TargetLike) -> np.ndarray:
    """Return the index of each row's original, for an estimator of another library."""
    try:
        data = prepare_training_data(X, y, is_classifier=is_classifier(estimator))
    except TypeError, ValueError:  # a pipeline may accept non-tabular input, such as documents
        return np.arange(_count_rows(X))
    setup = prepare_default_fit(data)
    return find_original_rows(setup.trainer, setup.subset, hash_rows(setup.trainer, setup.subset))
