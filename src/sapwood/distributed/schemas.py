"""One schema for a table whose partitions each contain only some of its values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sapwood.data.encode import infer_column
from sapwood.data.keys import MISSING
from sapwood.data.numeric_text import is_missing_marker, is_number
from sapwood.data.schema import Column, Kind, Schema
from sapwood.data.series import CategoricalArray
from sapwood.data.table import Table


def has_values(table: Table) -> np.ndarray:
    """Return, for each column, whether it has a value that is not missing."""
    has_value = np.zeros(len(table.schema), np.bool_)
    for rows in table.iter_blocks():
        has_value |= (table.read_keys(rows).as_matrix() != MISSING).any(axis=0)
        if has_value.all():
            break
    return has_value


def _merge_column(variants: Sequence[Column]) -> Column:
    """Return one description of a column from those of several partitions."""
    first = variants[0]
    if all(column == first for column in variants):
        return first
    kinds = {column.kind for column in variants}
    categories = {category for column in variants for category in column.categories}
    if kinds == {Kind.CATEGORY}:
        return infer_column(first.name, CategoricalArray(np.empty(0), list(categories)))
    if kinds == {Kind.DATE}:
        return replace(first, unit="ns")
    if kinds == {Kind.NUMBER, Kind.INTEGER}:
        return replace(first, kind=Kind.INTEGER)
    # Whether text is a numerical feature depends on its values, so partitions can disagree.
    is_numeric_text = all(
        isinstance(category, str) and (is_number(category) or is_missing_marker(category))
        for category in categories
    )
    if Kind.DATE not in kinds and is_numeric_text:
        return _merge_column([column for column in variants if column.kind != Kind.CATEGORY])
    raise ValueError(
        f"Column {first.name!r} differs among partitions: {' and '.join(sorted(kinds))}."
    )


def merge_schemas(partitions: Sequence[tuple[Schema, np.ndarray]]) -> Schema:
    """Return the whole table's schema, from each partition's schema and its `has_values`."""
    first_schema, _ = partitions[0]
    if any(schema.names != first_schema.names for schema, _ in partitions):
        raise ValueError("The partitions of X do not all have the same columns.")
    columns = []
    for index, first_column in enumerate(first_schema.columns):
        variants = [schema.columns[index] for schema, has_value in partitions if has_value[index]]
        columns.append(_merge_column(variants or [first_column]))
    return replace(first_schema, columns=tuple(columns))
