"""Infer each column's kind (number, date or category) and parse its cells."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from sapwood.files.dates import parse_dates_by_order, parse_iso_dates
from sapwood.files.heuristics import (
    MAX_LOW_CARDINALITY,
    SAMPLE_SIZE,
    are_numeric_codes,
    can_be_kind,
    has_leading_zeros,
    is_label_column,
    is_text_column,
)
from sapwood.files.numbers import (
    AMBIGUOUS_POINT_PATTERN,
    extract_units,
    has_inexact_integers,
    parse_numbers_by_style,
)
from sapwood.files.options import DECIMAL_MARKS, ReadOptions, TableError
from sapwood.files.rows import RowBatch
from sapwood.files.series import convert_declared_type, get_column_kind
from sapwood.files.spelling import BLANKS, get_missing_markers, mask_missing, normalize_categories
from sapwood.utils.formatting import MAX_QUOTED_LENGTH, format_list
from sapwood.utils.threads import map_threads

_MAX_ROWS_TO_SUGGEST_DROP = 3
_MIN_ROWS_FOR_THREADS = 50_000

# A column's values in each style (decimal mark or date order) that parses it; empty if none does.
type Candidates = dict[str, pl.Series]
_ANY_STYLE = ""


@dataclass
class TypeInferrer:
    """Parses the columns of one file, and records the style and unit of each.

    A column such as 1,234 or 03/04/2026 is valid in two styles. It then follows its own earlier
    batches, the training file, or the other columns; without such evidence it is an error.
    """

    options: ReadOptions
    delimiter: str  # empty unless the file is delimited text
    has_declared_types: bool
    training_styles: Mapping[str, str] | None = None  # None for the training file itself
    units: dict[str, str] = field(default_factory=dict)
    styles: dict[str, str] = field(default_factory=dict)
    notes: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._missing_markers = get_missing_markers(self.options).numeric
        self._is_training = self.training_styles is None

    def parse_columns(
        self, rows: RowBatch, kinds: Mapping[str, str | None]
    ) -> dict[str, pl.Series]:
        """Parse each column in `kinds` as its "number", "date" or "category"; None infers it."""

        def parse_column(name: str) -> Candidates:
            return self._parse_column(rows.frame[name], kinds[name], rows.row_numbers)

        # polars releases the GIL, and each column writes only its own notes and unit.
        thread_count = pl.thread_pool_size() if rows.frame.height >= _MIN_ROWS_FOR_THREADS else 1
        results = map_threads(parse_column, list(kinds), thread_count)
        candidates_by_column = dict(zip(kinds, results, strict=True))
        # Threads insert keys in any order.
        self.notes = {name: self.notes[name] for name in kinds if name in self.notes}
        self.units = dict(sorted(self.units.items()))
        for name, candidates in candidates_by_column.items():
            if len(candidates) == 1 and _ANY_STYLE not in candidates:
                self.styles[name] = next(iter(candidates))
        return {
            name: self._mask_sentinels(self._choose_style(name, candidates, rows)).alias(name)
            for name, candidates in candidates_by_column.items()
        }

    def add_notes(self, name: str, *notes: str) -> None:
        """Record notes on a column of the training file."""
        if notes and self._is_training:
            self.notes.setdefault(name, []).extend(notes)

    def _parse_column(
        self, column: pl.Series, kind: str | None, row_numbers: pl.Series
    ) -> Candidates:
        if column.dtype != pl.String:
            column = convert_declared_type(column)
            if kind in (None, get_column_kind(column)):
                return {_ANY_STYLE: column}
            column = self._mask_sentinels(column).cast(pl.String)
        if kind == "category":
            return self._parse_categories(column)
        is_forced = kind is not None
        if not is_forced and self.has_declared_types and is_label_column(column):
            dates = self._parse_formatted(column, "date", row_numbers, is_forced=False)
            return dates or self._parse_categories(column)
        if kind != "date" and (numbers := self._parse_plain_numbers(column, is_forced=is_forced)):
            return numbers
        if kind != "number":
            iso_dates = parse_iso_dates(column)
            if iso_dates is not None and self._is_lossless(column, iso_dates):
                return {_ANY_STYLE: self._mask_missing_option(column, iso_dates)}
        for candidate_kind in [kind] if kind else ["number", "date"]:
            candidates = self._parse_formatted(
                column, candidate_kind, row_numbers, is_forced=is_forced
            )
            if candidates:
                return candidates
        return self._parse_categories(column)

    def _parse_categories(self, text: pl.Series) -> Candidates:
        categories, notes = normalize_categories(text, self.options)
        self.add_notes(text.name, *notes)
        return {_ANY_STYLE: _cast_fractional_categories(categories)}

    def _mask_sentinels(self, values: pl.Series) -> pl.Series:
        """Apply `--missing` by value, since -999 is also saved as -999.00."""
        if not (self.options.missing and values.dtype.is_numeric()):
            return values
        sentinels = pl.Series(self.options.missing).cast(pl.Float64, strict=False).drop_nulls()
        return values.set(values.cast(pl.Float64).is_in(sentinels.implode()), None)

    def _mask_missing_option(self, text: pl.Series, values: pl.Series) -> pl.Series:
        """Apply `--missing` by spelling."""
        if not self.options.missing:
            return values
        return values.set(text.is_in(self.options.missing), None)

    def _is_lossless(self, text: pl.Series, values: pl.Series) -> bool:
        """Return whether the conversion of `text` to `values` failed only on missing markers."""
        if not values.has_nulls():
            return True
        return text.filter(values.is_null()).is_in(self._missing_markers).all()

    def _parse_plain_numbers(self, text: pl.Series, *, is_forced: bool) -> Candidates:
        """Parse machine-formatted numbers by a cast, without pattern matching (the fast path)."""
        if self.units.get(text.name) == "%":
            return {}
        if (integers := self._try_cast(text, pl.Int64)) is not None:
            is_text = not is_forced and (integers.count() == 0 or has_leading_zeros(text))
            return {} if is_text else {_ANY_STYLE: integers}
        if "comma" in (self.options.decimal, self.styles.get(text.name)):
            return {}
        if (floats := self._try_cast(text, pl.Float64)) is None:
            return {}
        head = text.head(SAMPLE_SIZE)
        has_decimal_point = (
            head.str.contains(".", literal=True)
            & ~head.str.contains(AMBIGUOUS_POINT_PATTERN)
            & floats.head(SAMPLE_SIZE).is_not_null()
        )
        if not has_decimal_point.any() or has_inexact_integers(floats):
            return {}
        return {"point": floats.fill_nan(None)}

    def _try_cast(self, text: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
        """Cast `text`, or return None if a cell is invalid. A sample is tried first."""
        head = text.head(SAMPLE_SIZE)
        if not self._is_lossless(head, head.cast(dtype, strict=False)):
            return None
        values = text.cast(dtype, strict=False)
        return self._mask_missing_option(text, values) if self._is_lossless(text, values) else None

    def _parse_formatted(
        self, column: pl.Series, kind: str, row_numbers: pl.Series, *, is_forced: bool
    ) -> Candidates:
        """Parse each distinct spelling as `kind`. Return no candidates for another kind."""
        name = column.name
        if not is_forced and not can_be_kind(column, kind, self._missing_markers):
            return {}
        text = mask_missing(column.str.strip_chars(BLANKS), self._missing_markers)
        spellings = text.drop_nulls().unique()
        if kind == "date":
            unit = ""
            by_style = parse_dates_by_order(
                spellings, self.options.date_order or self.styles.get(name)
            )
        else:
            unit = self.units.get(name) or self._infer_unit(spellings, is_forced=is_forced)
            by_style = parse_numbers_by_style(spellings, unit)
            if decimal_mark := self.options.decimal or self.styles.get(name):
                by_style = {decimal_mark: by_style[decimal_mark]}
        best = min(by_style.values(), key=pl.Series.null_count)
        if best.has_nulls():
            invalid = spellings.filter(best.is_null())
            is_valid_in_some_style = pl.any_horizontal(pl.all().is_not_null())
            mixes_styles = pl.DataFrame(by_style).select(is_valid_in_some_style).to_series().all()
            if is_forced or mixes_styles or not is_text_column(text, invalid, len(spellings)):
                raise self._build_invalid_cell_error(text, invalid, kind, row_numbers)
            if len(invalid) < len(spellings) / 2:
                self.add_notes(name, f"{kind}s beside {format_list(invalid.sort().to_list(), 3)}")
            return {}
        if kind == "number" and not is_forced and are_numeric_codes(spellings, best):
            return {}
        if unit:
            self.units[name] = unit
            self.add_notes(name, "percentages, read as fractions" if unit == "%" else f"in {unit}")
        candidates = {style: values for style, values in by_style.items() if not values.has_nulls()}
        if len(candidates) > 1 and all(values.equals(best) for values in candidates.values()):
            candidates = {_ANY_STYLE: best}
        spelling_indices = text.replace_strict(
            spellings, pl.int_range(len(spellings), eager=True), default=None, return_dtype=pl.Int64
        )
        return {style: values.gather(spelling_indices) for style, values in candidates.items()}

    def _infer_unit(self, spellings: pl.Series, *, is_forced: bool) -> str:
        """Return the unit written with the numbers. A word must occur with most of many values."""
        units = extract_units(spellings.filter(spellings.str.contains(r"\d"))).drop_nulls()
        if units.is_empty():
            return ""
        unit = units.mode().sort()[0]
        is_symbol = not unit[0].isalpha() or unit.endswith("$")
        if is_symbol:
            return unit
        # A unit that was absent in training could change the scale, as kg does to grams.
        is_measurement = self._is_training and (is_forced or len(spellings) > MAX_LOW_CARDINALITY)
        return unit if is_measurement and (units == unit).sum() > len(spellings) / 2 else ""

    def _build_invalid_cell_error(
        self, text: pl.Series, invalid_spellings: pl.Series, kind: str, row_numbers: pl.Series
    ) -> TableError:
        indices = text.is_in(invalid_spellings.implode()).arg_true()
        row_number = row_numbers[indices[0]]
        cell = text[indices[0]][:MAX_QUOTED_LENGTH]
        count_note = f" (one of {len(indices):,} such cells)" if len(indices) > 1 else ""
        suggestions = [f"--missing {cell!r} if it means no value"]
        if len(indices) <= _MAX_ROWS_TO_SUGGEST_DROP:
            content = "units" if row_number == 1 else "not data"
            suggestions.append(f"--drop-row {row_number} if the row is {content}")
        if not any(character.isalpha() for character in cell):
            option = "--decimal" if kind == "number" else "--date-order"
            suggestions.append(f"{option} if the column is written in another style")
        if self._is_training:
            suggestions.append(f"--retype {text.name + '=category'!r} if the column is text")
        return TableError(
            f"Column {text.name!r} should hold {kind}s, but data row {row_number} has {cell!r}"
            f"{count_note}. Correct it, or use {'; or '.join(suggestions)}."
        )

    def _choose_style(self, name: str, candidates: Candidates, rows: RowBatch) -> pl.Series:
        """Return the values in the one style that the strongest evidence supports."""
        if len(candidates) == 1:
            return next(iter(candidates.values()))
        training_styles = self.training_styles or {}
        # Outside delimited text, numeric cells always have a point, so a point is no evidence.
        informative = set(candidates) if self.delimiter else set(candidates) - {"point"}
        # A column whose style differs from training shows that the file has another locale.
        changed_styles = {
            style
            for column, style in self.styles.items()
            if style in informative and training_styles.get(column, style) != style
        }
        training_style = {training_styles.get(name, _ANY_STYLE)} & set(candidates)
        other_column_styles = informative.intersection(self.styles.values())
        text = rows.frame[name].cast(pl.String)
        # Programs write 1.234 for a fraction. Only semicolons suggest that it could be thousands.
        defaults_to_point = (
            "point" in candidates and self.delimiter != ";" and not text.str.contains(",").any()
        )
        default_style = {"point"} if defaults_to_point else set()
        for styles in (changed_styles, training_style, other_column_styles, default_style):
            if len(styles) == 1:
                self.styles[name] = styles.pop()
                return candidates[self.styles[name]]
        raise _build_ambiguity_error(text, candidates, rows.row_numbers)


def _build_ambiguity_error(
    text: pl.Series, candidates: Candidates, row_numbers: pl.Series
) -> TableError:
    first, *others = candidates.values()
    differences = (first != other for other in others)
    index = next(differs for differs in differences if differs.any()).arg_true()[0]
    interpretations = [
        f"{values[index]} ({'--decimal' if style in DECIMAL_MARKS else '--date-order'} {style})"
        for style, values in candidates.items()
    ]
    return TableError(
        f"Column {text.name!r}, data row {row_numbers[index]}: {text[index].strip()!r} could be "
        f"{' or '.join(interpretations)}, and nothing in the file says which."
    )


def _cast_fractional_categories(categories: pl.Series) -> pl.Series:
    """Cast categories such as 1.5 to Categorical, since estimators read such text as numbers."""
    if categories.drop_nulls().head(SAMPLE_SIZE).cast(pl.Float64, strict=False).has_nulls():
        return categories
    values = categories.cast(pl.Float64, strict=False)
    return categories.cast(pl.Categorical) if (values != values.floor()).any() else categories
