"""Cell parsing for exported Python modules, which embed this source. It must run on Python 3.11."""

import contextlib
import datetime
import math
import re
import unicodedata
from typing import Any

BLANKS = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"
BOOLEAN_WORDS = dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), True)
BOOLEAN_WORDS |= dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0"), False)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
FRACTION_PATTERN = re.compile(r"(?<=\d\d)[.,](\d+)(?=$|[-+zZ])")
DATE_PATTERN = re.compile(
    rf"(?:(?:{'|'.join(WEEKDAYS)})[a-z]*,? )?"
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. 年] ?"
    r"(?P<middle>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., 月] ?(?P<last>\d{1,4})日?"
    r"(?:(?:t|,? +)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<meridiem>am|pm)? ?(?:z|utc|gmt|(?P<offset>[-+]\d\d(?::?\d\d)?))?)?"
)
NUMBER_PATTERN = (
    r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:GROUP\d{2,3})*GROUP\d{3})(?:MARK\d*)?|MARK\d+)(?:[eE][-+]?\d+)?"
)
NUMBER_STYLES = {"point": (r"\.", "[, '’]"), "comma": (",", "[. '’]")}


def read_cell(column: dict[str, Any], rules: dict[str, Any], value: Any) -> Any:
    """Return a category code, a number or date ticks, or None if `value` is missing."""
    try:
        return _convert_cell(column, rules, value)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"Column {column['name']!r} cannot take {value!r}: {error}.") from None


