"""Summing the loss of a set of rows at the nodes that they pass, as if each node were a leaf."""

from typing import NamedTuple

import numpy as np

from sapwood.engines.exact.trainer import TreeTrainer
from sapwood.jit.decorators import inline, kernel
from sapwood.model.topology import counts_to_offsets
from sapwood.model.tree import Tree
from sapwood.predict.training import find_training_leaves

LOOKUP, SQUARED, ABSOLUTE, POISSON = range(4)


class NodePredictions(NamedTuple):
    """The predictions of some nodes, and the loss that scores them."""

    nodes: np.ndarray
    values: np.ndarray  # [node, output]; for LOOKUP, [node, label]: the loss of each label
    loss_kind: int
    output_scales: np.ndarray  # a row's loss is the sum of its outputs' losses times these


class RoutedRows(NamedTuple):
    """Rows sorted by leaf, so that the rows of each node are a slice."""

    starts: np.ndarray  # by node
    stops: np.ndarray
    targets: np.ndarray  # [row, output]: labels or values
    weights: np.ndarray
    baseline_losses: np.ndarray  # subtracted from each row's loss


def _argsort_stable(indices: np.ndarray) -> np.ndarray:
    """Sort 32-bit indices with their positions attached, which is faster than `np.argsort`."""
    words = (indices.astype(np.uint64) << 32) | np.arange(len(indices), dtype=np.uint64)
    return np.sort(words).astype(np.uint32).astype(np.intp)


def route_rows(
    tree: Tree, trainer: TreeTrainer, sample_indices: np.ndarray, weights: np.ndarray
) -> RoutedRows:
    """Route the rows `sample_indices` through `tree`. Within a leaf they keep their order."""
    # Rows descend faster in the order of the table.
    ascending = _argsort_stable(sample_indices)
    leaves = np.empty(len(sample_indices), np.intp)
    leaves[ascending] = find_training_leaves(tree, trainer.config.data, sample_indices[ascending])
    order = _argsort_stable(leaves)
    offsets = counts_to_offsets(np.bincount(leaves, minlength=len(tree.nodes)))
    targets = trainer.config.targets.labels if tree.is_classifier else trainer.config.targets.values
    return RoutedRows(
        offsets[:-1],
        offsets[tree.topology.end],
        np.ascontiguousarray(targets[:, sample_indices[order]].T, np.float64),
        weights[order],
        np.zeros(len(sample_indices)),
    )


@inline
def _compute_row_loss(
    predictions: NodePredictions, index: int, rows: RoutedRows, row: int
) -> float:
    total = 0.0
    for output in range(rows.targets.shape[1]):
        target = rows.targets[row, output]
        column = int(target) if predictions.loss_kind == LOOKUP else output
        value = predictions.values[index, column]
        if predictions.loss_kind == LOOKUP:
            loss = value
        elif predictions.loss_kind == POISSON:
            log_ratio = np.log(target / max(value, 1e-300)) if target else 0.0
            loss = value - target + target * log_ratio
        elif predictions.loss_kind == ABSOLUTE:
            loss = abs(target - value)
        else:
            loss = (target - value) ** 2
        total += loss * predictions.output_scales[output]
    return total


@kernel
def _sum_losses(predictions: NodePredictions, rows: RoutedRows, sums: np.ndarray) -> None:
    for index in range(len(predictions.nodes)):
        node = predictions.nodes[index]
        loss_sum = 0.0
        square_sum = 0.0
        for row in range(rows.starts[node], rows.stops[node]):
            loss = _compute_row_loss(predictions, index, rows, row) - rows.baseline_losses[row]
            loss_sum += rows.weights[row] * loss
            square_sum += rows.weights[row] * loss * loss
        sums[index, 0] = loss_sum
        sums[index, 1] = square_sum


def sum_losses(predictions: NodePredictions, rows: RoutedRows) -> np.ndarray:
    """Return the weighted sums of the loss and of its square over each node's rows: [node, 2]."""
    sums = np.empty((len(predictions.nodes), 2))
    _sum_losses(predictions, rows, sums)
    return sums


@kernel
def store_row_losses(predictions: NodePredictions, rows: RoutedRows, losses: np.ndarray) -> None:
    """Write the loss of each row that passes one of the nodes to `losses`."""
    for index in range(len(predictions.nodes)):
        node = predictions.nodes[index]
        for row in range(rows.starts[node], rows.stops[node]):
            losses[row] = _compute_row_loss(predictions, index, rows, row)
