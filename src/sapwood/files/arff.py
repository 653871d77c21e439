"""Read Weka's ARFF format, dense or sparse."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import polars as pl

from sapwood.files.dates import downcast_to_dates
from sapwood.files.options import TableError, check_column_count
from sapwood.files.series import find_first_true
from sapwood.utils.formatting import quote_value

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^\s,{{}}%]+")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_NUMERIC_TYPES = ("numeric", "real", "integer")
_JAVA_DATE_TOKEN = re.compile(r"'[^']*'|([A-Za-z])\1*|.")
# Each SimpleDateFormat letter's strptime directives, for one, two, three and more repeats.
_DIRECTIVES = {"y": "YyYY", "M": "mmbB", "E": "aaaA", "d": "d", "D": "j", "H": "H", "h": "I"}
_DIRECTIVES |= {"m": "M", "s": "S", "S": "f", "a": "p", "z": "Z", "Z": "z", "X": "z"}


@dataclass(frozen=True)
class DateFormat:
    """A date attribute's declared format, as a `strptime` pattern."""

    pattern: str


type AttributeType = str | list[str] | DateFormat  # a type name, nominal values, or a date format


def read_arff(lines: Iterable[str]) -> pl.DataFrame:
    """Read a file into memory. Nominal attributes become Enum columns in their declared order."""
    numbered_lines = _iterate_content_lines(lines)
    attributes = _parse_header(numbered_lines)
    # A sparse row omits zeros, and the zero of a nominal attribute is its first value.
    defaults = [
        declared[0] if isinstance(declared, list) and declared else "0"
        for declared in attributes.values()
    ]
    rows = [_parse_row(line, line_number, defaults) for line_number, line in numbered_lines]
    text = pl.DataFrame(rows, schema=dict.fromkeys(attributes, pl.String), orient="row")
    return pl.DataFrame(
        [_convert_column(text[name], declared) for name, declared in attributes.items()]
    )


def _iterate_content_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    for line_number, raw_line in enumerate(lines, 1):
        line = raw_line.strip()
        if line and not line.startswith("%"):
            yield line_number, line


def _parse_header(numbered_lines: Iterator[tuple[int, str]]) -> dict[str, AttributeType]:
    """Consume the lines up to and including @data, and return each attribute's type."""
    attributes: dict[str, AttributeType] = {}
    for line_number, line in numbered_lines:
        if line.lower().startswith("@data"):
            break
        if match := _ATTRIBUTE.match(line):
            name = _unquote_token(match[1])
            if name in attributes:
                raise TableError(f"Line {line_number} declares the attribute {name!r} again.")
            attributes[name] = _parse_attribute_type(match[2], line_number)
        elif not line.lower().startswith("@relation"):
            raise TableError(
                f"Line {line_number} is not part of an ARFF header: {quote_value(line)}."
            )
    if not attributes:
        raise TableError("The ARFF file declares no attributes.")
    check_column_count(len(attributes))
    return attributes


def _split_tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if not token.startswith("%")]


def _unquote_token(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _parse_attribute_type(text: str, line_number: int) -> AttributeType:
    tokens = _split_tokens(text)
    if text.startswith("{"):
        values = (_unquote_token(token) for token in tokens if token not in ("{", "}"))
        return list(dict.fromkeys(values))
    type_name = re.split(r"\W", text)[0].lower()
    if type_name not in (*_NUMERIC_TYPES, "string", "date"):
        raise TableError(f"Line {line_number} declares an attribute of unsupported type {text!r}.")
    if type_name == "date" and len(tokens) > 1:
        java_pattern = " ".join(map(_unquote_token, tokens[1:]))
        translate = partial(_translate_date_token, line_number=line_number)
        return DateFormat(_JAVA_DATE_TOKEN.sub(translate, java_pattern))
    return type_name


def _translate_date_token(token: re.Match[str], line_number: int) -> str:
    """Translate one field or literal of a Java date pattern for `strptime`."""
    letter = token[1]
    if letter is None:
        return (token[0].strip("'") or "'").replace("%", "%%")
    if letter not in _DIRECTIVES:
        raise TableError(f"Line {line_number} has the unsupported date field {token[0]!r}.")
    directives = _DIRECTIVES[letter]
    return "%" + directives[min(len(token[0]), len(directives)) - 1]


def _parse_dates(text: pl.Series, pattern: str) -> pl.Series:
    """Parse text by a `strptime` pattern. Cells that do not match are null."""
    timestamps = {}
    for cell in text.drop_nulls().unique():
        with suppress(ValueError, re.PatternError):  # the latter for a repeated field
            timestamps[cell] = datetime.strptime(cell, pattern)
    dtype = pl.Datetime("us", "UTC" if "%z" in pattern else None)
    return downcast_to_dates(pl.Series(text.name, [timestamps.get(cell) for cell in text], dtype))


def _parse_row(line: str, line_number: int, defaults: list[str]) -> list[str | None]:
    tokens = _split_tokens(line)
    if "{" in tokens[1:]:
        raise TableError(f"Line {line_number} has an instance weight, which is not supported.")
    values = [None if token == "?" else _unquote_token(token) for token in tokens]
    is_sparse = tokens[:1] == ["{"]
    if not is_sparse:
        if len(values) != len(defaults):
            raise TableError(
                f"Line {line_number} has {len(values)} values for {len(defaults)} attributes."
            )
        return values
    row: list[str | None] = list(defaults)
    indices = [int(token) for token in tokens[1:-1:2] if token.isdecimal()]
    is_well_formed = tokens[-1] == "}" and len(tokens) == 2 * len(set(indices)) + 2
    if not is_well_formed or max(indices, default=0) >= len(row):
        raise TableError(
            f"Line {line_number} is not a valid sparse row: {quote_value(line)}. It needs pairs "
            f"of a distinct index from 0 to {len(row) - 1} and a value, in braces."
        )
    for index, value in zip(indices, values[2:-1:2], strict=True):
        row[index] = value
    return row


def _convert_column(text: pl.Series, declared: AttributeType) -> pl.Series:
    if isinstance(declared, list):
        values = text.cast(pl.Enum(declared), strict=False)
    elif isinstance(declared, DateFormat):
        values = _parse_dates(text, declared.pattern)
    elif declared in _NUMERIC_TYPES:
        values = text.cast(pl.Int64, strict=False)
        if values.null_count() > text.null_count():
            values = text.cast(pl.Float64, strict=False)
    else:
        return text
    row_index = find_first_true(values.is_null() & text.is_not_null())
    if row_index is not None:
        raise TableError(
            f"Column {text.name!r}, data row {row_index + 1}: {text[row_index]!r} does not fit "
            "the type that the ARFF header declares."
        )
    return values
