"""The file reader's cleaning of cells, for ONNX graphs and their inputs."""

import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import batched

import numpy as np

from sapwood.base.estimator import Estimator
from sapwood.data.encode import encode_series
from sapwood.data.keys import MISSING
from sapwood.data.schema import Column, Kind
from sapwood.data.series import CategoricalArray, Series, factorize_series
from sapwood.data.sources import read_source
from sapwood.export.cell_rules import CellRules, build_cell_rules
from sapwood.export.fitted import get_exportable_model
from sapwood.export.onnx.graph import GraphBuilder
from sapwood.export.standalone_cells import BLANKS, fold_spelling, read_cell
from sapwood.export.unicode_variants import find_variants
from sapwood.files.names import match_names
from sapwood.utils.typing import MatrixLike

MAX_BATCH_LENGTH = 20_000  # characters of patterns; more would exhaust the memory of RE2's DFA
SPACE_PATTERN = r"[\s\p{Zs}]"


def read_file_columns(estimator: Estimator, X: MatrixLike) -> list[np.ndarray] | None:
    """Return each column's doubles, ticks or category codes; None if `X` lacks a column's name."""
    schema = get_exportable_model(estimator).schema
    source = read_source(X)
    source_names = list(map(str, source.names or ()))
    matched_names = match_names(schema.names, source_names)
    if len(matched_names) < len(schema):
        return None
    rules = build_cell_rules(estimator)
    arrays = []
    for feature, column in enumerate(schema.columns):
        if feature in rules:
            series = source.read_column(source_names.index(matched_names[column.name]))
            arrays.append(_read_series(column, rules[feature], series))
        else:
            arrays.append(np.full(source.shape[0], _get_missing_value(column)))
    return arrays


def _get_missing_value(column: Column) -> np.generic:
    return np.float64(np.nan) if column.kind is Kind.NUMBER else np.int64(MISSING)


def _read_series(column: Column, rules: CellRules, series: Series) -> np.ndarray:
    """Return doubles, ticks or category codes. The graph itself masks the `--missing` values."""
    if column.kind is not Kind.CATEGORY and not isinstance(series, CategoricalArray):
        return encode_series(column, series).astype(_get_missing_value(column).dtype)
    categorical = factorize_series(series)
    categories = categorical.categories
    if isinstance(series, np.ndarray) and set(rules.native_aliases) == {"time"}:
        # Times of day arrive as seconds since midnight.
        categories = [
            (datetime.min + timedelta(seconds=category)).time() for category in categories
        ]
    description = {
        "name": column.name,
        "kind": column.kind,
        "unit": column.unit,
        "has_time_zone": column.has_time_zone,
        "codes": column.category_codes,
    }
    missing = _get_missing_value(column)
    values = [read_cell(description, vars(rules), category) for category in [*categories, None]]
    table = np.array([missing if value is None else value for value in values], missing.dtype)
    return table[categorical.codes]


def mask_missing_values(graph: GraphBuilder, column: Column, rules: CellRules, values: str) -> str:
    """Replace the numbers or dates that `--missing` named by the missing value."""
    missing = _get_missing_value(column)
    for value in rules.missing_values:
        marker = value // 1000 if column.unit == "us" else value
        if column.kind is Kind.NUMBER or abs(marker) < 2**63:
            is_marker = graph.add_op("Equal", values, missing.dtype.type(marker))
            values = graph.add_op("Where", is_marker, missing, values)
    return values


def match_spellings(
    graph: GraphBuilder, column: Column, rules: CellRules, texts: str, codes: str
) -> str:
    """Fill in the `codes` of the `texts` that differ from a category in case or spaces."""
    patterns = [
        (_build_folded_pattern(key, str(column.categories[code])), code)
        for key, code in rules.folded_spellings.items()
    ]
    patterns += [(_build_cased_pattern(key), code) for key, code in rules.cased_spellings.items()]
    if not patterns:
        return codes
    is_unmatched = graph.add_op("Equal", codes, MISSING)
    indices = graph.add_op("Squeeze", graph.add_op("NonZero", is_unmatched), [0])
    unmatched = graph.add_op("Gather", texts, indices)
    matched = graph.add_op("Gather", codes, indices)
    batch_size = max(1, MAX_BATCH_LENGTH // max(len(pattern) for pattern, _ in patterns))
    for batch in batched(patterns, batch_size, strict=False):
        number = _find_pattern_number(graph, unmatched, [pattern for pattern, _ in batch])
        batch_codes = np.array([MISSING, *(code for _, code in batch)])
        # Text that matches two patterns could give a number beyond the batch.
        batch_matches = graph.add_lookup(number, np.arange(len(batch_codes)), batch_codes, MISSING)
        is_unmatched = graph.add_op("Equal", batch_matches, MISSING)
        matched = graph.add_op("Where", is_unmatched, matched, batch_matches)
    if markers := [_escape_pattern(marker) for marker in rules.missing_markers]:
        matched = graph.add_op("Where", _match_any(graph, unmatched, markers), MISSING, matched)
    return graph.add_op("ScatterElements", codes, indices, matched)


def _find_pattern_number(graph: GraphBuilder, texts: str, patterns: Sequence[str]) -> str:
    """Return the matching pattern's number, counted from 1, with one regex match per bit."""
    number = graph.add_constant(0)
    for bit in range(len(patterns).bit_length()):
        selected = [pattern for index, pattern in enumerate(patterns, 1) if (index >> bit) & 1]
        bit_value = graph.add_op("Where", _match_any(graph, texts, selected), 1 << bit, 0)
        number = graph.add_op("Add", number, bit_value)
    return number


def _match_any(graph: GraphBuilder, texts: str, patterns: Iterable[str]) -> str:
    padding = rf"[\s\p{{Zs}}{_escape_pattern(BLANKS)}]*"
    pattern = f"{padding}(?:{'|'.join(patterns)}){padding}"
    return graph.add_op("RegexFullMatch", texts, pattern=pattern)


def _escape_pattern(text: str) -> str:
    return "".join(
        character if character.isalnum() else rf"\x{{{ord(character):x}}}" for character in text
    )


def _build_character_pattern(character: str, *other_forms: str) -> str:
    """Match `character`, composed or decomposed, or one of `other_forms`."""
    forms = dict.fromkeys([character, unicodedata.normalize("NFD", character), *other_forms])
    return f"(?:{'|'.join(map(_escape_pattern, forms))})"


def _build_folded_pattern(key: str, category: str) -> str:
    """Match `key`, and `category` itself, which can hold characters that folding expands."""
    alternatives = []
    for spelling in dict.fromkeys([key, "".join(category.lower().split())]):
        characters = [
            _build_character_pattern(character, *_list_variants(character))
            for character in spelling
        ]
        if fold_spelling(spelling + ".") == key:
            characters.append(r"\.?")
        alternatives.append(f"{SPACE_PATTERN}*".join(characters))
    return f"(?i:{'|'.join(alternatives)})"


@cache
def _list_variants(character: str) -> list[str]:
    """Return the compatibility forms of `character`, such as the full-width one."""
    return [old for old, new in find_variants(character).items() if new == character]


def _build_cased_pattern(spelling: str) -> str:
    words = ["".join(map(_build_character_pattern, word)) for word in spelling.split()]
    return f"{SPACE_PATTERN}+".join(words)
