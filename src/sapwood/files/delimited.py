"""Read delimited text as grids of strings, parsed by DuckDB in chunks to bound memory.

DuckDB cannot read the file directly: it rejects mixed line endings, and silently drops the rows
after an unclosed quote.
"""

import glob
import re
from collections.abc import Generator, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import polars as pl

from sapwood.files.dialect import collapse_spaces, infer_delimiter, is_space_aligned, split_rows
from sapwood.files.options import TableError, check_column_count
from sapwood.utils.formatting import format_list

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

CHUNK_SIZE = 1 << 24  # characters
_BLOCK_SIZE = 1 << 16  # small blocks of complete lines stay in the CPU cache
_HEAD_BLOCK_COUNT = 16
_SENTINEL_ROW = "\x04"  # appended to each chunk; it is lost if the chunk has an unclosed quote


def read_delimited(
    text: TextIO, delimiter: str | None, chunk_path: Path, training_delimiter: str = ""
) -> tuple[str, Generator[pl.DataFrame]]:
    """Return the delimiter and the grids. An empty cell is "", and one a short row lacks is null.

    `text` must use universal newlines. Each chunk is written to the temporary file `chunk_path`.
    """
    block_size = min(_BLOCK_SIZE, CHUNK_SIZE)
    blocks_per_chunk = CHUNK_SIZE // block_size
    blocks: Iterator[str] = iter(lambda: text.read(block_size) + text.readline(), "")
    head = "".join(islice(blocks, min(_HEAD_BLOCK_COUNT, blocks_per_chunk)))
    if declaration := re.match(r"sep=(.)\n", head):  # Excel's way to state the delimiter
        delimiter = delimiter or declaration[1]
        head = head[declaration.end() :]
    delimiter = delimiter or infer_delimiter(head, training_delimiter)
    if delimiter == " " and is_space_aligned(head):
        head = collapse_spaces(head)
        blocks = map(collapse_spaces, blocks)
    column_count = max(map(len, split_rows(head, delimiter)), default=0)
    check_column_count(column_count)
    blocks = chain([head], blocks)
    return delimiter, _iterate_grids(blocks, blocks_per_chunk, delimiter, column_count, chunk_path)


def connect_duckdb() -> DuckDBPyConnection:
    """Open an in-memory DuckDB connection that never downloads an extension."""
    import duckdb

    return duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )


