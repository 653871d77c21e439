"""The SVG renderer. Text stays selectable, and tooltips hold the untruncated wording."""

from html import escape

from sapwood.viz.fonts import FONT_FAMILIES, get_primary_family
from sapwood.viz.palette import BACKGROUND
from sapwood.viz.primitives import Drawing, Element, Line, Rect, Shape, Text


def render_svg(drawing: Drawing) -> str:
    """Render one `svg` element, which is valid both as a file and inline in HTML."""
    width = _format_length(drawing.width)
    height = _format_length(drawing.height)
    families = ", ".join(dict.fromkeys([get_primary_family(), *FONT_FAMILIES, "sans-serif"]))
    start_tag = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="{families}" role="img" '
        f'text-rendering="geometricPrecision" aria-label="{escape(drawing.description)}">'
    )
    background = _render_rect(Rect(0, 0, drawing.width, drawing.height, BACKGROUND))
    elements = map(_render_element, drawing.elements)
    # Without one outer group, browsers scan every child for the document title at each tooltip.
    return "\n".join([start_tag, background, "<g>", *elements, "</g></svg>\n"])


def _format_length(length: float) -> str:
    return f"{length:.1f}".removesuffix(".0")


def _format_point(x: float, y: float) -> str:
    return f"{_format_length(x)},{_format_length(y)}"


def _format_position(shape: Rect | Text) -> str:
    return f'x="{_format_length(shape.x)}" y="{_format_length(shape.y)}"'


def _render_element(element: Element) -> str:
    offset = _format_point(element.x, element.y)
    attributes = f'class="{element.role}" transform="translate({offset})"'
    if element.node is not None:
        attributes += f' data-node="{element.node}"'
    tooltip = element.group.tooltip
    title = f"<title>{escape(tooltip)}</title>" if tooltip else ""
    return f"<g {attributes}>{title}{''.join(map(_render_shape, element.group.shapes))}</g>"


def _render_shape(shape: Shape) -> str:
    match shape:
        case Rect():
            return _render_rect(shape)
        case Text():
            return _render_text(shape)
        case Line():
            return _render_line(shape)


def _render_rect(rect: Rect) -> str:
    size = f'width="{_format_length(rect.width)}" height="{_format_length(rect.height)}"'
    attributes = f'{_format_position(rect)} {size} fill="{rect.fill}"'
    if rect.radius:
        attributes += f' rx="{_format_length(rect.radius)}"'
    if rect.stroke != "none":
        attributes += f' stroke="{rect.stroke}"'
    if rect.stroke_width != 1:
        attributes += f' stroke-width="{_format_length(rect.stroke_width)}"'
    return f"<rect {attributes}/>"


def _render_text(text: Text) -> str:
    attributes = f'{_format_position(text)} font-size="{text.size:g}" fill="{text.color}"'
    if text.bold:
        attributes += ' font-weight="bold"'
    if text.anchor != "start":
        attributes += f' text-anchor="{text.anchor}"'
    return f"<text {attributes}>{escape(text.text)}</text>"


def _render_line(line: Line) -> str:
    start, *points = (_format_point(x, y) for x, y in line.points)
    path = f"M{start}"
    if points:
        path += ("C" if line.curved else "L") + " ".join(points)
    style = f'fill="none" stroke="{line.color}" stroke-width="{_format_length(line.stroke_width)}"'
    return f'<path d="{path}" {style}/>'
