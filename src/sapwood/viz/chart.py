"""A Matplotlib figure that needs neither pyplot nor a display."""

import io
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sapwood.utils.atomic import write_atomically
from sapwood.utils.typing import FilePath
from sapwood.viz.palette import BORDER, MUTED
from sapwood.viz.picture import infer_image_format

FILE_DPI = 150


class Chart(Figure):
    """A Matplotlib figure with the `save` method of a `Picture`. A notebook displays it."""

    def save(self, path: FilePath) -> None:
        """Write the figure to a file.

        Parameters
        ----------
        path : str or path-like
            The output file. Its suffix, .svg, .png or .pdf, selects the format.
        """
        image_format = infer_image_format(path)
        with write_atomically(path) as file:
            file.write(self._render_image(image_format, FILE_DPI))

    def _render_image(self, image_format: str, dpi: float | Literal["figure"]) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format=image_format, dpi=dpi)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self._render_image("png", "figure")


def apply_axes_style(axes: Axes) -> None:
    """Remove the top and right spines, and draw a light grid behind the data."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(MUTED)
    axes.grid(color=BORDER, linewidth=0.5)
    axes.set_axisbelow(True)
