"""The choice of which nodes are drawn, and which subtrees are folded into one box."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from sapwood.model.tree import Tree
from sapwood.viz.primitives import NodeRole

MAX_BRANCHES = 24  # of a wider split, only the heaviest branches are drawn by default


class VisibleNode(NamedTuple):
    """One box of a picture. A box of role "rest" represents the omitted branches of a split."""

    node: int  # for "rest", the split
    parent_index: int  # into the list of visible nodes; -1 for the root
    level: int
    role: NodeRole
    omitted_children: tuple[int, ...] = ()  # for "rest"

    @property
    def represented_nodes(self) -> list[int]:
        """The tree nodes that the box represents."""
        return list(self.omitted_children or [self.node])


def choose_display_depth(tree: Tree, root: int, max_terminals: int, max_levels: int) -> int:
    """Return the greatest depth below `root` with at most `max_terminals` leaves and folds."""
    subtree = slice(root, tree.topology.end[root])
    depths = tree.topology.depth[subtree] - tree.topology.depth[root]
    node_counts = np.bincount(depths)
    leaf_counts = np.bincount(depths, tree.nodes["n_children"][subtree] == 0)
    # Truncated at a depth, the tree ends in that level's nodes and all shallower leaves.
    terminal_counts = node_counts + np.cumsum(leaf_counts) - leaf_counts
    n_levels = len(terminal_counts)
    if terminal_counts[-1] <= max_terminals * 1.25 and n_levels <= max_levels + 2:
        return n_levels - 1  # folding would save too little
    return max(1, min(int((terminal_counts <= max_terminals).sum()) - 1, max_levels))


def select_visible_nodes(
    tree: Tree,
    root: int,
    max_depth: int,
    required_nodes: Collection[int] = (),
    all_branches: bool = False,
) -> list[VisibleNode]:
    """List the boxes in preorder, to `max_depth` below `root` and along `required_nodes`."""
    visible_nodes: list[VisibleNode] = []
    # A node is pushed as a leaf, and gets its actual role when it is popped.
    stack = [VisibleNode(root, -1, 0, "leaf")]
    while stack:
        visible = stack.pop()
        children = [] if visible.role == "rest" else tree.get_children(visible.node)
        if not children:
            visible_nodes.append(visible)
            continue
        if visible.level >= max_depth and not any(child in required_nodes for child in children):
            visible_nodes.append(visible._replace(role="folded"))
            continue
        index = len(visible_nodes)
        visible_nodes.append(visible._replace(role="split"))
        child_level = visible.level + 1
        if len(children) > MAX_BRANCHES + 1 and not all_branches:
            weights = tree.summary.weight
            ranked = sorted(children, key=lambda node: (node not in required_nodes, -weights[node]))
            children = sorted(ranked[:MAX_BRANCHES])
            omitted = tuple(ranked[MAX_BRANCHES:])
            stack.append(VisibleNode(visible.node, index, child_level, "rest", omitted))
        stack += [VisibleNode(child, index, child_level, "leaf") for child in reversed(children)]
    return visible_nodes
