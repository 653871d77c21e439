"""The input columns of a fitted model."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

type Category = str | bool | int | float
# The column names under which pandas and Dask store an index.
ROW_LABELS = r"^__(index_level_\d+|null_dask_index)__$"


class Kind(StrEnum):
    """How a column's values are compared."""

    NUMBER = "number"  # float64, and integers that are exact in float64
    INTEGER = "integer"  # integers beyond 2**52, compared as int64
    DATE = "date"  # timestamps, compared as int64 ticks of `Column.unit` since 1970 (UTC if zoned)
    CATEGORY = "category"  # matched by value; unordered unless `Column.is_ordered`


@dataclass(frozen=True)
class Column:
    """One input column. A category's code is its index in `categories`."""

    name: str
    kind: Kind = Kind.NUMBER
    categories: tuple[Category, ...] = ()
    unit: str = ""  # dates: "us", or "ns" where the values need it
    is_ordered: bool = False  # categories: splits are thresholds on the codes
    has_time_zone: bool | None = None  # dates: None if unknown, and then either form is accepted
    is_redacted: bool = False  # `categories` holds only a placeholder of their type

    def __getstate__(self) -> dict[str, Any]:
        return {attribute.name: getattr(self, attribute.name) for attribute in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # skops restores an enum member as a plain str, and `kind` is compared by identity.
        self.__dict__.update(state, kind=Kind(state["kind"]))

    @property
    def is_nominal(self) -> bool:
        """Whether the column holds unordered categories."""
        return self.kind is Kind.CATEGORY and not self.is_ordered

    @property
    def is_boolean(self) -> bool:
        """Whether the column has categories, and all of them are booleans."""
        return bool(self.categories) and all(isinstance(value, bool) for value in self.categories)

    def redact_categories(self) -> Column:
        """Return the column with a placeholder category, which keeps the type for exports."""
        if not self.categories or self.is_boolean:
            return self
        types = set(map(type, self.categories))
        placeholder: Category = 0 if types == {int} else 0.0 if types <= {int, float} else ""
        return replace(self, categories=(placeholder,), is_redacted=True)

    @cached_property
    def category_codes(self) -> dict[Category, int]:
        """The code of each category."""
        return {category: code for code, category in enumerate(self.categories)}


@dataclass(frozen=True)
class Schema:
    """The input columns in order. Unnamed ones (from arrays) are x0, x1, and so on."""

    columns: tuple[Column, ...]
    named: bool
    # A pandas frame's integer or tuple labels as text. They match columns but do not name them.
    labels: tuple[str, ...] | None = field(default=None, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return {attribute.name: getattr(self, attribute.name) for attribute in fields(self)}

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def names(self) -> list[str]:
        """The column names."""
        return [column.name for column in self.columns]

    @cached_property
    def n_categories(self) -> np.ndarray:
        """The number of categories of each nominal column, and -1 for any other."""
        counts = [len(column.categories) if column.is_nominal else -1 for column in self.columns]
        return np.array(counts, np.int64)

    @cached_property
    def is_float(self) -> np.ndarray:
        """A mask of the float columns, whose order keys differ from their values."""
        return np.array([column.kind is Kind.NUMBER for column in self.columns], np.bool_)

    @cached_property
    def all_floats(self) -> bool:
        """Whether every column is a NUMBER column."""
        return bool(self.is_float.all())

    def redact_unused(self, used_features: Collection[int]) -> Schema:
        """Return the schema with the categories removed from all but `used_features`."""
        columns = (
            column if feature in used_features else column.redact_categories()
            for feature, column in enumerate(self.columns)
        )
        return replace(self, columns=tuple(columns))


@lru_cache(maxsize=8)
def get_numeric_schema(n_features: int) -> Schema:
    """Return the schema of a numeric array without feature names."""
    return Schema(tuple(Column(f"x{feature}") for feature in range(n_features)), named=False)
