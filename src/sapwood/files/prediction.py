"""Read a file in batches, with the columns and types of a fitted model's schema."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from sapwood.data.dates import convert_to_ticks
from sapwood.data.schema import Category, Column, Kind, Schema
from sapwood.files.category_matcher import POLARS_DTYPES, CategoryMatcher
from sapwood.files.inference import TypeInferrer
from sapwood.files.layout import open_table
from sapwood.files.names import (
    find_column,
    find_columns,
    match_names,
    normalize_name,
    to_name_list,
)
from sapwood.files.options import ReadOptions, Source, TableError, TrainingLayout
from sapwood.files.series import convert_declared_type, find_first_true
from sapwood.files.sources import RawTable
from sapwood.utils.formatting import find_closest_match, format_list

MAX_UNSEEN_VALUES = 1_000  # per column; further values are counted together
OTHER_UNSEEN_VALUES = "(other values)"
_MAX_SUGGESTION_CANDIDATES = 1_000


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a file, as `PredictionReader` yields them.

    Attributes
    ----------
    features : polars.DataFrame
        The model's features, with the names, order and types of its schema.
    ids : polars.DataFrame
        The unparsed columns named in `carry`.
    target : polars.Series or None
        The target, with null where it is missing; None if no target was requested.
    row_numbers : polars.Series
        Each row's number in the file, counting data rows from 1.

    Examples
    --------
    >>> from sapwood.data.schema import Column, Schema
    >>> from sapwood.files import PredictionReader
    >>> schema = Schema((Column("body_mass_g"),), named=True)
    >>> (batch,) = PredictionReader("examples/penguins.csv", schema, carry=["island"])
    >>> batch.features.row(0), batch.ids.row(0)
    ((3750.0,), ('Torgersen',))
    """

    features: pl.DataFrame
    ids: pl.DataFrame
    target: pl.Series | None
    row_numbers: pl.Series


class PredictionReader:
    """An iterable over a file's rows in order, as one or more `Batch` objects of bounded size.

    An unseen text category is kept as it is; in a feature whose categories are not text it becomes
    null. An unseen class that does not have the type of `classes` is an error.

    Parameters
    ----------
    source : path or binary file
        The table, as in `read_table`.
    schema : Schema
        The fitted model's features: `estimator.model_.schema`.
    reading : mapping, optional
        `TrainingTable.reading` of the training file, which supplies styles, units and options.
    target : str, optional
        A column to read as the target.
    classes : sequence, optional
        The target's class labels. Without them the target is read as numbers.
    carry : iterable of str, default=()
        Columns to pass through unparsed, as `Batch.ids`.
    options : ReadOptions, optional
        How to read the file. These override `reading`.

    Attributes
    ----------
    unseen : dict of str to collections.Counter
        After iteration, the count of each value that the model does not know, by column.
    notes : list of str
        After iteration, remarks about the file.

    Examples
    --------
    >>> import sapwood
    >>> from sapwood.files import PredictionReader, read_training_table
    >>> table = read_training_table("examples/penguins.csv", "species")
    >>> tree = sapwood.DecisionTreeClassifier(max_depth=2).fit(table.features, table.target)
    >>> schema = tree.model_.schema
    >>> reader = PredictionReader("examples/penguins.csv", schema, reading=table.reading)
    >>> sum(len(tree.predict(batch.features)) for batch in reader)
    344
    """

    def __init__(
        self,
        source: Source,
        schema: Schema,
        *,
        reading: Mapping[str, Any] | None = None,
        target: str | None = None,
        classes: Sequence[Category] | None = None,
        carry: Iterable[str] = (),
        options: ReadOptions | None = None,
    ) -> None:
        self._source = source
        self._schema = schema
        self._carry = to_name_list(carry)
        self._reading = reading or {}
        options = options or ReadOptions()
        self._options = replace(
            options,
            missing=(*self._reading.get("missing", ()), *options.missing),
            not_missing=(*self._reading.get("not_missing", ()), *options.not_missing),
            case=options.case or self._reading.get("case"),
        )
        self.target = None if target is None else _build_target_column(target, classes)
        self.unseen: dict[str, Counter[Category]] = {}
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[Batch]:
        self.unseen = {}
        requested_columns = [*self._schema.names, *self._carry]
        if self.target:
            requested_columns.append(self.target.name)
        layout = TrainingLayout(**self._reading.get("layout", {}))
        with open_table(self._source, self._options, requested_columns, layout) as table:
            self.notes = table.raw.notes
            id_columns = find_columns(self._carry, table.names, "--id")
            columns = self._locate_columns(table.names, id_columns)
            inferrer = self._build_inferrer(table.raw, columns)
            matchers = {
                name: CategoryMatcher(column, self._options)
                for name, column in columns.items()
                if column.kind is Kind.CATEGORY
            }
            kinds = {
                name: "date" if column.kind is Kind.DATE else "number"
                for name, column in columns.items()
                if name not in matchers
            }
            first_empty_row = None
            for rows in table.batches:
                parsed = inferrer.parse_columns(rows, kinds)
                converted = [
                    self._match_categories(matchers[name], rows.frame[name])
                    if name in matchers
                    else _cast_to_schema(parsed[name], column, rows.row_numbers)
                    for name, column in columns.items()
                ]
                target = converted.pop() if self.target else None
                features = pl.DataFrame(converted)
                first_empty_row = first_empty_row or _find_empty_row(features, rows.row_numbers)
                yield Batch(features, rows.frame.select(id_columns), target, rows.row_numbers)
            if first_empty_row:
                self.notes.append(
                    f"Data row {first_empty_row} has no value in any of the model's columns. "
                    f"If it is a footnote, --drop-row {first_empty_row} leaves it out."
                )

    def _locate_columns(self, file_names: list[str], id_columns: list[str]) -> dict[str, Column]:
        """Return the features in order and then the target, keyed by their names in the file."""
        target_columns = {}
        if self.target:
            target_columns[find_column(self.target.name, file_names, "the target")] = self.target
        file_names = [name for name in file_names if name not in target_columns]
        feature_names = self._schema.names
        matches = match_names(feature_names, file_names)
        if len(matches) < len(feature_names) and not self._schema.named:
            positional_names = [name for name in file_names if name not in id_columns]
            if len(positional_names) != len(feature_names):
                raise TableError(
                    f"The model was fitted on {len(feature_names)} unnamed columns, and the table "
                    f"has {len(positional_names)}. Give it exactly those, or name them x0, x1 and "
                    "so on."
                )
            matches = dict(zip(feature_names, positional_names, strict=True))
            self.notes.append("The model's columns have no names, so they were taken in order.")
        _check_missing_columns(feature_names, matches, file_names)
        return {matches[column.name]: column for column in self._schema.columns} | target_columns

    def _build_inferrer(self, raw: RawTable, columns: dict[str, Column]) -> TypeInferrer:
        def get_stored(key: str) -> dict[str, str]:
            stored = self._reading.get(key, {})
            return {
                name: stored[column.name]
                for name, column in columns.items()
                if column.name in stored
            }

        # Semicolons go with decimal commas, so gaining or losing them means another locale.
        has_same_locale = (self._reading.get("delimiter") == ";") == (raw.delimiter == ";")
        return TypeInferrer(
            self._options,
            raw.delimiter,
            raw.has_declared_types,
            training_styles=get_stored("styles") if has_same_locale else {},
            units=get_stored("units"),
        )

    def _match_categories(self, matcher: CategoryMatcher, cells: pl.Series) -> pl.Series:
        column = matcher.column
        text = convert_declared_type(cells).cast(pl.String)
        counts = text.drop_nulls().alias("spelling").value_counts()
        spellings = counts["spelling"]
        categories = matcher.resolve_spellings(spellings)
        for index, category in enumerate(categories):
            if category is None or category in column.category_codes:
                continue
            if not column.is_redacted:  # a redacted column no longer lists its categories
                self._count_unseen(column.name, category, counts["count"][index])
            if matcher.dtype != pl.Object and POLARS_DTYPES[type(category)] != matcher.dtype:
                if column is self.target:
                    raise TableError(
                        f"The target {cells.name!r} holds {category!r}, but the model's classes "
                        f"are {format_list(column.categories)}."
                    )
                categories[index] = None
        if matcher.dtype == pl.Object:
            by_spelling = dict(zip(spellings, categories, strict=True))
            return pl.Series(column.name, [by_spelling.get(cell) for cell in text], pl.Object)
        replacements = pl.Series(categories, dtype=matcher.dtype, strict=False)
        values = text.replace_strict(
            spellings, replacements, default=None, return_dtype=matcher.dtype
        )
        return values.cast(matcher.dtype).alias(column.name)

    def _count_unseen(self, name: str, category: Category, row_count: int) -> None:
        counts = self.unseen.setdefault(name, Counter())
        is_listed = category in counts or len(counts) < MAX_UNSEEN_VALUES
        counts[category if is_listed else OTHER_UNSEEN_VALUES] += row_count


