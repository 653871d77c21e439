"""Wrapped, centered text for the boxes of nodes and the labels of edges."""

from collections.abc import Sequence

from sapwood.viz.fonts import measure_text
from sapwood.viz.primitives import Shape, Text

LINE_GAP = 3


def create_centered_lines(
    lines: Sequence[str], size: float, color: str, bold: bool = False
) -> list[Text]:
    """Create centered texts, which `stack_lines` then positions."""
    return [Text(0, 0, line, size, color, bold, "middle") for line in lines]


def measure_max_width(lines: Sequence[Text]) -> float:
    """Return the width of the widest line."""
    return max(measure_text(line.text, line.size, line.bold) for line in lines)


def stack_lines(lines: Sequence[Text], center: float, top: float) -> tuple[list[Shape], float]:
    """Position `lines` one below another. Return them and the y coordinate below the last."""
    shapes: list[Shape] = []
    for line in lines:
        shapes.append(line._replace(x=center, y=top + line.size))
        top += line.size + LINE_GAP
    return shapes, top