def _iterate_grids(
    blocks: Iterator[str],
    blocks_per_chunk: int,
    delimiter: str,
    column_count: int,
    chunk_path: Path,
) -> Generator[pl.DataFrame]:
    import duckdb

    row_offset = 0
    with connect_duckdb() as connection:
        chunk = list(islice(blocks, blocks_per_chunk))
        while chunk:
            chunk += _read_until_quotes_balance(chunk, blocks)
            try:
                grid = _parse_chunk(connection, chunk, delimiter, column_count, chunk_path)
            except (duckdb.InvalidInputException, pl.exceptions.ComputeError) as error:
                raise _translate_parser_error(str(error), row_offset) from None
            if grid.is_empty() or grid.item(-1, 0) != _SENTINEL_ROW:
                # A literal quote, as in 5'10", can hide that the chunk ends inside a cell.
                extra_blocks = list(islice(blocks, len(chunk) // 8 + 1))
                if not extra_blocks:
                    raise _build_unclosed_quote_error(grid)
                chunk += extra_blocks
                continue
            if any('"' in block for block in chunk):
                _check_merged_rows(grid, delimiter, row_offset)
            yield grid.head(-1)
            row_offset += grid.height - 1
            chunk = list(islice(blocks, blocks_per_chunk))


def _read_until_quotes_balance(chunk: list[str], blocks: Iterator[str]) -> list[str]:
    """Return the next blocks that make the count of quotes even, which saves a second parse."""
    extra_blocks: list[str] = []
    quote_count = sum(block.count('"') for block in chunk if '"' in block)
    while quote_count % 2 and len(extra_blocks) < _HEAD_BLOCK_COUNT and (block := next(blocks, "")):
        extra_blocks.append(block)
        quote_count += block.count('"')
    return extra_blocks


def _check_merged_rows(grid: pl.DataFrame, delimiter: str, row_offset: int) -> None:
    """Reject a quoted cell whose lines are complete rows: two literal quotes have paired up."""
    boundary = f"[\n{pl.escape_regex(delimiter)}]"
    # Prose has commas but rarely tabs, so outside TSV each quote must be an entire cell.
    pattern = r"(?s)\t.*\n|\n.*\t" if delimiter == "\t" else f"(?s)^{boundary}.*{boundary}$"
    for column_index, column in enumerate(grid):
        multiline_rows = column.str.contains("\n", literal=True).arg_true()
        if multiline_rows.is_empty():
            continue
        for row_index in multiline_rows.filter(column.gather(multiline_rows).str.contains(pattern)):
            delimiter_count = sum(cell is not None for cell in grid.row(row_index)) - 1
            prefix = delimiter * column_index
            suffix = delimiter * (delimiter_count - column_index)
            lines = (prefix + column[row_index] + suffix).split("\n")
            if all(line.count(delimiter) == delimiter_count for line in lines if line):
                raise TableError(
                    f'Line {row_offset + row_index + 1} has a quote (") in column '
                    f"{column_index + 1} that pairs with one {len(lines) - 1:,} line(s) below, "
                    "merging those rows into one cell. Write a cell that starts with a quote "
                    'within quotes, and double its own: """" for ".'
                )


def _parse_chunk(
    connection: DuckDBPyConnection,
    chunk: list[str],
    delimiter: str,
    column_count: int,
    chunk_path: Path,
) -> pl.DataFrame:
    has_quotes = False
    with chunk_path.open("wb") as file:
        for block in [*chunk, f"\n{_SENTINEL_ROW}\n"]:
            if '"' in block:
                has_quotes = True
                # DuckDB recognizes an opening quote only after at most one space.
                block = re.sub(rf'{re.escape(delimiter)}  +(?="[^"])', lambda _: delimiter, block)
            file.write(block.encode())
    relation = connection.read_csv(
        glob.escape(str(chunk_path)),
        auto_detect=False,
        header=False,
        hive_partitioning=False,  # or key=value in `chunk_path` becomes a column
        delimiter=delimiter,
        quotechar='"',
        escapechar='"',
        # One extra column absorbs a trailing delimiter that the first rows lack.
        columns={str(index): "VARCHAR" for index in range(column_count + 1)},
        null_padding=True,
        na_values="\x01",  # so that an empty cell differs from an absent one
        parallel=not has_quotes,  # padding rules out a parallel read of cells with line breaks
    )
    return pl.DataFrame(relation)


def _build_unclosed_quote_error(grid: pl.DataFrame) -> TableError:
    last_cells = [cell for row in grid.tail(2).rows() for cell in row if cell][-3:]
    location = f" after the cells {format_list(last_cells)}" if last_cells else ""
    return TableError(f'A quote (") opens{location} and never closes.')


def _translate_parser_error(message: str, row_offset: int) -> TableError:
    """Restate DuckDB's error with the file's line number, and without DuckDB's own options."""
    match = re.search(r"Line: (\d+)\s+Original Line:\s*(.{0,60})", message)
    location = f"Line {row_offset + int(match[1])} ({match[2]!r})" if match else "A line"
    if "Expected Number of Columns" in message:
        return TableError(
            f"{location} has more cells than the header. A cell that holds the delimiter needs "
            "quotes."
        )
    if "unterminated quote" in message or "Maximum line size" in message:
        return TableError(
            f'{location} has a quote (") that does not close its cell, or is over 2 MB long. '
            "A quote within a quoted cell is written twice."
        )
    return TableError(f"{location} cannot be read as CSV: {message.splitlines()[0]}")