def _build_target_column(name: str, classes: Sequence[Category] | None) -> Column:
    if classes is None:
        return Column(name, Kind.NUMBER)
    return Column(name, Kind.CATEGORY, tuple(pl.Series(list(classes), strict=False)))


def _check_missing_columns(
    feature_names: list[str], matches: dict[str, str], file_names: list[str]
) -> None:
    missing_names = [name for name in feature_names if name not in matches]
    if not missing_names:
        return
    matched_names = set(matches.values())
    unused_names = [name for name in file_names if name not in matched_names]
    closest = find_closest_match(
        missing_names[0], unused_names[:_MAX_SUGGESTION_CANDIDATES], normalize_name
    )
    hint = f" Is {closest!r} meant to be {missing_names[0]!r}?" if closest else ""
    if not matches:
        hint += f" It has {format_list(file_names, 5)}; check --header-row and --delimiter."
    raise TableError(
        f"The table lacks columns the model needs: {format_list(missing_names)}.{hint}"
    )


def _find_empty_row(features: pl.DataFrame, row_numbers: pl.Series) -> int | None:
    """Return the number of the first row in which all of two or more features are missing."""
    if features.width < 2 or not all(column.has_nulls() for column in features):
        return None
    row_index = find_first_true(features.select(pl.all_horizontal(pl.all().is_null())).to_series())
    return None if row_index is None else row_numbers[row_index]


def _cast_to_schema(values: pl.Series, column: Column, row_numbers: pl.Series) -> pl.Series:
    if column.kind is Kind.DATE:
        unit = column.unit or "us"
        ticks = convert_to_ticks(values.to_numpy(), unit)
        zone = "UTC" if getattr(values.dtype, "time_zone", None) else None
        return pl.Series(column.name, ticks.view(f"M8[{unit}]")).dt.replace_time_zone(zone)
    if column.kind is not Kind.INTEGER:
        return values.cast(pl.Float64).alias(column.name)
    integers = values.cast(pl.Int64, strict=False)
    row_index = find_first_true(integers.ne_missing(values))
    if row_index is not None:
        raise TableError(
            f"Column {values.name!r}, data row {row_numbers[row_index]}: {values[row_index]} does "
            "not fit the model, which holds this column as 64-bit integers."
        )
    return integers.alias(column.name)
