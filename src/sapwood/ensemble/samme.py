"""The boosting loop of AdaBoost: SAMME (Zhu, Zou, Rosset and Hastie 2009)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.engines.exact.trainer import TreeTrainer, WeightedSubset
from sapwood.jit.arithmetic import EPSILON, find_power_of_two_above, quantize_to_step
from sapwood.jit.decorators import kernel
from sapwood.jit.intrinsics import to_unsigned
from sapwood.jit.simd import maximum
from sapwood.model.tree import Tree
from sapwood.predict.training import find_training_leaves
from sapwood.utils.progress import Progress

CHANCE_TOLERANCE = 1e-12  # an error this close to that of random guessing counts as equal to it


class BoostingRound(NamedTuple):
    """One tree, with its weight in the vote and its weighted training error."""

    tree: Tree
    weight: float
    error: float


@kernel
def _compute_weighted_error(
    node_labels: np.ndarray,
    leaves: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    is_misclassified: np.ndarray,
) -> float:
    """Return the misclassified fraction of the weight, and fill `is_misclassified`."""
    misclassified_weight = 0.0
    total_weight = 0.0
    for row in range(len(leaves)):
        is_misclassified[row] = node_labels[to_unsigned(leaves[row])] != labels[row]
        misclassified_weight += weights[row] * is_misclassified[row]  # branchless
        total_weight += weights[row]
    return misclassified_weight / total_weight


@kernel
def _update_weights(
    weights: np.ndarray, is_misclassified: np.ndarray, factors: np.ndarray, step: float
) -> None:
    """Multiply each weight by `factors[is_misclassified]`.

    Weights stay positive multiples of `step`, so that their sums are exact in any row order.
    """
    for row in range(len(weights)):
        weight = weights[row] * factors[is_misclassified[row]]
        weights[row] = maximum(quantize_to_step(weight, step), step)


def run_samme(
    trainer: TreeTrainer,
    subset: WeightedSubset,
    grow_tree: Callable[[WeightedSubset], Tree],
    seeds: Sequence[int],
    learning_rate: float,
) -> list[BoostingRound]:
    """Grow a tree for each seed, stopping early at one that is perfect or no better than chance."""
    row_indices = subset.indices
    n_classes = trainer.task.class_starts[1]
    labels = trainer.config.targets.labels[0, row_indices]
    is_misclassified = np.zeros(len(row_indices), np.uint8)
    weights = np.ones(len(row_indices)) if subset.weights is None else subset.weights.copy()
    weight_step = float(find_power_of_two_above(subset.total_weight)) * EPSILON
    _update_weights(weights, is_misclassified, np.ones(2), weight_step)  # only quantizes
    rounds: list[BoostingRound] = []
    with Progress("Boosting", len(seeds)) as progress:
        for seed in seeds:
            tree = grow_tree(subset._replace(seed=seed))
            # `values` is cached, so it is read from a copy that the model does not keep.
            node_labels = replace(tree).values.argmax(axis=1)
            leaves = find_training_leaves(tree, trainer.config.data, row_indices)
            error = _compute_weighted_error(node_labels, leaves, labels, weights, is_misclassified)
            if error == 0:
                return [*rounds, BoostingRound(tree, 1.0, 0.0)]
            if error >= 1 - 1 / n_classes - CHANCE_TOLERANCE:
                break
            tree_weight = learning_rate * (math.log((1 - error) / error) + math.log(n_classes - 1))
            rounds.append(BoostingRound(tree, tree_weight, error))
            # Scaling the correct rows down, instead of the others up, cannot overflow.
            correct_factor = math.exp(-tree_weight)
            factors = np.array([correct_factor, 1.0]) / (error + correct_factor * (1 - error))
            _update_weights(weights, is_misclassified, factors, weight_step)
            subset = WeightedSubset(row_indices, weights, seed)
            progress.advance()
    if not rounds:
        raise ValueError(
            "The first tree is no better than random guessing, so AdaBoost cannot be fit."
        )
    return rounds
