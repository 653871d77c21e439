"""The display list that every output format renders, in CSS pixels from the top left."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from sapwood.viz.palette import FOREGROUND

type Point = tuple[float, float]
type NodeRole = Literal["split", "leaf", "folded", "rest"]
type Role = NodeRole | Literal["edge", "label", "note"]


class Rect(NamedTuple):
    """A rectangle with rounded corners. A large enough `radius` makes it a pill or a circle."""

    x: float
    y: float
    width: float
    height: float
    fill: str
    stroke: str = "none"
    radius: float = 0
    stroke_width: float = 1


class Text(NamedTuple):
    """One line of text, with its baseline at `y`."""

    x: float
    y: float
    text: str
    size: float = 11
    color: str = FOREGROUND
    bold: bool = False
    anchor: Literal["start", "middle", "end"] = "start"


class Line(NamedTuple):
    """A polyline or, if `curved`, a start point followed by three points per cubic Bézier."""

    points: Sequence[Point]
    color: str
    stroke_width: float = 1
    curved: bool = False


type Shape = Rect | Text | Line


class Group(NamedTuple):
    """Shapes with coordinates relative to a common top left corner."""

    width: float
    height: float
    shapes: Sequence[Shape]
    tooltip: str = ""


class Element(NamedTuple):
    """A group at its position in a drawing."""

    x: float
    y: float
    group: Group
    role: Role = "note"  # the CSS class in SVG output
    node: int | None = None


class Drawing(NamedTuple):
    """A complete picture as plain data.

    Attributes
    ----------
    width, height : float
        The size in CSS pixels.
    elements : sequence of Element
        The positioned groups of shapes, from back to front.
    description : str
        The alternative text.
    """

    width: float
    height: float
    elements: Sequence[Element]
    description: str = ""

    def translate_elements(self, dx: float, dy: float) -> list[Element]:
        """Return the elements offset by (`dx`, `dy`), for use in a larger drawing."""
        return [element._replace(x=element.x + dx, y=element.y + dy) for element in self.elements]


def translate_shape(shape: Shape, dx: float, dy: float) -> Shape:
    """Return `shape` offset by (`dx`, `dy`)."""
    if isinstance(shape, Line):
        return shape._replace(points=[(x + dx, y + dy) for x, y in shape.points])
    return shape._replace(x=shape.x + dx, y=shape.y + dy)


def create_circle(x: float, y: float, radius: float, fill: str, stroke: str = "none") -> Rect:
    """Create a circle centered on (`x`, `y`)."""
    return Rect(x - radius, y - radius, 2 * radius, 2 * radius, fill, stroke, radius)


def create_drawing(group: Group, description: str = "") -> Drawing:
    """Create a drawing of a single group."""
    return Drawing(group.width, group.height, [Element(0, 0, group)], description)


def stack_drawings(drawings: Sequence[Drawing], gap: float, margin: float = 0) -> Drawing:
    """Stack `drawings` vertically, skipping those of zero height."""
    elements = []
    top = margin
    for drawing in drawings:
        if drawing.height:
            elements += drawing.translate_elements(margin, top)
            top += drawing.height + gap
    width = max(drawing.width for drawing in drawings) + 2 * margin
    description = " ".join(drawing.description for drawing in drawings if drawing.description)
    return Drawing(width, max(top - gap, 0) + margin, elements, description)
