"""The result of plotting a tree."""

from base64 import b64encode
from collections.abc import Collection
from dataclasses import dataclass
from html import escape
from pathlib import Path

from sapwood.utils.atomic import write_atomically
from sapwood.utils.typing import FilePath
from sapwood.viz.primitives import Drawing
from sapwood.viz.svg import render_svg

IMAGE_FORMATS = ("svg", "png", "pdf")


def infer_image_format(path: FilePath) -> str:
    """Return the image format that the suffix of `path` names."""
    image_format = Path(path).suffix.lower().removeprefix(".")
    if image_format not in IMAGE_FORMATS:
        raise ValueError(f"path must end in .svg, .png or .pdf; got {str(path)!r}.")
    return image_format


@dataclass(frozen=True, repr=False)
class Picture:
    """A plot of one or two trees. A notebook displays it.

    Attributes
    ----------
    drawing : Drawing
        Every rectangle, line and text, as plain data.
    """

    drawing: Drawing

    def to_svg(self) -> str:
        """Render the picture as SVG.

        Returns
        -------
        str
            One `svg` element.
        """
        return render_svg(self.drawing)

    def save(self, path: FilePath) -> None:
        """Write the picture to a file.

        Parameters
        ----------
        path : str or path-like
            The output file. Its suffix, .svg, .png or .pdf, selects the format.

        Raises
        ------
        ValueError
            If the suffix is unknown, or the picture is too large for a readable PNG.
        """
        image_format = infer_image_format(path)
        if image_format == "svg":
            content = self.to_svg().encode()
        else:
            from sapwood.viz.matplotlib_renderer import render_image

            content = render_image(self.drawing, image_format)
        with write_atomically(path) as file:
            file.write(content)

    def to_mimebundle(self) -> dict[str, str]:
        """Return the representations for a notebook, by MIME type."""
        svg = self.to_svg()
        # Front ends prefer HTML, and only there can a wide picture shrink to fit its cell.
        source = "data:image/svg+xml;base64," + b64encode(svg.encode()).decode()
        alt_text = escape(self.drawing.description)
        html = f'<img src="{source}" alt="{alt_text}" style="max-width:100%">'
        return {"image/svg+xml": svg, "text/html": html, "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"<Picture: {self.drawing.description}>"

    def _repr_mimebundle_(
        self, include: Collection[str] | None = None, exclude: Collection[str] | None = None
    ) -> dict[str, str]:
        return self.to_mimebundle()  # IPython applies `include` and `exclude` itself
