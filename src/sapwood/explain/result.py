"""The base class of results: one sequence of blocks, rendered as text, Markdown or HTML.

A subclass implements `iter_blocks`, `to_dict` and `to_records`. Blocks hold plain text and each
renderer escapes it, so that feature names and labels are never interpreted as markup.
"""

import html
import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from rich.cells import cell_len

from sapwood.utils.formatting import escape_control_characters

if TYPE_CHECKING:
    import polars as pl

MARKDOWN_SPECIAL_PATTERN = re.compile(r"[\\`*\[\]|$~&#]|<(?![= ])|^[>+-]|(?<!\w)_|_(?!\w)")
MAX_UNDERLINE_WIDTH = 100


def to_json_types(value: Any) -> Any:
    """Convert nested data to JSON types. A number that is not finite becomes None."""
    if isinstance(value, dict):
        return {str(key): to_json_types(item) for key, item in value.items()}
    if isinstance(value, np.datetime64):
        return str(value)
    if isinstance(value, list | tuple | np.ndarray):
        return [to_json_types(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _escape_markdown(text: str) -> str:
    return MARKDOWN_SPECIAL_PATTERN.sub(r"\\\g<0>", escape_control_characters(text))


def _escape_html(text: str) -> str:
    # A notebook would typeset the text between two dollar signs of one text node as LaTeX.
    return html.escape(escape_control_characters(text)).replace("$", "<span>$</span>")


def _align_cells(cells: Iterable[str], align_right: bool) -> list[str]:
    """Escape `cells` for a terminal, and pad them to a common display width."""
    escaped_cells = [escape_control_characters(cell) for cell in cells]
    width = max(map(cell_len, escaped_cells))
    aligned_cells = []
    for cell in escaped_cells:
        padding = " " * (width - cell_len(cell))
        aligned_cells.append(padding + cell if align_right else cell + padding)
    return aligned_cells


class Heading(NamedTuple):
    """A section title."""

    title: str

    def to_text(self) -> str:
        title = escape_control_characters(self.title)
        return f"{title}\n{'─' * min(cell_len(title), MAX_UNDERLINE_WIDTH)}"

    def to_markdown(self) -> str:
        return f"### {_escape_markdown(self.title)}"

    def to_html(self) -> str:
        return f"<h4>{_escape_html(self.title)}</h4>"


class Paragraph(NamedTuple):
    """A paragraph of plain text."""

    content: str

    def to_text(self) -> str:
        return escape_control_characters(self.content)

    def to_markdown(self) -> str:
        return _escape_markdown(self.content)

    def to_html(self) -> str:
        return f"<p>{_escape_html(self.content)}</p>"


class Bullets(NamedTuple):
    """An unordered list."""

    items: Sequence[str]

    def to_text(self) -> str:
        return "\n".join(f"• {escape_control_characters(item)}" for item in self.items)

    def to_markdown(self) -> str:
        return "\n".join(f"- {_escape_markdown(item)}" for item in self.items)

    def to_html(self) -> str:
        items = "".join(f"<li>{_escape_html(item)}</li>" for item in self.items)
        return f"<ul>{items}</ul>"


class Formula(NamedTuple):
    """A labelled calculation. `latex` is not escaped, so it must hold no text from the user."""

    label: str
    working: str  # the expression and its result, as plain text
    latex: str


class Formulas(NamedTuple):
    """Calculations, one on each line."""

    lines: Sequence[Formula]

    def text(self) -> str:
        """Return the calculations as plain text."""
        return self.to_text()

    def to_text(self) -> str:
        labels = _align_cells((line.label for line in self.lines), align_right=False)
        labelled_lines = zip(labels, self.lines, strict=True)
        return "\n".join(f"  {label}  {line.working}" for label, line in labelled_lines)

    def to_markdown(self) -> str:
        return "\n".join(f"- {_escape_markdown(line.label)}: ${line.latex}$" for line in self.lines)

    def to_html(self) -> str:
        return Bullets([f"{line.label}: {line.working}" for line in self.lines]).to_html()


class TextTable(NamedTuple):
    """A table of strings. The first `label_column_count` columns align left, the others right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    label_column_count: int = 1

    def to_text(self) -> str:
        columns = [
            _align_cells(cells, align_right=index >= self.label_column_count)
            for index, cells in enumerate(zip(self.header, *self.rows, strict=True))
        ]
        header, *rows = ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
        separator = "  ".join("─" * cell_len(cells[0]) for cells in columns)
        return "\n".join([header, separator, *rows])

    def to_markdown(self) -> str:
        header = [_escape_markdown(cell) for cell in self.header]
        separator = [
            "---" if index < self.label_column_count else "---:" for index in range(len(header))
        ]
        rows = [[_escape_markdown(cell) for cell in row] for row in self.rows]
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, separator, *rows))

    def to_html(self) -> str:
        header = self._format_html_row("th", self.header)
        body = "".join(self._format_html_row("td", row) for row in self.rows)
        return f"<table><thead>{header}</thead><tbody>{body}</tbody></table>"

    def _format_html_row(self, tag: str, row: Sequence[str]) -> str:
        cells = []
        for index, cell in enumerate(row):
            alignment = "left" if index < self.label_column_count else "right"
            cells.append(f'<{tag} style="text-align:{alignment}">{_escape_html(cell)}</{tag}>')
        return f"<tr>{''.join(cells)}</tr>"


type Block = Heading | Paragraph | Bullets | Formulas | TextTable


class Result:
    """A result that prints in a terminal, renders in a notebook, and converts to data."""

    def iter_blocks(self) -> Iterable[Block]:
        """Yield the blocks to display, in order."""
        raise NotImplementedError

    def to_records(self) -> list[dict[str, Any]]:
        """Return the rows of `to_frame`."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Convert the whole result to plain data.

        Returns
        -------
        dict
            Nested dictionaries and lists, including what the printed form truncates.
        """
        raise NotImplementedError

    def to_json(self, indent: int | None = 2) -> str:
        """Serialize `to_dict` as JSON.

        Parameters
        ----------
        indent : int or None, default=2
            Spaces for each level of nesting. None writes a single line.

        Returns
        -------
        str
            JSON text, in which a number that is not finite is `null`.
        """
        return json.dumps(to_json_types(self.to_dict()), indent=indent, ensure_ascii=False)

    def to_frame(self) -> "pl.DataFrame":
        """Convert the result to a data frame.

        Returns
        -------
        polars.DataFrame
            Every record, including those that the printed form truncates.
        """
        import polars as pl

        return pl.DataFrame(self.to_records(), infer_schema_length=None)

    def to_text(self) -> str:
        """Render the result for a terminal, as `print` does.

        Returns
        -------
        str
            Plain text, with control characters escaped.
        """
        return "\n\n".join(block.to_text() for block in self.iter_blocks())

    def to_markdown(self) -> str:
        """Render the result as Markdown.

        Returns
        -------
        str
            Markdown, with formulas in LaTeX.
        """
        return "\n\n".join(block.to_markdown() for block in self.iter_blocks())

    def to_html(self) -> str:
        """Render the result as HTML, as a notebook does.

        Returns
        -------
        str
            One `div` element.
        """
        body = "".join(block.to_html() for block in self.iter_blocks())
        return f'<div class="sapwood">{body}</div>'

    def _repr_html_(self) -> str:
        return self.to_html()

    def __repr__(self) -> str:
        return self.to_text()
