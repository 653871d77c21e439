"""Decide which spellings mean a missing value, and which mean the same category."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from sapwood.files.options import ReadOptions
from sapwood.utils.formatting import format_list

BLANKS = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"
TEXT_MISSING_MARKERS = frozenset(
    {"", "?", "NA", "na", "N/A", "n/a", "N/a", "n.a.", "N.A.", "NaN", "nan", "NAN", "NaT", "<NA>"}
    | {"NULL", "null", "Null", r"\N", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"}
    | {"#NULL!", "#SPILL!", "#CALC!", "#ERROR!", "#NV", "#WERT!"}
)
# Among numbers or dates these mean nothing else; among words they can be categories.
NUMERIC_MISSING_MARKERS = (
    TEXT_MISSING_MARKERS
    | {"None", "none", "NONE", "Na", "Nan", "-nan", "missing", "Missing"}
    | {"-", "--", "–", "—", "."}
)
_FLAG_KEYS = frozenset({"y", "n", "m", "f", "t", "no", "ok"})  # short, but case-insensitive
_UPPERCASE_WORDS = frozenset(
    {"YES", "NO", "TRUE", "FALSE", "MALE", "LOW", "HIGH", "GOOD", "BAD", "PASS", "FAIL"}
)


class MissingMarkers(NamedTuple):
    """The spellings of a missing value."""

    text: frozenset[str]  # in a categorical column
    numeric: frozenset[str]  # in a column of numbers or dates


def get_missing_markers(options: ReadOptions) -> MissingMarkers:
    """Return the default markers, adjusted by `options.missing` and `options.not_missing`."""
    return MissingMarkers(
        text=TEXT_MISSING_MARKERS.union(options.missing).difference(options.not_missing),
        numeric=NUMERIC_MISSING_MARKERS.union(options.missing).difference(options.not_missing),
    )


def mask_missing(text: pl.Series, markers: frozenset[str]) -> pl.Series:
    """Replace `markers` by null."""
    return text.set(text.is_in(markers), None)


def trim_spellings(text: pl.Series) -> pl.Series:
    """Strip surrounding whitespace, and normalize to NFC."""
    return text.str.strip_chars(BLANKS).str.normalize("NFC")


def fold_spellings(text: pl.Series) -> pl.Series:
    """Return each spelling's comparison key: without case, whitespace or a final period."""
    return _remove_whitespace(text).str.to_lowercase().str.replace(r"^(.{2,}\p{L})\.$", "${1}")


def can_be_code(key: str) -> bool:
    """Return whether a folded spelling is short or has a digit, so that its case may matter."""
    return len(key) <= 4 or bool(re.search(r"\d", key))


def normalize_categories(column: pl.Series, options: ReadOptions) -> tuple[pl.Series, list[str]]:
    """Return the column with one spelling per category and null for missing, and notes on it."""
    raw_counts = column.drop_nulls().alias("raw").value_counts()
    raw_spellings = raw_counts["raw"]
    spellings = trim_spellings(raw_spellings)
    markers = get_missing_markers(options).text
    notes = []
    if "NA" in spellings and "NA" not in options.missing and _is_na_a_code(spellings.unique()):
        markers -= {"NA"}
        notes.append("'NA' is a category here (--missing NA makes it missing)")
    spellings = mask_missing(spellings, markers)
    counts = (
        raw_counts.with_columns(spelling=spellings)
        .drop_nulls()
        .group_by("spelling")
        .agg(pl.col("count").sum())
    )
    replacements, merge_notes = _merge_spellings(counts, options.case)
    if replacements:
        spellings = spellings.replace(replacements)
    is_changed = spellings.ne_missing(raw_spellings)
    if is_changed.any():
        column = column.replace(raw_spellings.filter(is_changed), spellings.filter(is_changed))
    return column, notes + merge_notes


def _remove_whitespace(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.replace_all(r"\s+", "")


def _is_na_a_code(spellings: pl.Series) -> bool:
    """Return whether "NA" occurs among similar codes, as Namibia does among countries."""
    others = spellings.filter(~spellings.is_in(TEXT_MISSING_MARKERS))
    is_code = others.str.contains(r"^[A-Z]{2,5}$") & ~others.is_in(_UPPERCASE_WORDS)
    return is_code.sum() >= 0.8 * len(others) > 0


def _merge_spellings(counts: pl.DataFrame, case: str | None) -> tuple[dict[str, str], list[str]]:
    """Map variants to their most frequent spelling, given the columns `spelling` and `count`.

    Also return notes on what was merged and what was kept distinct.
    """
    variants = (
        counts.with_columns(
            key=fold_spellings(counts["spelling"]),
            cased_key=_remove_whitespace(counts["spelling"]),
        )
        .filter(pl.col("key").is_duplicated())
        .sort("count", "spelling", descending=[True, False])
    )
    if variants.is_empty():
        return {}, []
    groups = variants.group_by("key", maintain_order=True).agg("spelling", "count", "cased_key")
    has_cased_codes = case is None and any(
        _is_case_significant(key, cased_keys, frequencies)
        for key, _, frequencies, cased_keys in groups.iter_rows()
    )
    replacements: dict[str, str] = {}
    distinct_codes: list[str] = []
    for key, spellings, _, cased_keys in groups.iter_rows():
        is_case_sensitive = case == "keep" or (has_cased_codes and can_be_code(key))
        canonical_by_key: dict[str, str] = {}
        for spelling, cased_key in zip(spellings, cased_keys, strict=True):
            canonical = canonical_by_key.setdefault(
                cased_key if is_case_sensitive else key, spelling
            )
            if canonical != spelling:
                replacements[spelling] = canonical
        if len(canonical_by_key) > 1:
            distinct_codes += canonical_by_key.values()
    notes = []
    if replacements:
        merges = [f"{variant!r} into {canonical!r}" for variant, canonical in replacements.items()]
        notes.append(f"merged {format_list(merges, 5, str)} (--case keep tells cases apart)")
    if distinct_codes and case is None:
        codes = format_list(distinct_codes, 6)
        notes.append(f"kept the codes {codes} apart (--case merge joins them)")
    return replacements, notes


def _is_case_significant(key: str, variants: Sequence[str], counts: Sequence[int]) -> bool:
    """Return whether variants differ by case on purpose (Aa, AA), not by accident (Yes, YES)."""
    differs_by_case = len({variant.rstrip(".") for variant in variants}) > 1
    if not can_be_code(key) or key in _FLAG_KEYS or not differs_by_case:
        return False
    if any(not (text.islower() or text.isupper() or text.istitle()) for text in variants):
        return True
    is_typo = len(key) > 1 and sum(counts[1:]) < 0.1 * sum(counts)
    return (len(key) <= 2 or len(set(key)) == 1) and not is_typo
