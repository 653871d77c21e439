"""Replacing each threshold by the shortest decimal that divides the training rows as it does."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sapwood.base.estimator import Estimator
from sapwood.base.fitted import convert_features, get_fitted_model
from sapwood.data.keys import HIGHEST, MISSING, KeyBlock, floats_to_keys
from sapwood.data.schema import Column, Kind
from sapwood.data.table import Table
from sapwood.edit.estimators import copy_with_model
from sapwood.jit.decorators import kernel
from sapwood.model.conditions import key_to_value
from sapwood.model.nodes import ALL_BRANCHES
from sapwood.model.tree import Tree
from sapwood.predict.route import find_branch
from sapwood.predict.training import IndexedTree, build_indexed_tree
from sapwood.tree.base_cart import SUBTREE_SEQUENCE_KEY
from sapwood.tree.edits import get_edits
from sapwood.tree.quinlan import C45Classifier
from sapwood.utils.threads import map_threads, resolve_thread_count
from sapwood.utils.typing import MatrixLike

DATE_UNITS = ("Y", "M", "D", "h", "m", "s", "ms", "us")
FLOAT32_MAX = float(np.finfo(np.float32).max)


class NodeGaps(NamedTuple):
    """By node: the nearest keys on each side of its threshold, and its number of rows."""

    below: np.ndarray  # MISSING if there is none
    above: np.ndarray  # HIGHEST if there is none
    row_counts: np.ndarray


@kernel
def _update_gaps(tree: IndexedTree, block: KeyBlock, gaps: NodeGaps, stack: np.ndarray) -> None:
    for row in range(block.n_rows):
        stack[0] = 0
        stack_size = 1
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            gaps.row_counts[node] += 1
            split = tree.nodes[node]
            if not split.n_children:
                continue
            key = block.keys[row * block.row_step + split.feature * block.column_step]
            if key > split.cut:
                gaps.above[node] = min(gaps.above[node], key)
            else:
                gaps.below[node] = max(gaps.below[node], key)
            route_start = tree.route_starts[node]
            branch = find_branch(split, tree.routes, route_start, tree.route_starts[node + 1], key)
            start = tree.child_starts[node]
            stop = tree.child_starts[node + 1]
            if branch != ALL_BRANCHES:
                start += branch
                stop = start + 1
            for child_index in range(start, stop):
                stack[stack_size] = tree.children[child_index]
                stack_size += 1


def _find_gaps(tree: Tree, table: Table) -> NodeGaps:
    node_count = len(tree.nodes)
    gaps = NodeGaps(
        np.full(node_count, MISSING), np.full(node_count, HIGHEST), np.zeros(node_count, np.int64)
    )
    indexed_tree = build_indexed_tree(tree)
    stack = np.empty(node_count, np.int64)
    for rows in table.iter_blocks():
        _update_gaps(indexed_tree, table.read_keys(rows), gaps, stack)
    return gaps


def find_shortest_decimal(lower: Any, upper: Any) -> Any:
    """Return the number in [lower, upper) with the fewest digits, and then nearest the middle.

    The arguments are two floats or two ints.
    """
    midpoint = (lower + upper) // 2 if isinstance(lower, int) else lower / 2 + upper / 2
    # The first step exceeds the width, so at most one multiple of it or of a larger one fits.
    first_decimals = -(Decimal(upper) - Decimal(lower)).adjusted() - 1
    for decimals in range(first_decimals, first_decimals + 3):
        for value in (midpoint, lower):
            with suppress(OverflowError):
                if lower <= (rounded := round(value, decimals)) < upper:
                    return rounded
    return lower


def _round_float_key(column: Column, below: int, above: int) -> int:
    lower = key_to_value(column, below)
    upper = key_to_value(column, above)
    # The float32 that prints as 0.2 is slightly larger, so `x <= 0.2` would seem to include it.
    if abs(upper) <= FLOAT32_MAX and float(np.float32(upper)) == upper:
        printed_upper = float(str(np.float32(upper)))
        if lower < printed_upper < upper:
            upper = printed_upper
    keys, _ = floats_to_keys(np.array([find_shortest_decimal(lower, upper)]))
    return int(keys[0])


def _round_date_key(column: Column, below: int, above: int) -> int:
    """Return the start of the longest calendar unit that begins in [below, above)."""
    tick_type = f"datetime64[{column.unit}]"
    dates = np.array([(below + above) // 2, above - 1]).astype(tick_type)
    for unit in DATE_UNITS:
        for key in dates.astype(f"datetime64[{unit}]").astype(tick_type).view(np.int64).tolist():
            if below <= key < above:
                return key
    return below


def round_tree(
    tree: Tree, table: Table, pinned_nodes: Sequence[int] = (), is_fractional: bool = False
) -> Tree:
    """Return `tree` rounded except at `pinned_nodes`. `table` must hold its training rows."""
    gaps = _find_gaps(tree, table)
    training_counts = tree.summary.n_rows
    min_counts = training_counts
    if is_fractional:
        # A leaf that replaced a subtree counts a row once for each of its fractional instances.
        min_counts = np.minimum(training_counts, 1)
    is_short = tree.is_leaf & (gaps.row_counts < min_counts)
    if is_short.any():
        node = int(is_short.argmax())
        raise ValueError(
            f"X must be the rows that the model was fitted on: node {node} had "
            f"{training_counts[node]:,} training rows, and has {gaps.row_counts[node]:,} of X."
        )
    nodes = tree.nodes.copy()
    has_gap = (gaps.below != MISSING) & (gaps.above != HIGHEST)
    for node in np.setdiff1d(np.flatnonzero(has_gap), pinned_nodes).tolist():
        column = table.schema.columns[nodes["feature"][node]]
        below = int(gaps.below[node])
        above = int(gaps.above[node])
        if column.kind is Kind.NUMBER:
            nodes["cut"][node] = _round_float_key(column, below, above)
        elif column.kind is Kind.DATE:
            nodes["cut"][node] = _round_date_key(column, below, above)
        elif column.kind is Kind.INTEGER:
            nodes["cut"][node] = find_shortest_decimal(below, above)
    return replace(tree, nodes=nodes)


def round_thresholds[E: Estimator](model: E, X: MatrixLike | Table) -> E:
    """Replace each threshold by the shortest decimal that divides the training rows the same way.

    Every training row keeps its leaf. A new row can change its leaf only if it lies between the
    two training values around a threshold. A date becomes the start of a year, month, day or
    smaller unit. A threshold that was passed to `force_split` is kept.

    Parameters
    ----------
    model : Sapwood estimator
        A fitted tree or ensemble. It is not changed.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The features that were passed to `fit`.

    Returns
    -------
    estimator
        A fitted copy of `model`, which prints, predicts and exports with the new thresholds.

    Raises
    ------
    ValueError
        If a leaf gets fewer rows of X than it had training rows.

    Examples
    --------
    >>> import sapwood
    >>> X, y = {"weight": [7.31, 8.17, 14.92, 20.5]}, ["cat", "cat", "dog", "dog"]
    >>> model = sapwood.DecisionTreeClassifier().fit(X, y)
    >>> float(sapwood.edit.round_thresholds(model, X).tree_.threshold[0])
    10.0
    """
    if not isinstance(model, Estimator):
        raise ValueError(f"model must be a Sapwood estimator; got {type(model).__name__}.")
    fitted_model = get_fitted_model(model)
    table = convert_features(model, X)
    n_threads = resolve_thread_count(model.n_jobs)
    edits = replace(get_edits(model), is_rounded=True)
    round_member = partial(
        round_tree,
        table=table,
        pinned_nodes=edits.pinned_nodes,
        is_fractional=isinstance(model, C45Classifier),
    )
    trees = map_threads(round_member, fitted_model.trees, n_threads)
    rounded_model = replace(fitted_model, trees=tuple(trees))
    if SUBTREE_SEQUENCE_KEY in fitted_model.derived:
        rounded_model.derived[SUBTREE_SEQUENCE_KEY] = fitted_model.derived[SUBTREE_SEQUENCE_KEY]
    return copy_with_model(model, rounded_model, edits)
