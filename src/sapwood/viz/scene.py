"""The assembly of boxes, labels and edges into the drawing of one tree."""

from typing import NamedTuple

import numpy as np

from sapwood.model.conditions import Condition, find_incoming_conditions
from sapwood.viz.edge_labels import draw_edge_label, needs_missing_marker
from sapwood.viz.folding import VisibleNode
from sapwood.viz.layout import TreeLayout
from sapwood.viz.nodes import NodeRenderer
from sapwood.viz.palette import BACKGROUND, BORDER, FOREGROUND, mix_colors
from sapwood.viz.primitives import Drawing, Element, Group, Line

DIRECTIONS = ("auto", "down", "right")
MAX_WIDTH = 1150  # a wider tree would shrink too much on a page, so "auto" tries "right"
MIN_EDGE_WIDTH = 1.4
MAX_EDGE_WIDTH = 22.0
NO_LABEL = Group(0, 0, [])


class Scene(NamedTuple):
    """The drawing of a tree, and what its legend and footnotes must explain."""

    drawing: Drawing
    truncated_conditions: list[Condition]
    has_missing_markers: bool
    direction: str


def draw_scene(
    renderer: NodeRenderer,
    visible_nodes: list[VisibleNode],
    direction: str = "auto",
    first_footnote: int | None = None,
    max_width: float = MAX_WIDTH,
) -> Scene:
    """Draw `visible_nodes`. Truncated labels cite footnotes numbered from `first_footnote`."""
    boxes = [renderer.draw_box(visible) for visible in visible_nodes]
    labels, truncated_conditions, has_markers = _draw_labels(
        renderer, visible_nodes, first_footnote
    )
    layout = TreeLayout(visible_nodes, boxes, labels, "right" if direction == "right" else "down")
    if direction == "auto" and layout.width > max_width:
        horizontal_layout = TreeLayout(visible_nodes, boxes, labels, "right")
        if horizontal_layout.width < 0.9 * layout.width:
            layout = horizontal_layout
    elements = _draw_edges(renderer, visible_nodes, layout)
    for index, visible in enumerate(visible_nodes):
        if labels[index] is not NO_LABEL:
            x, y = layout.get_label_position(index)
            elements.append(Element(x, y, labels[index], "label", visible.node))
        x, y = layout.get_box_position(index)
        elements.append(Element(x, y, boxes[index], visible.role, visible.represented_nodes[0]))
    drawing = Drawing(layout.width, layout.height, elements)
    return Scene(drawing, truncated_conditions, has_markers, layout.direction)


def _draw_labels(
    renderer: NodeRenderer, visible_nodes: list[VisibleNode], first_footnote: int | None
) -> tuple[list[Group], list[Condition], bool]:
    """Return each node's label, the truncated conditions, and whether a label has a marker."""
    outcomes = renderer.outcomes
    nodes = [visible.node for visible in visible_nodes[1:]]
    conditions = find_incoming_conditions(outcomes.tree, outcomes.model.schema, nodes)
    labels = []
    truncated_conditions: list[Condition] = []
    has_markers = False
    for visible in visible_nodes:
        if visible.parent_index < 0 or visible.role == "rest":
            labels.append(NO_LABEL)
            continue
        condition = conditions[visible.node]
        footnote = None if first_footnote is None else first_footnote + len(truncated_conditions)
        is_highlighted = visible.node in renderer.highlighted_nodes
        label, is_truncated = draw_edge_label(condition, is_highlighted, footnote)
        labels.append(label)
        if is_truncated:
            truncated_conditions.append(condition)
        has_markers |= needs_missing_marker(condition)
    return labels, truncated_conditions, has_markers


def _draw_edges(
    renderer: NodeRenderer, visible_nodes: list[VisibleNode], layout: TreeLayout
) -> list[Element]:
    """Draw edges as in a Sankey diagram: side by side, with widths proportional to row counts."""
    outcomes = renderer.outcomes
    row_counts = np.array([outcomes.rows[item.represented_nodes].sum() for item in visible_nodes])
    flow_widths = row_counts / max(row_counts[0], 1e-300) * MAX_EDGE_WIDTH
    next_offsets = -flow_widths / 2  # where each node's next outgoing edge starts
    edges = []
    highlighted_edges = []  # drawn last, on top
    for index, visible in enumerate(visible_nodes[1:], 1):
        parent = visible.parent_index
        points = layout.compute_edge_path(index, next_offsets[parent] + flow_widths[index] / 2)
        next_offsets[parent] += flow_widths[index]
        stroke_width = max(float(flow_widths[index]), MIN_EDGE_WIDTH)
        color = BORDER
        is_highlighted = False
        if visible.role != "rest":
            node_color = renderer.scale.get_node_color(outcomes, visible.node)
            color = mix_colors(node_color, BACKGROUND, 0.55 if stroke_width > 3 else 0.25)
            is_highlighted = visible.node in renderer.highlighted_nodes
        lines = [Line(points, color, stroke_width, curved=True)]
        if is_highlighted:
            lines.append(Line(points, FOREGROUND, 2.4, curved=True))
        edge = Element(0, 0, Group(0, 0, lines), "edge", visible.represented_nodes[0])
        if is_highlighted:
            highlighted_edges.append(edge)
        else:
            edges.append(edge)
    return edges + highlighted_edges
