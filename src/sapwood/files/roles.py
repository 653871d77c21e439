"""Tell features from columns that only identify a row, and class labels from regression targets."""

import re

import polars as pl

from sapwood.files.series import TEXT_DTYPES, get_column_kind
from sapwood.utils.formatting import format_count

ROW_COUNTER_REASON = "it numbers the rows"
_IDENTIFIER_WORDS = frozenset({"id", "uuid", "guid"})
_COMPOUND_IDENTIFIER = re.compile(
    r"(row|case|cust|customer|client|user|account|order|record|patient|passenger|loan)id"
)
_SERIAL_NUMBER_WORDS = frozenset({"no", "nr", "num", "number", "key", "ref", "row", "#"})
_QUANTITY_WORDS = frozenset(
    {"year", "month", "week", "day", "hour", "time", "timestamp", "age"}
    | {"rank", "level", "grade", "dose", "size", "depth"}
)
_CLASS_WORDS = frozenset({"class", "label", "category", "type"})
_AMOUNT_PATTERN = r"^\p{Sc} ?\d|^[^\d@]{0,4}\d+[.,]\d+[^\d@]{0,4}$"  # $4k, Rs 12.50
_MIN_ROWS = 10  # in fewer rows, real features often have no repeated value
_MAX_INTEGER_CLASSES = 20
_SAMPLE_SIZE = 1000


def is_named_identifier(column: pl.Series) -> bool:
    """Return whether a column, parsed or not, is named as an ID and its values rarely repeat."""
    words = _split_words(column.name)
    has_identifier_word = not _IDENTIFIER_WORDS.isdisjoint((words[0], words[-1]))
    if not (has_identifier_word or _COMPOUND_IDENTIFIER.fullmatch(words[-1])):
        return False
    values = column.drop_nulls()
    if values.dtype == pl.String:
        values = values.filter(values != "")
    if values.dtype.is_nested() or values.cast(pl.String).str.contains(r"^\d*[.,]\d*[1-9]").any():
        return False  # fractions are measurements, such as a pipe's inner diameter
    distinct_count = values.n_unique()
    min_distinct_fraction = 0.5 if len(values) >= 40 else 0.9
    return distinct_count > 2 and distinct_count > len(values) * min_distinct_fraction


def has_index_name(name: str) -> bool:
    """Return whether `name` is what pandas, R or this reader calls a saved row index."""
    return bool(re.fullmatch(r"column \d+|unnamed: \d+|_*index.*|rownames|level_\d+", name.lower()))


def find_exclusion_reason(column: pl.Series) -> str | None:
    """Return why a parsed column cannot generalize to new rows, or None if it is a feature."""
    if column.count() == 0:
        return "it has no values"
    if get_column_kind(column) == "number":
        return _find_numeric_exclusion_reason(column.drop_nulls())
    if column.dtype in TEXT_DTYPES and column.count() >= _MIN_ROWS:
        return _find_text_exclusion_reason(column.drop_nulls().cast(pl.String))
    return None


def infer_task(target: pl.Series) -> tuple[str, str]:
    """Return "classification" or "regression" for a target without nulls, and the reason."""
    if get_column_kind(target) != "number":
        return "classification", "it holds labels"
    if not _are_integers(target):
        return "regression", "it holds fractional numbers"
    distinct_count = target.n_unique()
    minimum, maximum = _get_integer_range(target)
    has_repeats = distinct_count <= len(target) / 2
    is_compact = distinct_count <= _MAX_INTEGER_CLASSES and maximum - minimum <= 2 * distinct_count
    has_class_name = _split_words(target.name)[-1] in _CLASS_WORDS
    is_classification = distinct_count <= 2 or (has_repeats and (is_compact or has_class_name))
    task = "classification" if is_classification else "regression"
    return task, f"it holds {format_count(distinct_count, 'different whole number')}"


def _split_words(name: str) -> list[str]:
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W_]+|#", spaced_name.lower()) or [""]


def _are_integers(values: pl.Series) -> bool:
    return values.dtype.is_integer() or (values.is_finite() & (values == values.floor())).all()


def _get_integer_range(values: pl.Series) -> tuple[int, int]:
    return int(values.min()), int(values.max())  # type: ignore[arg-type]


def _find_text_exclusion_reason(values: pl.Series) -> str | None:
    distinct_count = values.n_unique()
    if distinct_count <= len(values) / 2:
        return None
    sample = values.head(_SAMPLE_SIZE)
    is_sentence = sample.str.count_matches(r"\S+") >= 5
    if distinct_count >= _MIN_ROWS and is_sentence.sum() > len(sample) / 2:
        return "it is free text"
    if distinct_count < 0.9 * len(values) and distinct_count <= 100:
        return None
    if sample.str.contains(_AMOUNT_PATTERN).sum() > len(sample) / 2:
        retype = f"{values.name}=number"
        return f"its amounts do not all read as numbers (--retype {retype!r} names a cell)"
    return f"it looks like an ID or a name ({distinct_count:,} values in {len(values):,} rows)"


def _find_numeric_exclusion_reason(values: pl.Series) -> str | None:
    row_count = len(values)
    # Samples reject most columns before the full scans.
    if row_count < 3 or not _are_integers(values.head(100)):
        return None
    if values.head(_SAMPLE_SIZE).is_duplicated().any():
        return None
    if not _are_integers(values) or values.n_unique() < row_count:
        return None
    words = _split_words(values.name)
    minimum, maximum = _get_integer_range(values)
    is_consecutive = maximum - minimum == row_count - 1
    has_serial_name = words[-1] in _SERIAL_NUMBER_WORDS
    if has_index_name(values.name) or (has_serial_name and is_consecutive):
        return ROW_COUNTER_REASON
    if has_serial_name and row_count >= _MIN_ROWS and len(str(minimum)) == len(str(maximum)) >= 4:
        return "it looks like an ID (every row has its own number)"
    is_quantity = any(word.removesuffix("s") in _QUANTITY_WORDS for word in words)
    if not is_consecutive or is_quantity or row_count < _MIN_ROWS:
        return None
    # A range from 10**9 up is Unix time, and a short range from elsewhere can be a measurement.
    counts_from_origin = minimum in (0, 1) and (row_count >= 30 or values.is_sorted())
    is_long_range = row_count >= 100 and 0 < minimum < 10**9
    return ROW_COUNTER_REASON if counts_from_origin or is_long_range else None
