"""Predicting each training row with the trees that were not grown on it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import batched

import numpy as np

from sapwood.data.table import Table
from sapwood.engines.exact.bootstrap import Bootstrap
from sapwood.model.model import Model
from sapwood.predict.predictor import Predictor, traverse_block
from sapwood.utils.threads import map_threads

PENDING_TREES_PER_THREAD = 4  # bounds the memory of predictions that wait to be summed

type MeanLoss = Callable[[np.ndarray, np.ndarray], float]  # of predictions and their row indices


def _create_tree_predictor(model: Model, tree_index: int) -> Predictor:
    return Predictor(replace(model, trees=(model.trees[tree_index],), divisor=1.0))


def predict_out_of_bag(
    model: Model, table: Table, bootstrap: Bootstrap, seeds: Sequence[int], n_threads: int
) -> np.ndarray:
    """Return each row's mean prediction over the trees that left it out; NaN if none did."""
    output_count = len(model.baseline)

    def predict_tree(tree_index: int) -> tuple[np.ndarray, np.ndarray]:
        in_bag_rows = bootstrap.draw_subset(seeds[tree_index]).indices
        rows = np.delete(np.arange(table.n_rows), in_bag_rows)
        if not len(rows):
            return rows, np.empty((0, output_count))
        predictor = _create_tree_predictor(model, tree_index)
        return rows, predictor.predict_raw(table.take_rows(rows), 1)

    sums = np.zeros((table.n_rows, output_count))
    tree_counts = np.zeros((table.n_rows, 1))
    # Predictions are summed in tree order, so the result does not depend on the thread count.
    batch_size = PENDING_TREES_PER_THREAD * n_threads
    for tree_indices in batched(range(len(seeds)), batch_size, strict=False):
        for rows, predictions in map_threads(predict_tree, tree_indices, n_threads):
            sums[rows] += predictions
            tree_counts[rows] += 1
    return sums / np.where(tree_counts > 0, tree_counts, np.nan)


def compute_permutation_importances(
    model: Model,
    table: Table,
    bootstrap: Bootstrap,
    seeds: Sequence[int],
    compute_loss: MeanLoss,
    n_threads: int,
) -> np.ndarray:
    """Return the increase in out-of-bag loss from permuting a feature, as [feature, tree].

    A tree with no out-of-bag rows has NaN.
    """

    def compute_tree_importances(tree_index: int) -> np.ndarray:
        rows = bootstrap.get_out_of_bag_indices(seeds[tree_index])
        if not len(rows):
            return np.full(len(table.schema), np.nan)
        used_features, packed = _create_tree_predictor(model, tree_index).compacted
        block = table.read_keys(rows, used_features)

        def compute_block_loss() -> float:
            predictions = np.zeros((len(rows), len(model.baseline)))
            traverse_block(packed, block, predictions)
            return compute_loss(predictions, rows)

        rng = np.random.default_rng(seeds[tree_index])
        importances = np.zeros(len(table.schema))
        baseline_loss = compute_block_loss()
        for feature, keys in zip(used_features, block.as_matrix().T, strict=True):
            original_keys = keys.copy()
            keys[:] = rng.permutation(original_keys)  # `keys` is a view into the block
            importances[feature] = compute_block_loss() - baseline_loss
            keys[:] = original_keys
        return importances

    return np.column_stack(map_threads(compute_tree_importances, range(len(seeds)), n_threads))
