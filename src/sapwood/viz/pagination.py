"""A large tree as pages that each fit a screen. A folded node of one page is another's root."""

import heapq
from typing import NamedTuple

from sapwood.viz.folding import choose_display_depth, select_visible_nodes
from sapwood.viz.nodes import NodeRenderer
from sapwood.viz.primitives import stack_drawings
from sapwood.viz.scene import Scene, draw_scene

MAX_PAGE_TERMINALS = 8
MAX_PAGE_LEVELS = 4
MAX_PAGE_WIDTH = 980
MAX_TOTAL_NODES = 400  # no page is added beyond this, which bounds the size of the report


class PagedTree(NamedTuple):
    """The pages of a tree."""

    pages: dict[int, Scene]  # by root node
    nodes: list[int]  # those on any page, in preorder


def paginate_tree(renderer: NodeRenderer) -> PagedTree:
    """Draw the top of the tree, and then its folded subtrees in descending order of weight."""
    tree = renderer.outcomes.tree
    pages = {}
    nodes: set[int] = set()
    heap = [(0.0, 0)]  # (negated weight, node)
    while heap and len(nodes) < MAX_TOTAL_NODES:
        _, root = heapq.heappop(heap)
        depth = choose_display_depth(tree, root, MAX_PAGE_TERMINALS, MAX_PAGE_LEVELS)
        visible_nodes = select_visible_nodes(tree, root, depth)
        scene = draw_scene(renderer, visible_nodes, max_width=MAX_PAGE_WIDTH)
        pages[root] = scene._replace(drawing=stack_drawings([scene.drawing], 0, margin=16))
        for visible in visible_nodes:
            nodes.add(visible.node)
            if visible.role == "folded":
                heapq.heappush(heap, (-tree.summary.weight[visible.node], visible.node))
    return PagedTree(pages, sorted(nodes))
