"""Totally random trees on numerical features: no target, so no sums and no search.

A node only finds the range of one feature and partitions its rows, which takes a fraction of the
time that the general grower needs to load it.
"""

from typing import NamedTuple

import numpy as np

from sapwood.data.keys import HIGHEST, MISSING
from sapwood.data.table import SparseTable
from sapwood.engines.exact.random_draws import (
    draw_missing_branch,
    draw_threshold_key,
    swap_with_random,
)
from sapwood.engines.exact.trainer import TreeTrainer
from sapwood.jit.arithmetic import hash_splitmix64
from sapwood.jit.decorators import Record, inline, kernel
from sapwood.jit.simd import maximum, minimum, where
from sapwood.model.nodes import CLASS_WEIGHT, LEAF, NODE, ROUTE
from sapwood.model.tree import NO_BOUNDS, Tree
from sapwood.utils.progress import Progress
from sapwood.utils.threads import map_threads

MAX_DEPTH = 16  # bounds the output buffers
FIRST_FEATURE_COUNTER = 2  # the threshold and the missing values' branch are drawn first
SPAN = np.dtype([("start", np.int64), ("stop", np.int64), ("depth", np.int64)])


class RandomTreeBuffers(NamedTuple):
    """The input, scratch space and output of one tree."""

    keys: np.ndarray  # [feature, row]
    is_float: np.ndarray
    feature_order: np.ndarray
    rows: np.ndarray  # [2, index]: a node reads the half `depth % 2`, and writes the other
    stack: np.ndarray  # of SPAN
    nodes: np.ndarray
    n_rows: np.ndarray  # by node


@inline
def _draw_split(buffers: RandomTreeBuffers, rows: np.ndarray, seed: int, node: Record) -> None:
    """Write a random split of the first drawn feature that varies in `rows`, if there is one."""
    order = buffers.feature_order
    for index in range(len(order)):
        swap_with_random(order, index, seed, FIRST_FEATURE_COUNTER + index)
        feature = order[index]
        keys = buffers.keys[feature]
        min_key, min_known_key, max_key = HIGHEST, HIGHEST, MISSING
        for row in rows:
            key = keys[row]
            min_key = minimum(min_key, key)
            min_known_key = minimum(min_known_key, where(key == MISSING, HIGHEST, key))
            max_key = maximum(max_key, key)
        if min_key == max_key:
            continue
        node.feature = feature
        node.n_children = 2
        node.saw_missing = min_key == MISSING
        node.cut = HIGHEST  # known against missing, if all known values are equal
        node.missing_branch = 1
        if min_known_key < max_key:
            node.cut = draw_threshold_key(seed, min_known_key, max_key, buffers.is_float[feature])
            node.missing_branch = draw_missing_branch(seed)
        break
    for undone in range(index, -1, -1):  # so that a node's draws depend on its seed alone
        swap_with_random(order, undone, seed, FIRST_FEATURE_COUNTER + undone)


@kernel
def _grow_tree(
    buffers: RandomTreeBuffers, seed: int, max_depth: int, min_samples_split: int
) -> int:
    """Grow a tree on `rows[0]` in preorder, and return its number of nodes."""
    stack = buffers.stack
    stack[0].start, stack[0].stop, stack[0].depth = 0, buffers.rows.shape[1], 0
    position = 0
    node_count = 0
    while position >= 0:
        span = stack[position]
        rows = buffers.rows[span.depth & 1, span.start : span.stop]
        node = buffers.nodes[node_count]
        node.feature = LEAF
        buffers.n_rows[node_count] = len(rows)
        node_count += 1
        if span.depth < max_depth and len(rows) >= min_samples_split:
            _draw_split(buffers, rows, hash_splitmix64(seed, node_count), node)
        if node.feature == LEAF:
            position -= 1
            continue

        # The left rows fill the span from its start and the right rows from its end. Each row is
        # written to both ends, which needs no branch.
        keys = buffers.keys[node.feature]
        output = buffers.rows[(span.depth + 1) & 1]
        cut = node.cut
        missing_goes_right = node.missing_branch > 0
        left_end, right_end = span.start, span.stop - 1
        for row in rows:
            goes_right = (keys[row] > cut) | (missing_goes_right & (keys[row] == MISSING))
            output[np.uint64(left_end)] = row
            output[np.uint64(right_end)] = row
            left_end += not goes_right
            right_end -= goes_right
        if not node.saw_missing:  # the larger child, or the right one on a tie
            node.missing_branch = left_end - span.start <= span.stop - left_end
        left = stack[position + 1]
        left.start, left.stop, left.depth = span.start, left_end, span.depth + 1
        span.start, span.depth = left_end, left.depth
        position += 1
    return node_count


def can_skip_target(trainer: TreeTrainer) -> bool:
    """Return whether `grow_totally_random_trees` supports the table and the growth limits."""
    params = trainer.config.params
    return not (
        isinstance(trainer.table, SparseTable)
        or trainer.task.is_category.any()
        or params.max_depth > MAX_DEPTH
        or params.max_leaf_nodes
        or params.min_samples_leaf
        or params.min_weight_fraction_leaf
        or params.min_impurity_decrease
    )


def grow_totally_random_trees(
    trainer: TreeTrainer, rows: np.ndarray, seeds: list[int], n_threads: int
) -> list[Tree]:
    """Return a tree on `rows` for each seed. A leaf's weight is its row count, and its value 0."""
    table = trainer.table
    params = trainer.config.params
    keys = np.empty((len(table.schema), table.n_rows), np.int64)
    for block in table.iter_blocks():
        keys[:, block] = table.read_keys(block).as_matrix().T
    capacity = 2 * min(1 << params.max_depth, len(rows))

    def grow_tree(seed: int) -> Tree:
        buffers = RandomTreeBuffers(
            keys=keys,
            is_float=table.schema.is_float,
            feature_order=np.arange(len(keys)),
            rows=np.empty((2, len(rows)), np.uint32),
            stack=np.empty(params.max_depth + 1, SPAN),
            nodes=np.zeros(capacity, NODE),
            n_rows=np.empty(capacity, np.int32),
        )
        buffers.rows[0] = rows
        node_count = _grow_tree(buffers, seed, params.max_depth, params.min_samples_split)
        nodes = buffers.nodes[:node_count].copy()
        n_rows = buffers.n_rows[:node_count][nodes["n_children"] == 0]
        moments = np.zeros((len(n_rows), 3))
        moments[:, 0] = n_rows
        progress.advance()
        no_entries = (np.empty(0, np.int32), np.empty(0, CLASS_WEIGHT))
        return Tree(
            trainer.task, nodes, np.empty(0, ROUTE), n_rows, *no_entries, moments, NO_BOUNDS
        )

    with Progress("Growing trees", len(seeds)) as progress:
        return map_threads(grow_tree, seeds, n_threads)
