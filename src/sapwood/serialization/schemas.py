"""A model's input columns, to and from the header of the model format."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sapwood.data.limits import MAX_COLUMNS
from sapwood.data.schema import Column, Kind, Schema, get_numeric_schema
from sapwood.serialization.checks import check_value
from sapwood.serialization.values import ValueCodec

LABEL_TYPES = (str, bool, int, float, np.generic)
# Optional keys of a column, each with the kind that it applies to.
COLUMN_FLAGS = {
    "is_ordered": Kind.CATEGORY,
    "is_redacted": Kind.CATEGORY,
    "has_time_zone": Kind.DATE,
}


def check_labels(name: str, labels: Sequence[Any]) -> None:
    """Check that classes or categories are distinct scalars."""
    are_scalars = all(issubclass(label_type, LABEL_TYPES) for label_type in set(map(type, labels)))
    check_value(name, labels, are_scalars, "be text, numbers or booleans")
    check_value(name, labels, len(set(labels)) == len(labels), "be distinct")


def encode_schema(schema: Schema, codec: ValueCodec) -> dict[str, Any]:
    """Encode a schema. Plain numerical columns are implied, or they would outweigh the trees."""
    other_indices = np.flatnonzero(~schema.is_float).tolist()
    return {
        "count": len(schema),
        "names": schema.names if schema.named else None,
        "labels": None if schema.labels is None else list(schema.labels),
        "others": [_encode_column(schema.columns[index], index, codec) for index in other_indices],
    }


def _encode_column(column: Column, index: int, codec: ValueCodec) -> dict[str, Any]:
    encoded: dict[str, Any] = {"position": index, "kind": column.kind.value}
    if column.kind is Kind.CATEGORY:
        encoded["categories"] = codec.encode_value(list(column.categories))
    if column.unit:
        encoded["unit"] = column.unit
    for flag, kind in COLUMN_FLAGS.items():
        if column.kind is kind and getattr(column, flag) is not None:
            encoded[flag] = getattr(column, flag)
    return encoded


def decode_schema(stored: dict[str, Any], codec: ValueCodec) -> Schema:
    """Return the checked schema."""
    count = stored["count"]
    names = stored["names"]
    labels = stored.get("labels")
    is_count = type(count) is int and 0 < count <= MAX_COLUMNS
    check_value("count", count, is_count, f"be from 1 to {MAX_COLUMNS:,} columns")
    if names is None and labels is None and not stored["others"]:
        return get_numeric_schema(count)
    _check_names("names", names, count)
    _check_names("labels", labels, count)
    columns = list(get_numeric_schema(count).columns if names is None else map(Column, names))
    for stored_column in stored["others"]:
        index = stored_column["position"]
        check_value("position", index, type(index) is int and 0 <= index < count, "be a column's")
        columns[index] = _decode_column(columns[index].name, stored_column, codec)
    return Schema(tuple(columns), names is not None, None if labels is None else tuple(labels))


def _check_names(key: str, names: Any, count: int) -> None:
    if names is not None:
        are_text = isinstance(names, list) and set(map(type, names)) == {str}
        is_valid = are_text and len(set(names)) == len(names) == count
        check_value(key, names, is_valid, "have a distinct string for each column")


def _decode_column(name: str, stored: dict[str, Any], codec: ValueCodec) -> Column:
    kind = Kind(stored["kind"])
    categories = ()
    if kind is Kind.CATEGORY:
        categories = tuple(codec.decode_value(stored["categories"]))
        check_labels("categories", categories)
    unit = stored.get("unit", "")
    valid_units = ("us", "ns") if kind is Kind.DATE else ("",)
    check_value("unit", unit, unit in valid_units, "suit its column's kind")
    flags = {flag: stored[flag] for flag in COLUMN_FLAGS if flag in stored}
    for flag, value in flags.items():
        is_valid = type(value) is bool and COLUMN_FLAGS[flag] is kind
        check_value(flag, value, is_valid, "be a boolean that suits its column's kind")
    return Column(name, kind, categories, unit, **flags)
