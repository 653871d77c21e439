"""Parse numbers with decimal commas, digit groups, currency signs and units."""

import re

import polars as pl

from sapwood.files.spelling import BLANKS

# Digit groups are thousands, or India's lakhs and crores.
_GROUPED_DIGITS = r"[1-9]\d{0,2}(?:(?:SEP\d{3})+|(?:SEP\d{2})+SEP\d{3})"
_NUMBER_TEMPLATE = rf"^[-+]?(?:(?:\d+|{_GROUPED_DIGITS})(?:MARK\d*)?|MARK\d+)(?:[eE][-+]?\d+)?$"
_MARK_AND_SEPARATOR = {"point": (r"\.", "[, '’]"), "comma": (",", "[. '’]")}
# Only known codes: any three capitals would turn references such as INV 1001 into amounts.
_CURRENCY_CODES = (
    "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|SGD|HKD|AED"
)
CURRENCY_PATTERN = rf"(?:[A-Z]{{1,2}}\$|\p{{Sc}}|^(?:{_CURRENCY_CODES}))"
_UNIT_PATTERN = rf"{CURRENCY_PATTERN}|%$|°[CF]?$|\p{{L}}[\p{{L}}/²³]*\.?$"
_NUMERIC_CELL = re.compile(r"[-+−]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
AMBIGUOUS_POINT_PATTERN = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"  # a decimal mark or a thousands separator


def is_numeric_cell(cell: str) -> bool:
    """Return whether `cell` looks like a number in any style."""
    return _NUMERIC_CELL.fullmatch(cell) is not None


def extract_units(text: pl.Series) -> pl.Series:
    """Return the currency sign, percent sign or word written with each cell's number."""
    return _normalize_text(text).str.extract(f"({_UNIT_PATTERN})")


def parse_numbers_by_style(text: pl.Series, unit: str = "") -> dict[str, pl.Series]:
    """Parse text with a decimal "point" and with a decimal "comma". Invalid cells are null.

    Each number may have `unit`. Percentages become fractions, as in a spreadsheet.
    """
    text = _normalize_text(text)
    without_unit = text.str.replace(rf"\s*{re.escape(unit)}\s*", "") if unit else text
    signed = without_unit.str.replace(r"^\((.+)\)$|^([^-+].*)-$", "-${1}${2}")  # (5) and 5- are -5
    values_by_style = {}
    for style, (mark, separator) in _MARK_AND_SEPARATOR.items():
        pattern = _NUMBER_TEMPLATE.replace("SEP", separator).replace("MARK", mark)
        is_valid = signed.str.contains(pattern) | signed.str.contains(r"(?i)^[-+]?inf(inity)?$")
        digits = signed.str.replace_all(separator, "").str.replace(",", ".", literal=True)
        digits = digits.set(~is_valid, None)
        if unit == "%":
            values_by_style[style] = _parse_percentages(digits, without_unit != text)
        else:
            values_by_style[style] = _parse_digits(digits)
    return values_by_style


def has_inexact_integers(values: pl.Series) -> bool:
    """Return whether any value is too large for float64 to distinguish adjacent integers."""
    return bool((values.abs() >= 2**53).any())


def _normalize_text(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.strip_chars(BLANKS).str.replace_all("[−–]", "-")


def _parse_percentages(digits: pl.Series, has_percent_sign: pl.Series) -> pl.Series:
    # Shifting the exponent rounds once, so 1.1% is exactly 0.011.
    values = (digits + "e-2").zip_with(has_percent_sign, digits).cast(pl.Float64, strict=False)
    return values.set(~has_percent_sign & (values.abs() > 1), None)


def _parse_digits(digits: pl.Series) -> pl.Series:
    """Parse as Int64 if every valid cell is an integer, and otherwise as Float64."""
    floats = digits.cast(pl.Float64, strict=False)
    if has_inexact_integers(floats):
        digits = digits.str.replace(r"\.0*$", "")
    integers = digits.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == floats.null_count() else floats
