"""The folds of cross-validated pruning. Each is scored at every alpha in one pass."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import NamedTuple

import numpy as np

from sapwood.engines.exact.row_hash import hash_rows, shuffle_stratified
from sapwood.engines.exact.trainer import TreeTrainer, WeightedSubset
from sapwood.model.class_summary import split_into_blocks
from sapwood.model.tree import Tree
from sapwood.prune.cost_complexity import (
    compute_pruning_path,
    find_leaf_ranges,
    prune_at_alpha,
    sum_over_ranges,
)
from sapwood.prune.fold_schemes import (
    FoldScheme,
    list_custom_splits,
)
from sapwood.prune.group_folds import Split, check_group_count, split_by_group, split_by_time
from sapwood.prune.node_losses import (
    NodePredictions,
    RoutedRows,
    route_rows,
    store_row_losses,
    sum_losses,
)
from sapwood.prune.scoring import Scorer
from sapwood.utils.progress import Progress
from sapwood.utils.threads import map_threads


class FoldPlan(NamedTuple):
    """The repeated k-fold cross-validation for tables of up to `max_rows` rows."""

    max_rows: float
    fold_count: int
    repeat_count: int


# With more rows, fewer folds give a stable choice.
FOLD_PLANS = (
    FoldPlan(1000, 10, 3),
    FoldPlan(3000, 10, 1),
    FoldPlan(10_000, 3, 1),
    FoldPlan(np.inf, 2, 1),
)
MIN_GROUP_FOLDS = 5  # groups differ in size, so two folds could be very unequal
TIME_FOLD_COUNT = 5
MAX_HASHED_CATEGORIES = 32
MAX_NOISE_ROWS = 20  # a leaf that saves the root's loss on more rows than this is not noise


@dataclass(frozen=True)
class Fold:
    """A tree, and the rows that were held out of its training."""

    tree: Tree
    leaf_ranges: tuple[np.ndarray, np.ndarray]  # in the alphas at which the tree is scored
    alpha_count: int
    held_out_rows: RoutedRows
    scorer: Scorer
    loss_unit: float  # losses are divided by this, so that their squares stay finite

    def _predict_blocks(self, node_mask: np.ndarray) -> Iterator[NodePredictions]:
        has_rows = self.held_out_rows.starts < self.held_out_rows.stops
        nodes = np.flatnonzero(node_mask & has_rows)
        for block in split_into_blocks(nodes, self.tree.task.class_starts[-1]):
            yield self.scorer.predict_nodes(self.tree, block, self.loss_unit)

    def sum_losses(self, baseline_index: int | None) -> np.ndarray:
        """Return the weighted sums of the rows' losses and of their squares, as [2, alpha].

        With a `baseline_index`, each row's loss at that alpha is subtracted first.
        """
        starts, stops = self.leaf_ranges
        row_count = len(self.held_out_rows.weights)
        rows = self.held_out_rows._replace(baseline_losses=np.zeros(row_count))
        if baseline_index is not None:
            is_baseline_leaf = (starts <= baseline_index) & (baseline_index < stops)
            for predictions in self._predict_blocks(is_baseline_leaf):
                store_row_losses(predictions, rows, rows.baseline_losses)
        node_sums = np.zeros((len(starts), 2))
        for predictions in self._predict_blocks(starts < stops):
            node_sums[predictions.nodes] = sum_losses(predictions, rows)
        return np.array(
            [sum_over_ranges(self.leaf_ranges, sums, self.alpha_count) for sums in node_sums.T]
        )


@dataclass(frozen=True)
class CrossValidator:
    """Grows trees without some of a subset's rows, and scores them on those rows.

    A position is an index into `subset.indices`.
    """

    trainer: TreeTrainer
    subset: WeightedSubset
    ccp_alpha: float
    # Whether held-out targets are clipped to the range of the fold's training targets.
    clips_targets: bool = False
    min_samples_leaf: int | None = None  # if it replaces the estimator's value
    scheme: FoldScheme = field(default_factory=FoldScheme)
    custom_splits: list[Split] | None = None  # `with_scheme` reads them once for all copies

    @property
    def row_count(self) -> int:
        """The number of rows in the subset."""
        return len(self.subset.indices)

    @property
    def plan(self) -> FoldPlan:
        """The numbers of folds and of repeats."""
        if isinstance(self.scheme.cv, Integral):
            return FoldPlan(np.inf, int(self.scheme.cv), 1)
        return next(plan for plan in FOLD_PLANS if self.row_count <= plan.max_rows)

    @property
    def strata(self) -> np.ndarray:
        """The first output's label or value, for every row of the table."""
        targets = self.trainer.config.targets
        return (targets.labels if len(targets.labels) else targets.values)[0]

    def with_scheme(self, scheme: FoldScheme) -> CrossValidator:
        """Return a copy whose folds follow `scheme`."""
        validator = replace(self, scheme=scheme)
        sample_indices = self.subset.indices
        if scheme.is_time_ordered:
            times = sample_indices if scheme.groups is None else scheme.groups[sample_indices]
            splits = split_by_time(times, TIME_FOLD_COUNT)
        elif not isinstance(scheme.cv, Integral | None):
            splits = list_custom_splits(scheme, self.strata, sample_indices)
        elif scheme.groups is not None:
            splits = validator._list_group_splits(scheme.groups[sample_indices])
        else:
            return validator
        return replace(validator, custom_splits=splits)

    def _list_group_splits(self, groups: np.ndarray) -> list[Split]:
        _, fold_count, repeat_count = self.plan
        if self.scheme.cv is None:
            fold_count = max(fold_count, MIN_GROUP_FOLDS)
        else:
            check_group_count(groups, fold_count)
        strata = self.strata[self.subset.indices]
        seeds = range(self.subset.seed, self.subset.seed + repeat_count)
        return [
            split for seed in seeds for split in split_by_group(groups, strata, fold_count, seed)
        ]

    @cached_property
    def weights(self) -> np.ndarray:
        """The weights of the subset's rows, normalized to a sum of 1."""
        weights = np.ones(self.row_count) if self.subset.weights is None else self.subset.weights
        return weights / self.subset.total_weight

    @cached_property
    def permutations(self) -> list[np.ndarray]:
        """For each repeat, the positions shuffled within strata, independent of the row order."""
        subset = self.subset
        row_hashes = hash_rows(self.trainer, subset)
        # An added column of identifiers or free text must not reshuffle the folds, or the chosen
        # size would change although no split uses that column.
        tie_hashes = None
        is_hashed = self.trainer.table.schema.n_categories <= MAX_HASHED_CATEGORIES
        if not is_hashed.all():
            tie_hashes = row_hashes
            row_hashes = hash_rows(self.trainer, subset, feature_mask=is_hashed)
        strata = self.strata[subset.indices]
        return [
            shuffle_stratified(row_hashes, strata, subset.seed + repeat, tie_hashes)
            for repeat in range(self.plan.repeat_count)
        ]

    def list_held_out_positions(self) -> list[np.ndarray]:
        """Return the positions that each stratified fold of each repeat holds out."""
        fold_count = self.plan.fold_count
        return [
            permutation[fold_index::fold_count]
            for permutation in self.permutations
            for fold_index in range(min(fold_count, self.row_count))
        ]

    def list_splits(self) -> list[Split]:
        """Return the training positions and the held-out positions of every fold."""
        if self.custom_splits is not None:
            # The order of the held-out rows fixes the rounding of their sums.
            ranks = np.argsort(self.permutations[0])
            return [(train, test[np.argsort(ranks[test])]) for train, test in self.custom_splits]
        positions = np.arange(self.row_count)
        if self.row_count == 1:  # the only row of a table must also train
            return [(positions, test) for test in self.list_held_out_positions()]
        return [(np.delete(positions, test), test) for test in self.list_held_out_positions()]

    def select_rows(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and weights of the rows in `mask`, in an order that fixes rounding."""
        permutation = self.permutations[0]
        positions = permutation[mask[permutation]]
        return self.subset.indices[positions], self.weights[positions]

    @cached_property
    def training_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The result of `select_rows` for the whole subset."""
        return self.select_rows(np.ones(self.row_count, bool))

    def grow_tree(self, subset: WeightedSubset, n_threads: int = 1) -> Tree:
        """Grow a tree on `subset`, and prune it at `ccp_alpha`."""
        (tree,) = self.trainer.grow_trees([subset], n_threads)
        return prune_at_alpha(tree, self.ccp_alpha)

    def with_min_samples_leaf(self, min_samples_leaf: int) -> CrossValidator:
        """Return a copy whose trees have at least `min_samples_leaf` rows in each leaf."""
        config = self.trainer.config
        params = config.params._replace(
            min_samples_leaf=min_samples_leaf,
            min_samples_split=max(config.params.min_samples_split, 2 * min_samples_leaf),
        )
        trainer = replace(self.trainer, config=config._replace(params=params))
        return replace(self, trainer=trainer, min_samples_leaf=min_samples_leaf)

    def _fit_fold(self, split: Split, scorer: Scorer, alphas: np.ndarray, loss_unit: float) -> Fold:
        """Grow a tree on the training positions of `split`, to be scored at `alphas`."""
        sample_indices = self.subset.indices
        training_positions, held_out = split
        is_training = np.zeros(self.row_count, bool)
        is_training[training_positions] = True
        tree = self.grow_tree(self.subset.select_rows(is_training))
        risk = scorer.compute_risk(tree, *self.select_rows(is_training))
        # A split on noise saves a fixed number of errors, which is a higher rate on fewer rows; a
        # real split saves the same rate. So only the noise term of each alpha is scaled up.
        noise_alphas = np.minimum(alphas, MAX_NOISE_ROWS * loss_unit / self.row_count)
        fold_alphas = alphas + noise_alphas * (self.row_count / is_training.sum() - 1)
        rows = route_rows(tree, self.trainer, sample_indices[held_out], self.weights[held_out])
        if self.clips_targets:  # no subtree predicts beyond the range, so the excess is only noise
            values = self.trainer.config.targets.values[:, sample_indices[is_training]]
            rows.targets.clip(values.min(axis=1), values.max(axis=1), out=rows.targets)
        path = compute_pruning_path(tree, risk.as_leaf, risk.decreases)
        leaf_ranges = find_leaf_ranges(tree, path.node_alphas, fold_alphas)
        return Fold(tree, leaf_ranges, len(alphas), rows, scorer, loss_unit)

    def fit_folds(
        self, scorer: Scorer, alphas: np.ndarray, loss_unit: float, n_threads: int
    ) -> list[Fold]:
        """Fit every fold. `loss_unit` is the training loss of the root."""
        splits = self.list_splits()

        def fit_and_report(split: Split) -> Fold:
            fold = self._fit_fold(split, scorer, alphas, loss_unit)
            progress.advance()
            return fold

        with Progress("Validating", len(splits)) as progress:
            return map_threads(fit_and_report, splits, n_threads)

    def _measure_held_out_weight(self) -> tuple[float, float]:
        """Return the total weight of the folds, and 1 over the effective number of their rows."""
        # Uneven weights count as fewer rows (Kish's effective sample size).
        if self.custom_splits is None:
            return len(self.permutations), np.sort(self.weights**2).sum()
        positions = np.concatenate([test for _, test in self.custom_splits])
        weights = np.sort(self.weights[np.unique(positions)])
        return np.sort(self.weights[positions]).sum(), (weights**2).sum() / weights.sum() ** 2

    def compute_errors(
        self, folds: list[Fold], baseline_index: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean of `Fold.sum_losses` and its standard error, by descending alpha."""
        sums = sum(fold.sum_losses(baseline_index) for fold in folds)
        total_weight, inverse_row_count = self._measure_held_out_weight()
        mean, mean_square = np.flip(sums, axis=1) / total_weight
        variance = np.maximum(mean_square - mean**2, 0.0) * inverse_row_count
        loss_unit = folds[0].loss_unit
        return np.maximum(mean, 0.0) * loss_unit, np.sqrt(variance) * loss_unit
