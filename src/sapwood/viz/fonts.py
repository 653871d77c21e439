"""Text measurement, line wrapping and font fallback."""

import re
import unicodedata
import warnings
from collections.abc import Iterable
from functools import cache, lru_cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font, LoadFlags

# The first three are metric-compatible, so an SVG measured with one fits when shown with another.
FONT_FAMILIES = ("Arial", "Liberation Sans", "Helvetica", "DejaVu Sans")
FALLBACK_ADVANCE = 1.05  # in ems, for characters that the primary font lacks; CJK glyphs are 1
# In order of preference: after a comma, at a space, after punctuation that is not in a number.
LINE_BREAK_PATTERNS = (r".+,(?= )", r".{3,}(?= )", r".{3,}[-_/.](?=\D)")


class MissingFontWarning(UserWarning):
    """No installed font has a glyph for some characters of a picture."""


@cache
def get_primary_family() -> str:
    """Return the font family in which text is measured. Matplotlib bundles the last choice."""
    installed = font_manager.fontManager.get_font_names()
    return next(family for family in FONT_FAMILIES if family in installed)


@cache
def _load_primary_font(bold: bool) -> FT2Font:
    weight = "bold" if bold else "normal"
    properties = font_manager.FontProperties(family=[get_primary_family()], weight=weight)
    return FT2Font(font_manager.findfont(properties))


def _has_glyph(font: FT2Font, character: str) -> bool:
    return bool(font.get_char_index(ord(character)))


@cache
def _get_advance(character: str, bold: bool) -> float:
    """Return the advance width of `character`, in ems."""
    font = _load_primary_font(bold)
    if not _has_glyph(font, character):
        return 0.0 if unicodedata.combining(character) else FALLBACK_ADVANCE
    return font.load_char(ord(character), LoadFlags.NO_SCALE).horiAdvance / font.units_per_EM


def measure_text(text: str, size: float, bold: bool = False) -> float:
    """Return the width of one line of text, in pixels."""
    return size * sum(_get_advance(character, bold) for character in text)


def _count_fitting_characters(text: str, max_width: float, size: float, bold: bool) -> int:
    """Return the length of the longest prefix within `max_width`, but at least one character."""
    remaining_width = max_width
    for index, character in enumerate(text):
        remaining_width -= size * _get_advance(character, bold)
        if remaining_width < -1e-6:
            return max(index, 1)
    return len(text)


def truncate_text(text: str, max_width: float, size: float, bold: bool = False) -> str:
    """Return `text`, truncated with an ellipsis if it is wider than `max_width`."""
    if _count_fitting_characters(text, max_width, size, bold) == len(text):
        return text
    return text[: _count_fitting_characters(text, max_width - size, size, bold)].rstrip() + "…"


def wrap_text(
    text: str, max_width: float, size: float, max_lines: int, bold: bool = False
) -> list[str]:
    """Wrap `text`, between words where possible. The last line is truncated if necessary."""
    lines: list[str] = []
    while len(lines) < max_lines - 1:
        max_length = _count_fitting_characters(text, max_width, size, bold)
        if max_length == len(text):
            break
        length = _find_line_break(text, max_length)
        lines.append(text[:length])
        text = text[length:].lstrip()
    return [*lines, truncate_text(text, max_width, size, bold)]


def _find_line_break(text: str, max_length: int) -> int:
    """Return the best break that fills over a third of the line, or else `max_length`."""
    for pattern in LINE_BREAK_PATTERNS:
        match = re.match(pattern, text[: max_length + 1])
        if match and match.end() > max_length // 3:
            return match.end()
    return max_length


@lru_cache(maxsize=64)
def _find_fallback_families(characters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """Return families that cover `characters`, and the characters that no family covers."""
    families = []
    uncovered = characters
    # Matplotlib's own font list is cached on disk, so it misses a newly installed font.
    for path in sorted(font_manager.findSystemFonts(), key=_rank_font_path):
        if not uncovered:
            break
        try:
            font = FT2Font(path)
            covered = {character for character in uncovered if _has_glyph(font, character)}
            if covered and font.scalable:
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                uncovered -= covered
        except OSError, RuntimeError:  # a corrupt or bitmap-only font
            continue
    return families, uncovered


def _rank_font_path(path: str) -> tuple[bool, bool, bool, str]:
    """Return a sort key that prefers regular sans-serif fonts."""
    name = path.lower()
    return "lastresort" in name, "sans" not in name, "regular" not in name, name


def find_font_families(texts: Iterable[str]) -> list[str]:
    """Return installed families that together cover `texts`. Warn about uncovered characters."""
    font = _load_primary_font(False)
    characters = set("".join(texts))
    uncovered = frozenset(character for character in characters if not _has_glyph(font, character))
    fallback_families: list[str] = []
    if uncovered:
        fallback_families, uncovered = _find_fallback_families(uncovered)
    if uncovered:
        warnings.warn(
            f"No installed font has {' '.join(sorted(uncovered)[:8])}, so they show as boxes. "
            "Install the Noto fonts (on Debian or Ubuntu: apt install fonts-noto-cjk "
            "fonts-noto-core), or save as SVG, which uses the viewer's fonts.",
            MissingFontWarning,
            stacklevel=2,
        )
    return [get_primary_family(), *fallback_families]