def _convert_cell(column: dict[str, Any], rules: dict[str, Any], value: Any) -> Any:
    if value is None or type(value).__name__ == "NAType" or value != value:
        return None
    if column["kind"] == "category":
        return _find_category_code(column, rules, value)
    if isinstance(value, str):
        value = value.strip(BLANKS)
        if (value if rules["is_from_file"] else value.lower()) in rules["missing_markers"]:
            return None
    if column["kind"] == "date":
        nanoseconds = parse_date(str(value), rules["style"])
        if not isinstance(value, str):
            if nanoseconds in rules["missing_values"]:
                return None
            _check_time_zone(column["has_time_zone"], value)
        return nanoseconds if column["unit"] == "ns" else -(-nanoseconds // 1000)
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    if isinstance(value, str):
        value = parse_number(value, rules["style"], rules["unit"])
    if math.isinf(float(value)):
        raise ValueError("it is infinite")
    if column["kind"] == "number":
        number = float(value)
    else:
        number = int(value) if int(value) == value else math.ceil(value)
    return None if number in rules["missing_values"] else number


def _check_time_zone(had_time_zone: bool | None, date: Any) -> None:
    has_time_zone = getattr(date, "tzinfo", None) is not None
    if had_time_zone not in (None, has_time_zone):
        raise ValueError(f"it had {'a' if had_time_zone else 'no'} time zone in fitting")


def parse_number(text: str, style: str | None = None, unit: str = "") -> int | float:
    """Parse `text` with the decimal mark `style` if that fits, and otherwise with the other."""
    text = re.sub("[−–]", "-", unicodedata.normalize("NFKC", text).strip(BLANKS))
    is_percentage = unit == "%" and unit in text
    if unit:
        text = re.sub(rf"\s*{re.escape(unit)}\s*", "", text, count=1)
    text = re.sub(r"^\((.+)\)$|^([^-+].*)-$", r"-\1\2", text)
    for candidate in (style or "point", *NUMBER_STYLES):
        decimal_mark, separator = NUMBER_STYLES[candidate]
        if re.fullmatch(
            NUMBER_PATTERN.replace("GROUP", separator).replace("MARK", decimal_mark), text
        ):
            digits = re.sub(separator, "", text).replace(",", ".")
            if is_percentage:
                return float(digits + "e-2")
            integer = re.fullmatch(r"([-+]?\d+)(?:\.0*)?", digits)
            return int(integer[1]) if integer else float(digits)
    raise ValueError("it is not a number")


def parse_date(text: str, order: str | None = None) -> int:
    """Return nanoseconds since 1970. A date without a time zone is UTC."""
    tokens = DATE_PATTERN.fullmatch(unicodedata.normalize("NFKC", text).lower())
    if tokens:
        text = _format_iso_date(tokens.groupdict(""), order)
    fraction = FRACTION_PATTERN.search(text)  # `datetime` would drop the nanoseconds
    timestamp = datetime.datetime.fromisoformat(FRACTION_PATTERN.sub("", text))
    elapsed = timestamp.replace(tzinfo=timestamp.tzinfo or datetime.UTC) - EPOCH
    seconds = elapsed.days * 86400 + elapsed.seconds
    return seconds * 10**9 + (int(fraction[1][:9].ljust(9, "0")) if fraction else 0)


def _format_iso_date(tokens: dict[str, str], order: str | None) -> str:
    first, middle, last = tokens["first"], tokens["middle"], tokens["last"]
    if first.isalpha():
        order = "mdy"
    elif len(first) == 4:
        order = "ymd"
    elif middle.isalpha():
        order = "dmy"
    elif order is None:
        if int(first) != int(middle) and max(int(first), int(middle)) <= 12:
            raise ValueError("the order of day and month is ambiguous")
        order = "dmy" if int(first) > 12 else "mdy"
    year, month, day = ((first, middle, last)[order.index(field)] for field in "ymd")
    if len(year) == 2:
        year = ("20" if year < "69" else "19") + year
    if month[:3] in MONTHS:
        month = str(MONTHS.index(month[:3]) + 1)
    hour = int(tokens["hour"] or 0)
    if tokens["meridiem"]:
        hour = hour % 12 + (12 if tokens["meridiem"] == "pm" else 0)
    time = f"{hour:02}:{tokens['minute']:0>2}:{tokens['second']:0>2}.{tokens['fraction'] or 0}"
    return f"{year}-{month:0>2}-{day:0>2}T{time}{tokens['offset']}"


def fold_spelling(text: str) -> str:
    """Return `text` in lower case, without whitespace or a closing full stop."""
    key = "".join(unicodedata.normalize("NFKC", text).split()).lower()
    return key[:-1] if len(key) > 3 and key[-1] == "." and key[-2].isalpha() else key


def _find_category_code(column: dict[str, Any], rules: dict[str, Any], value: Any) -> int | None:
    codes = column["codes"]
    if value in codes:
        return codes[value]
    if isinstance(value, str):
        code = _find_text_code(codes, rules, value)
        if code is None and "timestamp" in rules["native_aliases"]:
            with contextlib.suppress(ValueError):
                return rules["native_aliases"]["timestamp"].get(str(parse_date(value)))
        return code
    is_number = isinstance(value, int | float)
    if is_number and not rules["is_from_file"]:
        return None
    type_name, key = _get_native_key(value)
    aliases = rules["native_aliases"].get(type_name, {})
    if key not in aliases:
        return _find_text_code(codes, rules, str(value))
    if aliases[key] is None:
        raise ValueError("it matches several categories; pass the column as text")
    return aliases[key]


def _get_native_key(value: Any) -> tuple[str, str]:
    """Return the type name and key of `value` in the rules' `native_aliases`."""
    if type(value).__name__ == "bool":
        return "boolean", str(value).lower()
    if isinstance(value, datetime.date) or type(value).__name__ == "datetime64":
        return "timestamp", str(parse_date(str(value)))
    if isinstance(value, datetime.time):
        return "time", str(value)
    if hasattr(value, "__index__"):
        return "integer", str(value)
    if hasattr(value, "__float__"):
        return "float", repr(float(value))
    return "text", str(value)


def _find_text_code(codes: dict[Any, int], rules: dict[str, Any], text: str) -> int | None:
    if text in codes or not rules["is_from_file"]:
        return codes.get(text)
    text = unicodedata.normalize("NFC", text.strip(BLANKS))
    if text in codes:
        return codes[text]
    if text in rules["missing_markers"]:
        return None
    for spellings, key in (
        (rules["cased_spellings"], " ".join(text.split())),
        (rules["folded_spellings"], fold_spelling(text)),
    ):
        if key in spellings:
            return spellings[key]
    if rules["category_type"] == "str":
        return None
    if rules["category_type"] == "bool":
        return codes.get(BOOLEAN_WORDS.get(text.lower()))
    try:
        return codes.get(parse_number(text))
    except ValueError:
        return None
