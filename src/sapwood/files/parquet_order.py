"""Recover the category order of ordered categoricals in Parquet files.

Parquet stores the order only as that of a dictionary page, which polars and DuckDB discard. pyarrow
preserves it, and is imported only for a file that may have such a column.
"""

from collections.abc import Collection, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import polars as pl

from sapwood.files.parquet import read_pandas_metadata
from sapwood.utils.formatting import format_list
from sapwood.utils.typing import SupportsShape


def read_category_orders(
    paths: Sequence[Path], schema: pl.Schema
) -> tuple[dict[str, list[str]], list[str]]:
    """Return the categories of each ordered text column in `schema`, and notes on lost orders."""
    if not paths:
        return {}, []
    pandas_ordered = {
        column.get("field_name", column.get("name"))
        for column in read_pandas_metadata(paths[0]).get("columns", ())
        if (column.get("metadata") or {}).get("ordered")
    }
    candidates = [
        name
        for name, dtype in schema.items()
        if dtype == pl.Categorical or (dtype == pl.String and name in pandas_ordered)
    ]
    if not candidates:
        return {}, []
    if find_spec("pyarrow") is None:
        note = f"Any category order in {format_list(candidates)} is ignored: it needs pyarrow."
        return {}, [note]
    import pyarrow.parquet as pq

    arrow_ordered = {
        field.name for field in pq.read_schema(paths[0]) if getattr(field.type, "ordered", False)
    }
    orders = {}
    notes = []
    for name in candidates:
        if name not in pandas_ordered and name not in arrow_ordered:
            continue
        dictionaries = [values for path in paths for values in _read_dictionaries(path, name)]
        if (order := _merge_dictionaries(dictionaries)) is not None:
            orders[name] = order
        else:
            notes.append(
                f"Column {name!r} is read as unordered, because the file does not store one "
                "order of its categories."
            )
    return orders, notes


def to_ordered_arrow(frame: pl.DataFrame, ordered_names: Collection[str]) -> SupportsShape:
    """Convert `frame` to an Arrow table in which only the Enums in `ordered_names` are ordered."""
    import pyarrow as pa

    table = frame.to_arrow()
    fields = []
    for field in table.schema:
        if pa.types.is_dictionary(field.type):
            is_ordered = field.name in ordered_names
            field = field.with_type(
                pa.dictionary(field.type.index_type, field.type.value_type, is_ordered)
            )
        fields.append(field)
    return table.cast(pa.schema(fields))


def _read_dictionaries(path: Path, name: str) -> Iterator[list[str] | None]:
    """Yield the dictionary of each row group, or None for one that was saved without it."""
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, read_dictionary=[name]) as file:
        column_index = [column.path for column in file.schema].index(name)
        for group_index in range(file.num_row_groups):
            column = file.read_row_group(group_index, columns=[name]).column(0)
            if column.null_count == len(column):
                continue
            if not file.metadata.row_group(group_index).column(column_index).has_dictionary_page:
                yield None
            for chunk in column.chunks:
                yield chunk.dictionary.to_pylist()


def _merge_dictionaries(dictionaries: list[list[str] | None]) -> list[str] | None:
    """Return the longest dictionary if all the others are subsequences of it, or else None."""
    longest = max(filter(None, dictionaries), key=len, default=[])
    for dictionary in dictionaries:
        if dictionary is None:
            return None
        members = set(dictionary)
        if [category for category in longest if category in members] != dictionary:
            return None
    return longest
