"""Detect a file's format, and open it as batches of cells before any type inference."""

import csv
import gzip
import os
import shutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl

from sapwood.files.arff import read_arff
from sapwood.files.delimited import read_delimited
from sapwood.files.encoding import check_inherited_encoding, open_text
from sapwood.files.json_lines import read_json_lines
from sapwood.files.options import ReadOptions, Source, TableError, TrainingLayout
from sapwood.files.parquet import PARQUET_MAGIC, PARQUET_SUFFIXES, list_parquet_files, read_parquet
from sapwood.files.workbook import read_sheet

_COPY_BUFFER_BYTES = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_TEXT_FORMATS = ("csv", "jsonl", "arff")
_FORMAT_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".arff": "arff"}
_FORMAT_BY_SUFFIX |= {".xlsx": "xlsx"} | dict.fromkeys(PARQUET_SUFFIXES, "parquet")
_FORMAT_BY_MAGIC = {PARQUET_MAGIC: "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}


@dataclass
class RawTable:
    """An open file: at least one batch of cells, and what the format says about them."""

    batches: Iterator[pl.DataFrame]
    is_grid: bool = False  # all text, header among the rows; null is a cell that a short row lacks
    has_declared_types: bool = False
    delimiter: str = ""
    parquet_paths: Sequence[Path] = ()
    notes: list[str] = field(default_factory=list)
    layout: TrainingLayout = field(default_factory=TrainingLayout)


@contextmanager
def open_raw_table(
    source: Source, options: ReadOptions, requested_columns: Sequence[str], training: TrainingLayout
) -> Iterator[RawTable]:
    """Open `source`. In a workbook, prefer the sheet whose header has `requested_columns`."""
    with ExitStack() as stack:
        temporary_directory = Path(stack.enter_context(TemporaryDirectory(prefix="sapwood-")))
        with _translate_errors(options.encoding):
            directory_paths = _list_directory(source)
            first_source = directory_paths[0] if directory_paths else source
            path, name = _make_seekable(first_source, temporary_directory)
        suffix = Path(name.lower().removesuffix(".gz")).suffix
        file_format = _detect_format(path, suffix, options, training)

        encoding = options.encoding
        notes = []
        if file_format == training.format and training.encoding and not encoding:
            encoding = training.encoding
            if file_format in _TEXT_FORMATS:
                check_inherited_encoding(path, encoding)
                notes.append(f"Read with --encoding {encoding}, as the training file was.")

        sheet = None
        with _translate_errors(encoding):
            match file_format:
                case "parquet":
                    paths = directory_paths or [path]
                    batches, notes = read_parquet(paths, requested_columns)
                    table = RawTable(batches, has_declared_types=True, parquet_paths=paths)
                case "xlsx":
                    sheet, grid, notes = read_sheet(
                        path, options, requested_columns, training.sheet
                    )
                    table = RawTable(iter([grid]), is_grid=True)
                case "arff":
                    with open_text(path, encoding) as text:
                        table = RawTable(iter([read_arff(text)]), has_declared_types=True)
                case "jsonl":
                    table = RawTable(read_json_lines(path, encoding))
                case _:
                    text = stack.enter_context(open_text(path, encoding))
                    chunk_path = temporary_directory / "chunk.csv"
                    delimiter, grids = read_delimited(
                        text, options.delimiter, chunk_path, training.delimiter
                    )
                    stack.callback(grids.close)
                    table = RawTable(grids, is_grid=True, delimiter=delimiter)
        table.batches = _translate_batch_errors(table.batches, encoding)
        table.notes = notes
        table.layout = TrainingLayout(file_format, suffix, encoding, table.delimiter, sheet)
        yield table


def _list_directory(source: Source) -> list[Path]:
    """Return the Parquet files in `source`, or an empty list if it is not a directory."""
    if not isinstance(source, str | os.PathLike):
        return []
    path = Path(source).expanduser().absolute()
    return list_parquet_files(path) if path.is_dir() else []


def _detect_format(path: Path, suffix: str, options: ReadOptions, training: TrainingLayout) -> str:
    with path.open("rb") as file:
        magic = file.read(4)
    if not magic:
        raise TableError("The file is empty.")
    if file_format := options.format or _FORMAT_BY_MAGIC.get(magic):
        return file_format
    if suffix and suffix == training.suffix and training.format in _TEXT_FORMATS:
        return training.format
    return _FORMAT_BY_SUFFIX.get(suffix) or ("jsonl" if magic.startswith(b'{"') else "csv")


@contextmanager
def _translate_errors(encoding: str | None) -> Iterator[None]:
    """Convert the errors that libraries raise for a bad file to TableError."""
    try:
        yield
    except UnicodeError:
        raise TableError(
            f"The file is not {encoding or 'utf-8'} text. Name its encoding with "
            "--encoding: Excel on Windows saves cp1252, or utf-16 for 'Unicode Text'."
        ) from None
    except (pl.exceptions.PolarsError, gzip.BadGzipFile, EOFError, zlib.error, csv.Error) as error:
        cause = str(error).partition("\n")[0][:300]
        raise TableError(f"The file is damaged or not in the format expected: {cause}") from None


def _translate_batch_errors(
    batches: Iterator[pl.DataFrame], encoding: str | None
) -> Iterator[pl.DataFrame]:
    with _translate_errors(encoding):
        yield from batches


def _make_seekable(source: Source, temporary_directory: Path) -> tuple[Path, str]:
    """Return a regular, decompressed file with the content of `source`, and the source's name."""
    if isinstance(source, str) and source == "-":
        source = sys.stdin.buffer
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser().absolute()
        name = path.name
        if not path.exists():
            raise TableError(f"Cannot read {source}: there is no such file.")
        if not path.is_file():
            with path.open("rb") as pipe:
                path = _copy_stream(pipe, temporary_directory / "stream")
    else:
        path = _copy_stream(source, temporary_directory / "stream")
        name = str(getattr(source, "name", ""))
    with path.open("rb") as file:
        is_gzipped = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    if is_gzipped:
        with gzip.open(path) as stream:
            path = _copy_stream(stream, temporary_directory / "decompressed")
    return path, name


def _copy_stream(stream: BinaryIO | gzip.GzipFile, path: Path) -> Path:
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file, _COPY_BUFFER_BYTES)
    return path
