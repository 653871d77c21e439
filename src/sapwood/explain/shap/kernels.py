"""Path-dependent TreeSHAP in one pass over a tree, after Linear TreeSHAP (Yu et al., 2022).

Take a leaf and a feature on its path. Let `cover` be the fraction of the training weight that
passes the feature's splits, and `follows` be 1 if the row takes all those branches, else 0. With

    factor(t) = cover + t × (follows − cover)

the leaf contributes `value × ∫ (follows − cover) × the other features' factors dt` to the feature,
for t from 0 to 1. The integrand is a polynomial, so Gauss-Legendre quadrature is exact. On the way
down, each edge replaces its feature's factor in the product. On the way up, it adds the change to
the feature's SHAP value, for all the leaves below at once. No step multiplies by more than 1, so
depth costs no accuracy.

A row is in one of three states at an edge: it *follows* all the feature's edges so far, it
*diverges* here, or it is inactive, because it diverged higher up or was sent down every branch.
The divisions depend only on the state, so they are done once for 64 rows, the bits of a mask.
"""

from typing import NamedTuple

import numpy as np

from sapwood.jit.decorators import Record, inline, kernel
from sapwood.jit.intrinsics import to_signed, to_unsigned
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    broadcast,
    load,
    maximum,
    minimum,
    multiply_add,
    store,
    to_bitmask,
    where,
)
from sapwood.model.nodes import ALL_BRANCHES
from sapwood.predict.route import find_branch

MASK_ROWS = 64  # rows in one bitmask
ALL_ROWS_MASK = -1
LANE_BITS = 1 << np.arange(VECTOR_WIDTH)
ABSCISSA, WEIGHT = range(2)  # columns of an array of quadrature points
FOLLOWS, DIVERGES = range(2)  # columns of `ShapWorkspace.coefficients`

EDGE = np.dtype(  # from a node's parent to the node
    [
        ("weight_fraction", np.float64),  # of the parent's weight
        ("cover", np.float64),
        ("feature", np.int32),
        ("previous", np.int32),  # the nearest edge above on the same feature, or 0
        ("depth", np.int32),
        ("subtree_end", np.int32),
    ]
)
VISIT = np.dtype([("value", np.float64), ("node", np.int32), ("output_index", np.int32)])


class ShapTree(NamedTuple):
    """The arrays of one tree that do not depend on the explained rows."""

    nodes: np.ndarray
    routes: np.ndarray
    is_categorical: np.ndarray  # by feature
    edges: np.ndarray  # of EDGE, by node
    visits: np.ndarray  # of VISIT: for each output, the paths to its nonzero leaves, in preorder


class ShapWorkspace(NamedTuple):
    """One thread's buffers."""

    follow_masks: np.ndarray  # by node, with a bit for each row
    diverge_masks: np.ndarray
    row_branches: np.ndarray  # by row: its branch at the current split
    path: np.ndarray  # by depth: the node
    products: np.ndarray  # [depth, rows × points]: of the factors down to that depth
    leaf_sums: np.ndarray  # [depth, rows × points]: of value × product, over the leaves below
    coefficients: np.ndarray  # [point, FOLLOWS or DIVERGES], for the current edge


@kernel
def link_edges(edges: np.ndarray, parents: np.ndarray, last_edges: np.ndarray) -> int:
    """Set each edge's `previous` and `cover`. Return the most distinct features on any path.

    `last_edges` starts as zeros, and holds each feature's last edge on the current path.
    """
    feature_count = 0
    max_feature_count = 0
    edges[0].cover = 1.0
    edges[0].previous = 0
    for node in range(1, len(edges)):
        # In preorder, the path is unwound from the preceding node up to this node's parent.
        finished = node - 1
        while finished != parents[node]:
            last_edges[edges[finished].feature] = edges[finished].previous
            feature_count -= edges[finished].previous == 0
            finished = to_signed(parents[finished])
        edge = edges[node]
        edge.previous = last_edges[edge.feature]
        last_edges[edge.feature] = node
        edge.cover = edges[edge.previous].cover * edge.weight_fraction
        feature_count += edge.previous == 0
        max_feature_count = maximum(max_feature_count, feature_count)
    return max_feature_count


@inline
def _compute_branch_mask(row_branches: np.ndarray, branch: int, row_count: int) -> int:
    mask = 0
    for row in range(0, row_count, VECTOR_WIDTH):
        mask |= to_bitmask(load(row_branches, row) == branch) << row
    return mask


@inline
def _compute_edge_masks(
    tree: ShapTree, keys: np.ndarray, first_row: int, row_count: int, workspace: ShapWorkspace
) -> None:
    """Record which rows follow each edge, and which diverge at it."""
    workspace.follow_masks[0] = ALL_ROWS_MASK
    route_start = 0
    for node_index in range(len(tree.nodes)):
        node = tree.nodes[node_index]
        if not node.n_children:
            continue
        route_stop = route_start + (node.cut if tree.is_categorical[node.feature] else 0)
        for row in range(row_count):
            key = keys[to_unsigned(node.feature), to_unsigned(first_row + row)]
            branch = find_branch(node, tree.routes, route_start, route_stop, key)
            workspace.row_branches[to_unsigned(row)] = branch
        route_start = route_stop

        child = node_index + 1
        active_mask = workspace.follow_masks[tree.edges[child].previous]
        active_mask &= ~_compute_branch_mask(workspace.row_branches, ALL_BRANCHES, row_count)
        for child_branch in range(node.n_children):
            branch_mask = _compute_branch_mask(workspace.row_branches, child_branch, row_count)
            workspace.follow_masks[child] = active_mask & branch_mask
            workspace.diverge_masks[child] = active_mask & ~branch_mask
            child = to_signed(tree.edges[child].subtree_end)


