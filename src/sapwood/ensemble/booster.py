"""Gradient boosting: one Newton step on the loss for each tree, over any source of rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from sapwood.criteria.losses import PINBALL, SOFTMAX
from sapwood.engines.histogram.config import HistogramConfig
from sapwood.engines.histogram.shard import Shard
from sapwood.engines.histogram.sources import LocalShards, Shards, Source
from sapwood.engines.histogram.trainer import HistogramTrainer, open_trainer
from sapwood.engines.histogram.trees import (
    GROWN_NODE,
    GrownTree,
    build_regression_tree,
    concatenate_trees,
)
from sapwood.ensemble.boosting_baseline import compute_baseline, solve_baseline
from sapwood.ensemble.custom_loss import CustomLoss, LossFunction
from sapwood.model.model import Model
from sapwood.model.topology import compute_topology, concatenate_records, counts_to_offsets
from sapwood.model.tree import Task, split_concatenated_trees


class LocalRows(NamedTuple):
    """Live views of the rows of X, then those of X_val, then padding rows of zero weight."""

    y: np.ndarray  # values, or class indices as floats
    sample_weights: np.ndarray  # [training set, then any validation set; row]
    raw_predictions: np.ndarray  # [output, row]; updated in place by every iteration


def _enforce_monotonic_constraints(
    tree: GrownTree, leaf_values: np.ndarray, constraints: np.ndarray
) -> np.ndarray:
    """Clip `leaf_values` at the midpoint of the two subtrees' means, for each constrained split."""
    is_leaf = tree.is_leaf
    shape = np.zeros(len(is_leaf), [("n_children", np.int32)])
    shape["n_children"][~is_leaf] = 2
    subtree_stops = compute_topology(shape).end
    leaf_offsets = counts_to_offsets(is_leaf)
    row_counts = tree.get_leaf_field("row_count")
    values = leaf_values.copy()
    for node in np.flatnonzero(~is_leaf).tolist():
        constraint = constraints[tree.nodes["feature_index"][node]]
        if not constraint:
            continue
        right_child = subtree_stops[node + 1]
        left = slice(leaf_offsets[node], leaf_offsets[right_child])
        right = slice(leaf_offsets[right_child], leaf_offsets[subtree_stops[node]])
        left_mean = np.average(values[left], weights=row_counts[left])
        right_mean = np.average(values[right], weights=row_counts[right])
        midpoint = (left_mean + right_mean) / 2
        lower, upper = (left, right) if constraint > 0 else (right, left)
        values[lower] = np.minimum(values[lower], midpoint)
        values[upper] = np.maximum(values[upper], midpoint)
    return values


