"""Read Parquet files, and directories of them, in batches."""

import glob
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from sapwood.data.schema import ROW_LABELS
from sapwood.files.delimited import connect_duckdb
from sapwood.files.delta import DELTA_LOG, list_delta_files
from sapwood.files.names import match_names
from sapwood.files.options import TableError, check_column_count
from sapwood.utils.formatting import format_list

BATCH_CELLS = 2_000_000
PARQUET_MAGIC = b"PAR1"
PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
# These tables keep deleted rows on disk, and only their metadata says which files are current.
_VERSIONED_TABLE_GLOBS = {"Iceberg": "metadata/*.metadata.json", "Hudi": ".hoodie"}


def list_parquet_files(directory: Path) -> list[Path]:
    """List the Parquet files with rows under `directory`, with part.2 before part.10."""
    distinct_paths = {path.resolve(): path for path in _find_parquet_files(directory)}
    paths = [path for path in distinct_paths.values() if _count_rows(path)]
    if not paths:
        raise TableError(f"Cannot read {directory}: it is a directory with no Parquet rows.")
    for path in paths:
        if any("=" in name for name in path.relative_to(directory).parent.parts):
            raise TableError(
                f"{directory} keeps a column in its subdirectory names; save it unpartitioned."
            )
    return sorted(paths, key=_get_natural_sort_key)


def _count_rows(path: Path) -> int:
    return _scan_file(path).select(pl.len()).collect().item()


def _get_natural_sort_key(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _find_parquet_files(directory: Path) -> Iterator[Path]:
    if (directory / DELTA_LOG).is_dir():
        yield from list_delta_files(directory)
        return
    for table_format, pattern in _VERSIONED_TABLE_GLOBS.items():
        if any(directory.glob(pattern)):
            raise TableError(
                f"{directory} is an Apache {table_format} table, whose files can hold deleted "
                "rows. Export its current rows to Parquet."
            )
    for path in directory.iterdir():
        if path.name[0] in "._" and "=" not in path.name:  # writers' metadata and staging files
            continue
        if path.is_dir():
            yield from _find_parquet_files(path)
        elif path.suffix.lower() in PARQUET_SUFFIXES or _has_parquet_magic(path):
            yield path


def _has_parquet_magic(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC


def read_parquet(
    paths: Sequence[Path], requested_columns: Sequence[str]
) -> tuple[Iterator[pl.DataFrame], list[str]]:
    """Return the batches of `paths` as one table, and notes on it.

    A saved pandas index is left out, unless it is among `requested_columns`.
    """
    scans = [_scan_int96_as_microseconds(path).select(pl.exclude(ROW_LABELS)) for path in paths]
    _check_schemas(paths, [scan.collect_schema() for scan in scans])
    table = pl.concat(scans, how="diagonal_relaxed")
    names = table.collect_schema().names()
    requested = match_names(requested_columns, names).values()
    index_columns = [
        name for name in _get_index_columns(paths[0]) if name in names and name not in requested
    ]
    notes = [f"Left out the pandas index {format_list(index_columns)}."] if index_columns else []
    return _iterate_batches(table.drop(index_columns)), notes


def _scan_file(path: Path, schema: pl.Schema | None = None) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False, schema=schema)


def _scan_int96_as_microseconds(path: Path) -> pl.LazyFrame:
    """Scan a file. polars reads INT96 as nanoseconds, which hold only the years 1677 to 2262."""
    table = _scan_file(path)
    schema = table.collect_schema()
    nanosecond_columns = [name for name, dtype in schema.items() if _is_nanosecond_date(dtype)]
    if not nanosecond_columns:
        return table
    with connect_duckdb() as connection:  # polars does not report physical types
        query = "SELECT name FROM parquet_schema(?) WHERE type = 'INT96'"
        int96_columns = connection.execute(query, [glob.escape(str(path))]).fetchall()
    for name in nanosecond_columns:
        if (name,) in int96_columns:
            schema[name] = pl.Datetime("us", getattr(schema[name], "time_zone", None))
    return _scan_file(path, schema)


def _is_nanosecond_date(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns"


def _check_schemas(paths: Sequence[Path], schemas: Sequence[pl.Schema]) -> None:
    """Reject files with different columns, or with numbers in one where another has text."""
    first_seen: dict[str, tuple[Path, pl.DataType]] = {}
    for path, schema in zip(paths, schemas, strict=True):
        if differing_names := sorted(schema.keys() ^ schemas[0].keys()):
            raise TableError(
                f"{paths[0]} and {path} are not parts of one table: only one has the "
                f"columns {format_list(differing_names)}."
            )
        for name, dtype in schema.items():
            if dtype == pl.Null:
                continue
            first_path, first_dtype = first_seen.setdefault(name, (path, dtype))
            if _get_type_family(dtype) != _get_type_family(first_dtype):
                raise TableError(
                    f"Column {name!r} is {first_dtype} in {first_path} but {dtype} in {path}. "
                    "Save the files with one type."
                )


def _get_type_family(dtype: pl.DataType) -> object:
    if dtype.is_numeric():
        return pl.Float64
    return pl.String if dtype in (pl.Categorical, pl.Enum) else dtype.base_type()


def read_pandas_metadata(path: Path) -> dict[str, Any]:
    """Return the metadata that pandas saved in a file, or an empty dict."""
    return json.loads(pl.read_parquet_metadata(path).get("pandas", "{}"))


def _get_index_columns(path: Path) -> list[str]:
    pandas_metadata = read_pandas_metadata(path)
    # A RangeIndex is described by a dict, and has no column.
    return [name for name in pandas_metadata.get("index_columns", ()) if isinstance(name, str)]


def _iterate_batches(table: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    schema = table.collect_schema()
    check_column_count(len(schema))
    row_count = max(BATCH_CELLS // max(len(schema), 1), 1)
    batches = iter(table.collect_batches(chunk_size=row_count))
    yield next(batches, pl.DataFrame(schema=schema))
    yield from batches