@inline
def _expand_mask(mask: int, row: int) -> Vector:
    """Return the bits of `mask` from `row` on as a vector of booleans."""
    return (load(LANE_BITS, 0) & (mask >> row)) != 0


@inline
def _push_edge(
    tree: ShapTree, visit: Record, points: np.ndarray, row_count: int, workspace: ShapWorkspace
) -> None:
    """Extend the path's products by the edge into `visit.node`."""
    node = visit.node
    value = visit.value
    edge = tree.edges[node]
    depth = to_unsigned(edge.depth)
    parent_depth = to_unsigned(edge.depth - 1)
    cover = edge.cover
    previous_cover = tree.edges[edge.previous].cover
    weight_fraction = edge.weight_fraction
    coefficients = workspace.coefficients
    for point in range(len(points)):
        t = points[point, ABSCISSA]
        inverse_previous_factor = 1 / (previous_cover + t * (1 - previous_cover))
        coefficients[point, FOLLOWS] = (cover + t * (1 - cover)) * inverse_previous_factor
        coefficients[point, DIVERGES] = cover * (1 - t) * inverse_previous_factor
    offset = 0
    for row in range(0, row_count, VECTOR_WIDTH):
        follows = _expand_mask(workspace.follow_masks[node], row)
        diverges = _expand_mask(workspace.diverge_masks[node], row)
        for point in range(len(points)):
            ratio = where(diverges, coefficients[point, DIVERGES], weight_fraction)
            ratio = where(follows, coefficients[point, FOLLOWS], ratio)
            product = load(workspace.products, parent_depth, offset) * ratio
            store(product, workspace.products, depth, offset)
            store(product * value, workspace.leaf_sums, depth, offset)
            offset += VECTOR_WIDTH


@inline
def _pop_edge(
    tree: ShapTree,
    node: int,
    points: np.ndarray,
    row_count: int,
    workspace: ShapWorkspace,
    values: np.ndarray,
    output_index: int,
    first_row: int,
) -> None:
    """Add a finished edge's contribution to its feature, and its leaf sums to its parent's."""
    edge = tree.edges[node]
    depth = to_unsigned(edge.depth)
    parent_depth = to_unsigned(edge.depth - 1)
    feature = to_unsigned(edge.feature)
    cover = edge.cover
    previous_cover = tree.edges[edge.previous].cover
    coefficients = workspace.coefficients
    for point in range(len(points)):
        t = points[point, ABSCISSA]
        weight = points[point, WEIGHT]
        # The previous edge on this feature also counts these leaves, so its term is subtracted.
        previous_term = (1 - previous_cover) / (previous_cover + t * (1 - previous_cover))
        follow_term = (1 - cover) / (cover + t * (1 - cover))
        coefficients[point, FOLLOWS] = weight * (follow_term - previous_term)
        coefficients[point, DIVERGES] = weight * (1 / (t - 1) - previous_term)
    offset = 0
    for row in range(0, row_count, VECTOR_WIDTH):
        follows = _expand_mask(workspace.follow_masks[node], row)
        contribution = broadcast(0.0)
        for point in range(len(points)):
            leaf_sum = load(workspace.leaf_sums, depth, offset)
            factor = where(follows, coefficients[point, FOLLOWS], coefficients[point, DIVERGES])
            contribution = multiply_add(leaf_sum, factor, contribution)
            parent_sum = load(workspace.leaf_sums, parent_depth, offset) + leaf_sum
            store(parent_sum, workspace.leaf_sums, parent_depth, offset)
            offset += VECTOR_WIDTH
        active_mask = workspace.follow_masks[node] | workspace.diverge_masks[node]
        contribution = where(_expand_mask(active_mask, row), contribution, 0.0)
        contribution += load(values, output_index, feature, first_row + row)
        store(contribution, values, output_index, feature, first_row + row)


@kernel
def accumulate_shap_values(
    tree: ShapTree,
    points: np.ndarray,
    keys: np.ndarray,
    workspace: ShapWorkspace,
    values: np.ndarray,
) -> None:
    """Add one tree's terms for these quadrature `points` to `values`, as [output, feature, row].

    `keys` is [feature, row]. The row count must be a multiple of `VECTOR_WIDTH`, and
    `workspace.products[0]` must be all ones.
    """
    visits = tree.visits
    for first_row in range(0, values.shape[2], MASK_ROWS):
        row_count = minimum(MASK_ROWS, values.shape[2] - first_row)
        _compute_edge_masks(tree, keys, first_row, row_count, workspace)
        for visit_index in range(len(visits)):
            visit = visits[visit_index]
            depth = tree.edges[visit.node].depth
            if not depth:
                continue
            workspace.path[depth] = visit.node
            _push_edge(tree, visit, points, row_count, workspace)

            # Depth-first traversal without recursion: pop every edge that the next visit leaves.
            next_node = visits[visit_index + 1].node if visit_index + 1 < len(visits) else 0
            for pop_depth in range(depth, tree.edges[next_node].depth - 1, -1):
                if pop_depth:
                    node = workspace.path[pop_depth]
                    output_index = visit.output_index
                    _pop_edge(
                        tree, node, points, row_count, workspace, values, output_index, first_row
                    )
