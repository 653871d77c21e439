"""The PNG and PDF renderer. It uses Matplotlib, but neither pyplot nor the user's styles."""

import io
import math
import warnings

import matplotlib.style
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import BoxStyle, FancyBboxPatch, Patch, PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from sapwood.viz.fonts import find_font_families
from sapwood.viz.primitives import Drawing, Line, Rect, Text, translate_shape

PIXELS_PER_INCH = 96
POINTS_PER_PIXEL = 72 / PIXELS_PER_INCH
MAX_PIXELS = 60e6
MAX_SIDE_PIXELS = 60_000
# Image pixels per CSS pixel. Below the minimum, text is unreadable.
DEFAULT_PIXEL_RATIO = 2
MIN_PIXEL_RATIO = 0.75
ALIGNMENT_BY_ANCHOR = {"start": "left", "middle": "center", "end": "right"}


def render_image(drawing: Drawing, image_format: str) -> bytes:
    """Return the contents of a file in `image_format`, which is "png" or "pdf"."""
    pixel_ratio = _choose_pixel_ratio(drawing) if image_format == "png" else 1
    shapes = [
        translate_shape(shape, element.x, element.y)
        for element in drawing.elements
        for shape in element.group.shapes
    ]
    texts = [shape for shape in shapes if isinstance(shape, Text)]
    families = find_font_families(text.text for text in texts)
    buffer = io.BytesIO()
    with matplotlib.style.context(["default", {"text.hinting": "none"}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `find_font_families` has warned
        figure = Figure((drawing.width / PIXELS_PER_INCH, drawing.height / PIXELS_PER_INCH))
        # The drawing's y axis points down, and the figure's up.
        to_unit_square = Affine2D().scale(1 / drawing.width, -1 / drawing.height).translate(0, 1)
        transform = to_unit_square + figure.transFigure
        patches = [_create_patch(shape) for shape in shapes if not isinstance(shape, Text)]
        figure.add_artist(
            PatchCollection(patches, match_original=True, transform=transform, capstyle="butt")
        )
        for text in texts:
            figure.text(
                text.x,
                text.y,
                text.text,
                transform=transform,
                family=families,
                size=text.size * POINTS_PER_PIXEL,
                weight="bold" if text.bold else "normal",
                color=text.color,
                horizontalalignment=ALIGNMENT_BY_ANCHOR[text.anchor],
                parse_math=False,
            )
        metadata = {"CreationDate": None} if image_format == "pdf" else None  # reproducible output
        dpi = PIXELS_PER_INCH * pixel_ratio
        figure.savefig(buffer, format=image_format, dpi=dpi, metadata=metadata)
    return buffer.getvalue()


def _choose_pixel_ratio(drawing: Drawing) -> float:
    """Return DEFAULT_PIXEL_RATIO, reduced as needed to keep the image within the size limits."""
    area_limit = math.sqrt(MAX_PIXELS / (drawing.width * drawing.height))
    side_limit = MAX_SIDE_PIXELS / max(drawing.width, drawing.height)
    pixel_ratio = min(DEFAULT_PIXEL_RATIO, area_limit, side_limit)
    if pixel_ratio < MIN_PIXEL_RATIO:
        raise ValueError(
            f"At {drawing.width:,.0f} × {drawing.height:,.0f} pixels this picture is too large "
            "for PNG. Save it as SVG or PDF, or reduce max_depth."
        )
    return pixel_ratio


def _create_patch(shape: Rect | Line) -> Patch:
    linewidth = shape.stroke_width * POINTS_PER_PIXEL
    if isinstance(shape, Line):
        segment_code = Path.CURVE4 if shape.curved else Path.LINETO
        path = Path(shape.points, [Path.MOVETO] + [segment_code] * (len(shape.points) - 1))
        return PathPatch(path, facecolor="none", edgecolor=shape.color, linewidth=linewidth)
    corner = (shape.x, shape.y)
    radius = min(shape.radius, shape.width / 2, shape.height / 2)
    patch: Patch
    if radius:
        style = BoxStyle("round", pad=0, rounding_size=radius)
        patch = FancyBboxPatch(corner, shape.width, shape.height, style)
    else:
        patch = Rectangle(corner, shape.width, shape.height)
    patch.set(facecolor=shape.fill, edgecolor=shape.stroke, linewidth=linewidth)
    return patch
