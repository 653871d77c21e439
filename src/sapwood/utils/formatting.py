"""Text for messages and tables: numbers, counts, lists, escapes and spelling suggestions."""

import difflib
import math
import re
from collections.abc import Callable, Iterable, Sequence

MAX_QUOTED_LENGTH = 60
# Control characters other than tab and newline, and the bidirectional overrides.
_TERMINAL_CONTROL_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def format_number(value: float, digits: int = 4) -> str:
    """Format `value` with `digits` decimals, or in scientific notation if those would hide it."""
    if not math.isfinite(value):
        return "–"
    if value == 0 or 10.0**-digits <= abs(value) < 1e12:
        return f"{value + 0.0:.{digits}f}"  # adding 0.0 turns -0.0 into 0.0
    return f"{value:.{min(digits, 2)}e}"


def format_signed(value: float, digits: int = 4) -> str:
    """Format `value` with its sign; in scientific notation if `digits` exceeds 4."""
    if digits > 4:
        return f"{value:+.2e}"
    return f"{round(value, digits) + 0.0:+.{digits}f}"


def format_percent(fraction: float) -> str:
    """Format `fraction` as an integer percentage that is 0% or 100% only if it is exactly so."""
    if 1e-12 < fraction <= 0.005:
        return "<1%"
    if 0.995 <= fraction < 1 - 1e-12:
        return ">99%"
    return f"{fraction:.0%}"


def format_count(count: float, singular: str, plural: str | None = None) -> str:
    """Format a count and its noun: `1 row`, `2.5 rows`, `1,200 rows`."""
    number = f"{count:,}" if type(count) is int else f"{count:,.2f}".rstrip("0").rstrip(".")
    noun = singular if number == "1" else plural or f"{singular}s"
    return f"{number} {noun}"


def quote_value(value: object) -> str:
    """Return `repr(value)`, with a string truncated to MAX_QUOTED_LENGTH characters."""
    return repr(value[:MAX_QUOTED_LENGTH] if isinstance(value, str) else value)


def format_list[Item](
    items: Sequence[Item], max_items: int = 12, format_item: Callable[[Item], str] = quote_value
) -> str:
    """Join the first `max_items` items and count the others: `'a', 'b' and 3 more`."""
    text = ", ".join(format_item(item) for item in items[:max_items])
    omitted_count = len(items) - max_items
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def truncate_list(items: Sequence[str], max_items: int) -> list[str]:
    """Return the first `max_items` items, then an item such as `… 3 more` if any are omitted."""
    if len(items) <= max_items:
        return list(items)
    return [*items[:max_items], f"… {len(items) - max_items:,} more"]


def join_words(words: Sequence[str], conjunction: str = "or") -> str:
    """Join `words` as in a sentence: `a, b or c`."""
    if len(words) <= 1:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def escape_control_characters(text: str) -> str:
    """Replace every unprintable character, including tab and newline, by its escape sequence."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def escape_terminal_controls(text: str) -> str:
    """Escape the characters that a terminal would interpret, other than tab and newline."""
    return _TERMINAL_CONTROL_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)


def find_closest_match(
    name: str, candidates: Iterable[str], normalize: Callable[[str], str] = str.casefold
) -> str | None:
    """Return the candidate most similar to `name` after `normalize`, or None if none is close."""
    candidates_by_key = {normalize(candidate): candidate for candidate in candidates}
    matches = difflib.get_close_matches(normalize(name), candidates_by_key, n=1)
    return candidates_by_key[matches[0]] if matches else None


def format_suggestion(
    name: str, candidates: Iterable[str], normalize: Callable[[str], str] = str.casefold
) -> str:
    """Return ` (did you mean 'x'?)` for the closest candidate, or an empty string."""
    match = find_closest_match(name, candidates, normalize)
    return "" if match is None else f" (did you mean {match!r}?)"
