"""Match column names, ignoring case, spaces and underscores."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sapwood.files.options import COLUMN_KINDS, TableError, check_option
from sapwood.utils.formatting import find_closest_match, format_list


def normalize_name(name: str) -> str:
    """Return the key that all spellings of a column name have in common."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def match_names(requested_names: Iterable[str], columns: Sequence[str]) -> dict[str, str]:
    """Map each requested name to its column: exactly, or else by `normalize_name`.

    Names without a column are omitted. No column matches two names.
    """
    names = list(dict.fromkeys(requested_names))
    column_set = set(columns)
    matches = {name: name for name in names if name in column_set}
    unmatched_columns = defaultdict(list)
    for column in columns:
        if column not in matches:
            unmatched_columns[normalize_name(column)].append(column)
    for name in names:
        if name in matches:
            continue
        candidates = unmatched_columns.pop(normalize_name(name), [])
        if len(candidates) > 1:
            raise TableError(f"{name!r} could be any of the columns {format_list(candidates)}.")
        if candidates:
            matches[name] = candidates[0]
    return matches


def find_column(name: str, columns: Sequence[str], option: str) -> str:
    """Return the column that matches `name`. `option` is the name's origin, for the error."""
    if matches := match_names([name], columns):
        return matches[name]
    closest = find_closest_match(name, columns, normalize_name)
    hint = f"Did you mean {closest!r}?" if closest else f"The columns are {format_list(columns)}."
    listed_names = name.split(",")
    if len(columns) == 1:
        hint += " It has only one column; check --delimiter."
    elif len(listed_names) > 1 and len(match_names(listed_names, columns)) == len(listed_names):
        hint = f"Give {option} one column at a time."
    raise TableError(f"The table has no column {name!r} (given for {option}). {hint}")


def find_columns(names: Iterable[str], columns: Sequence[str], option: str) -> list[str]:
    """Return the distinct columns that match `names`."""
    return list(dict.fromkeys(find_column(name, columns, option) for name in names))


def to_name_list(names: Iterable[str]) -> list[str]:
    """Return `names` as a list, treating a string as one name."""
    return [names] if isinstance(names, str) else list(names)


def resolve_retype(retype: Mapping[str, str], columns: Sequence[str]) -> dict[str, str]:
    """Validate `retype`, and return it keyed by the columns that its names match."""
    for kind in retype.values():
        check_option("The type in --retype COLUMN=TYPE", kind, COLUMN_KINDS)
    return {find_column(name, columns, "--retype"): kind for name, kind in retype.items()}
