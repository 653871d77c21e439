"""Read JSON Lines in batches."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from sapwood.files.encoding import open_text
from sapwood.files.options import TableError, check_column_count

_BATCH_CHARACTERS = 1 << 23
# Python's json module writes these constants, which JSON lacks. Strings match so as to be skipped.
_STRING_OR_CONSTANT = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|NaN|-?Infinity')
_CONSTANT_REPLACEMENTS = {"NaN": "null", "Infinity": '"inf"', "-Infinity": '"-inf"'}


def read_json_lines(path: Path, encoding: str | None) -> Iterator[pl.DataFrame]:
    """Yield the file's batches, all with the same schema."""
    with open_text(path, encoding) as text:
        if text.read(100).lstrip().startswith("["):
            raise TableError("The file is a JSON array. Save it as JSON Lines: one object a line.")
    # A key may first appear on any line, so one pass infers the schema and another reads the rows.
    empty_frames = [
        pl.read_ndjson(block, infer_schema_length=None).clear()
        for block in _iterate_blocks(path, encoding)
    ]
    if not empty_frames:
        raise TableError("The file is empty.")
    schema = pl.concat(empty_frames, how="diagonal_relaxed").schema
    check_column_count(len(schema))
    for block in _iterate_blocks(path, encoding):
        yield pl.read_ndjson(block, schema=schema)


def _iterate_blocks(path: Path, encoding: str | None) -> Iterator[bytes]:
    with open_text(path, encoding) as text:
        while lines := text.readlines(_BATCH_CHARACTERS):
            if block := "".join(line for line in lines if line.strip()):
                yield _replace_constants(block).encode()


def _replace_constants(text: str) -> str:
    if "NaN" not in text and "Infinity" not in text:
        return text
    return _STRING_OR_CONSTANT.sub(
        lambda token: _CONSTANT_REPLACEMENTS.get(token[0], token[0]), text
    )
