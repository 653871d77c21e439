"""SQL that reads a categorical column, whichever type the database stores it as."""

from collections.abc import Callable, Iterator, Mapping
from itertools import batched
from typing import Any

from sapwood.data.keys import MAX_EXACT_INTEGER
from sapwood.data.schema import Column
from sapwood.export.cell_rules import CellRules
from sapwood.export.sql.dates import parse_date
from sapwood.export.sql.dialect import DATE_TYPES, Dialect, Stage
from sapwood.export.sql.numbers import read_float32
from sapwood.export.sql.text import (
    build_case,
    reject_cell,
    replace_all,
    translate_non_ascii,
    trim_blanks,
)
from sapwood.export.standalone_cells import BOOLEAN_WORDS, fold_spelling
from sapwood.export.structure import get_category_type
from sapwood.export.unicode_variants import find_case_variants, find_compositions

REPLACEMENTS_PER_STAGE = 4  # nested calls fill the parser stack of SQLite


def read_category(dialect: Dialect, column: Column, rules: CellRules, source: str) -> str:
    """Return an expression that equals a category's literal if `source` is that category."""
    category_type = get_category_type(column)
    if category_type is bool:
        boolean_text = f"lower(trim({dialect.cast_text(source)}))"
        literals = {text: dialect.format_literal(value) for text, value in BOOLEAN_WORDS.items()}
        return _map_values(dialect, boolean_text, literals, "NULL")
    if category_type is not str:
        return _read_numeric_category(dialect, column, source)
    text = dialect.cast_text(source)
    if rules.is_from_file:
        text = _match_spelling(dialect, column, rules, source)
    branches = list(_match_native_values(dialect, column, rules, source))
    if not branches and not rules.is_from_file:
        return text
    return dialect.cast_text(
        f"COALESCE({build_case(branches, 'NULL')}, {text})" if branches else text
    )


def _map_values(dialect: Dialect, value: str, results: Mapping[Any, str], default: str) -> str:
    clauses = " ".join(
        f"WHEN {dialect.format_literal(key)} THEN {sql}" for key, sql in results.items()
    )
    return f"CASE {value} {clauses} ELSE {default} END" if results else default


def _read_numeric_category(dialect: Dialect, column: Column, source: str) -> str:
    text = dialect.cast_text(source)
    values = [float(category) for category in column.categories]
    number = dialect.cast_double(source)
    if get_category_type(column) is int and max(map(abs, values)) > MAX_EXACT_INTEGER:
        return f"CASE WHEN {dialect.test_decimal(text)} THEN {dialect.parse_integer(text)} END"
    parsed = f"CASE WHEN {dialect.test_decimal(text)} THEN {number} END"
    branches = [(dialect.test_type(source, "text"), parsed)]
    if (float32 := read_float32(dialect, source, values, values)) != number:
        branches.append((dialect.test_type(source, "float32"), float32))
    return build_case(branches, number)


def _match_native_values(
    dialect: Dialect, column: Column, rules: CellRules, source: str
) -> Iterator[tuple[str, str]]:
    """Yield a type test and the matching category, for each type that the text could load as."""
    text = dialect.cast_text(source)
    reason = "it matches several categories; load the column as text"
    error = reject_cell(dialect, column.name, source, reason, dialect.text_type)

    def map_aliases(type_name: str, value: str, convert_key: Callable[[str], object] = str) -> str:
        results = {
            convert_key(key): error
            if code is None
            else dialect.quote_string(str(column.categories[code]))
            for key, code in rules.native_aliases[type_name].items()
        }
        return _map_values(dialect, value, results, "NULL")

    aliases = rules.native_aliases
    for type_name in ("integer", "boolean", "char", "time"):
        if type_name in aliases and (has_type := dialect.test_type(source, type_name)):
            yield has_type, map_aliases(type_name, text)
    if "float" in aliases and (has_type := dialect.test_type(source, "float", "float32")):
        # SQLite prints only 15 digits, and the others print a float32 as its shortest decimal.
        number = text if "float32" in dialect.type_names else source
        yield has_type, map_aliases("float", dialect.cast_double(number), float)
    if "boolean" in aliases and "boolean" not in dialect.type_names:
        yield (
            f"{text} IN ('0', '1') AND {dialect.test_type(source, 'integer')}",
            map_aliases("boolean", source, BOOLEAN_WORDS.get),
        )
    if "timestamp" in aliases:
        if has_type := dialect.test_type(source, *DATE_TYPES):
            yield has_type, map_aliases("timestamp", dialect.read_any_ticks(source), int)
        else:
            is_unseen = f"{text} NOT IN {dialect.list_literals(map(str, column.categories))}"
            is_iso_date = f"{text} LIKE '____-__-__%' AND {is_unseen}"
            yield (
                is_iso_date,
                map_aliases("timestamp", parse_date(dialect, text, rules, 10**9), int),
            )


def _match_spelling(dialect: Dialect, column: Column, rules: CellRules, source: str) -> str:
    """Return the category that the file reader merges the cell's spelling into."""
    texts = [str(category) for category in column.categories]
    categories = dialect.list_literals(texts)
    raw = dialect.cast_text(source)
    case_variants = find_case_variants(texts)
    stages: list[Stage] = [{"text": trim_blanks(dialect, source)}]
    characters = {*"".join([*texts, *case_variants, *case_variants.values()])}
    if compositions := find_compositions(characters):
        stages.append({"text": dialect.compose_accents("cell.text", compositions)})
    spaces = dict.fromkeys("\t\n\r", " ")
    stages.append({"spaced": replace_all(dialect, "cell.text", spaces)})
    translations = {old: new for old, new in case_variants.items() if len(new) <= 1}
    stages.append({"folded": translate_non_ascii(dialect, "cell.spaced", translations)})
    expansions = [(old, new) for old, new in case_variants.items() if len(new) > 1]
    for batch in batched(expansions, REPLACEMENTS_PER_STAGE, strict=False):
        stages.append({"folded": replace_all(dialect, "cell.folded", dict(batch))})

    keys = {}
    for key, code in rules.folded_spellings.items():
        for spelling in (key, key + "."):
            if fold_spelling(spelling) == key:
                keys[spelling.replace("ς", "σ")] = dialect.quote_string(texts[code])
    match = _map_values(dialect, "lower(replace(cell.folded, ' ', ''))", keys, "NULL")
    if rules.cased_spellings:
        cased = {
            key: dialect.quote_string(texts[code]) for key, code in rules.cased_spellings.items()
        }
        single_spaced = replace_all(dialect, "cell.spaced", {" ": " \x01", "\x01 ": "", "\x01": ""})
        match = _map_values(dialect, single_spaced, cased, match)
    if markers := rules.missing_markers:
        match = build_case([(f"cell.text IN {dialect.list_literals(markers)}", "NULL")], match)
    return build_case([(f"{raw} IN {categories}", raw)], dialect.chain_stages(stages, match))