@dataclass
class Booster:
    """A boosted model during its fit."""

    trainer: HistogramTrainer
    learning_rate: float
    model: Model  # without `pending_trees`
    custom_loss: CustomLoss | None = None
    pending_trees: list[GrownTree] = field(default_factory=list)
    # For each call of `build_model`: the GROWN_NODE records of the splits that it converted.
    converted_splits: list[np.ndarray] = field(default_factory=list)

    def add_iteration(self, seed: int) -> None:
        """Add one tree for each raw prediction."""
        shards = self.trainer.shards
        if self.trainer.config.loss.kind == SOFTMAX:
            grow_tree = partial(self._grow_tree, seed)
            self.pending_trees += shards.map_classes(grow_tree, len(self.model.baseline))
        else:
            self.pending_trees.append(self._grow_tree(seed, shards, 0))
        if self.custom_loss is not None:
            self.custom_loss.update_gradient_pairs()

    @property
    def _has_equal_weights(self) -> bool:
        return self.trainer.statistics.min_weight == self.trainer.statistics.max_weight

    def _grow_tree(self, seed: int, shards: Shards, output_index: int) -> GrownTree:
        """Return a new tree, with its leaves' weights unless their row counts imply them."""
        trainer = self.trainer
        if trainer.config.loss.kind == PINBALL:
            tree = self._grow_quantile_tree(output_index, seed)
        else:
            tree = shards.grow_tree(output_index, seed, self.learning_rate)
        if not self._has_equal_weights:
            sums = shards.call_and_sum(Shard.sum_leaf_weights, tree.leaves, trainer.weight_step)
            tree.nodes["weight"][tree.is_leaf] = sums * trainer.weight_scale
        return tree

    def _grow_quantile_tree(self, output_index: int, seed: int) -> GrownTree:
        """Grow a tree and set its leaf values by line search, as the loss has no hessian."""
        trainer = self.trainer
        params = trainer.config.growth_params
        tree = trainer.shards.grow_tree(output_index, seed, 0.0)
        quantiles = trainer.compute_residual_quantiles(tree.leaves, trainer.config.loss.quantile)
        values = quantiles * self.learning_rate
        if params.is_monotonic:
            constraints = params.monotonic_constraints[trainer.layout.features["input_index"]]
            values = _enforce_monotonic_constraints(tree, values, constraints)
        trainer.shards.call_method(Shard.add_leaf_values, output_index, tree.leaves, values)
        tree.nodes["value"][tree.is_leaf] = values
        return tree

    def compute_mean_losses(self) -> np.ndarray:
        """Return the weighted mean loss of the training set, then of any validation set."""
        if self.custom_loss is None:
            losses = self.trainer.shards.call_and_sum(Shard.sum_losses)
        else:
            losses = self.custom_loss.loss_sums
        return np.asarray(losses / self.trainer.set_weights)

    def get_local_rows(self) -> LocalRows | None:
        """Return the rows of a fit without `reorders_rows`, or None if they are on a cluster."""
        shards = self.trainer.shards
        if not isinstance(shards, LocalShards):
            return None
        arrays = shards.shard.arrays
        return LocalRows(arrays.y, arrays.sample_weights, arrays.raw_predictions)

    def _list_splits(self) -> np.ndarray:
        self.build_model()
        return concatenate_records([np.empty(0, GROWN_NODE), *self.converted_splits])

    def compute_feature_gains(self) -> np.ndarray:
        """Return the total split gain of each feature of X in the new trees."""
        splits = self._list_splits()
        input_indices = self.trainer.layout.features["input_index"][splits["feature_index"]]
        gains = np.bincount(input_indices, splits["gain"], len(self.model.schema))
        return gains * self.trainer.weight_scale

    def list_split_gains(self) -> np.ndarray:
        """Return the gain of each split of the new trees, in preorder."""
        return np.asarray(self._list_splits()["gain"] * self.trainer.weight_scale)

    def build_model(self) -> Model:
        """Return the model with all its trees so far. Each tree is converted only once."""
        if not self.pending_trees:
            return self.model
        trees = concatenate_trees(self.pending_trees)
        values = trees.get_leaf_field("value")
        if not np.isfinite(values).all():
            raise ValueError("Boosting diverged; lower learning_rate or raise l2_regularization.")
        row_counts = trees.get_leaf_field("row_count")
        if self._has_equal_weights:
            weights = row_counts * self.trainer.statistics.max_weight
        else:
            weights = trees.get_leaf_field("weight")
        # Subsampling can leave a root without rows, and a tree's mean divides by its weight.
        weights = np.where(row_counts > 0, weights, 1.0)
        task = Task("squared_error", (0,), self.model.schema.n_categories >= 0)
        concatenated = build_regression_tree(
            task, trees, self.trainer.layout, weights, np.zeros(len(values)), values
        )
        new_trees = split_concatenated_trees(concatenated)
        self.model = replace(self.model, trees=(*self.model.trees, *new_trees))
        self.converted_splits.append(trees.nodes.compress(~trees.is_leaf))
        self.pending_trees.clear()
        return self.model


@contextmanager
def open_booster(
    source: Source,
    config: HistogramConfig,
    learning_rate: float,
    model: Model,
    loss_function: LossFunction | None,
    row_count: int,
) -> Iterator[Booster]:
    """Open a booster that adds trees to `model`, after fitting its baseline if it has none.

    `loss_function` defines a CUSTOM loss. `row_count` is the number of rows of X.
    """
    with open_trainer(source, config, initial_model=model if model.trees else None) as trainer:
        custom_loss = None
        if loss_function is not None:
            shard = cast(LocalShards, trainer.shards).shard
            custom_loss = CustomLoss(loss_function, shard, row_count, trainer.statistics.n_rows)
        if not model.trees:
            if custom_loss is None:
                baseline = compute_baseline(trainer, has_offset=model.offset_name is not None)
            else:
                baseline = np.array([solve_baseline(custom_loss.sum_negative_gradients)])
            model = replace(model, baseline=baseline)
            trainer.shards.call_method(Shard.add_baseline, baseline)
        if custom_loss is not None:
            custom_loss.update_gradient_pairs()
        yield Booster(trainer, learning_rate, model, custom_loss)
