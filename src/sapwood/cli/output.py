"""Print results to standard output and notices to standard error, without terminal codes."""

import io
import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from sapwood.cli.progress import progress_display
from sapwood.utils.formatting import escape_terminal_controls

_UNLIMITED_WIDTH = 1_000_000  # so that tables never depend on the terminal's width


def print_result(result: object, as_json: bool = False) -> None:
    """Print `str(result)`; or as JSON, plain data or `result.to_dict()`, with NaN as null."""
    progress_display.clear_bar()
    if as_json:
        text = json.dumps(_to_json_value(result), indent=2)
    else:
        text = escape_terminal_controls(str(result))
    print(text.rstrip("\n"), flush=True)


def print_source_code(text: str) -> None:
    """Print text for a program to read: unescaped and in UTF-8, unless it goes to a terminal."""
    if sys.stdout.isatty():
        print_result(text)
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.removesuffix("\n").encode() + b"\n")
        sys.stdout.buffer.flush()


def print_notice(message: object) -> None:
    """Print a message that is not the result to standard error."""
    progress_display.clear_bar()
    print(escape_terminal_controls(str(message)), file=sys.stderr, flush=True)


def format_table(rows: Iterable[Sequence[object]]) -> str:
    """Format rows as plain text, with the first column left-aligned and the rest right-aligned."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(_escape_cell(cell)) for cell in row))  # Text disables markup
    for column in table.columns[1:]:
        column.justify = "right"
    buffer = io.StringIO()
    Console(file=buffer, width=_UNLIMITED_WIDTH, color_system=None, force_terminal=False).print(
        table
    )
    return buffer.getvalue().removesuffix("\n")


def _escape_cell(cell: object) -> str:
    return escape_terminal_controls(str(cell)).replace("\n", r"\n").replace("\t", r"\t")


def _to_json_value(value: Any) -> Any:
    if hasattr(value, "to_dict"):
        value = value.to_dict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {_to_json_value(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
