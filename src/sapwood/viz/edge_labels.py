"""The label of an edge: the condition of its branch."""

from dataclasses import replace

from sapwood.model.conditions import Condition
from sapwood.utils.formatting import escape_control_characters, format_percent
from sapwood.viz.fonts import wrap_text
from sapwood.viz.palette import BACKGROUND, BORDER, FOREGROUND, MUTED, mix_colors
from sapwood.viz.primitives import Group, Rect, Shape, Text, create_circle
from sapwood.viz.text_blocks import create_centered_lines, measure_max_width, stack_lines

FONT_SIZE = 11.5
MAX_TEXT_WIDTH = 132.0
MAX_LINES = 3
MAX_LABEL_CATEGORIES = 8
MAX_FOOTNOTE_CATEGORIES = 200  # tooltips and rules list them all
MISSING_MARKER_WIDTH = 12


def format_branch(condition: Condition, max_categories: int | None = None) -> str:
    """Format a condition without its feature: `≤ 9.5`, `male`, `red, green or missing`."""
    n_categories = len(condition.codes)
    if n_categories <= 3 and n_categories + 1 == len(condition.column.categories):
        condition = replace(condition, excluded=None)  # "1st, 2nd" is clearer than "not 3rd"
    text = condition.format_test(max_categories)
    if not condition.column.is_nominal:
        text = text.replace("<=", "≤")
    elif text.startswith("in {"):
        categories, _, suffix = text.removeprefix("in {").rpartition("}")
        text = categories + suffix
    elif text.startswith("!= "):
        text = "not " + text.removeprefix("!= ")
    else:
        text = text.removeprefix("= ")
    if condition.saw_missing and 0 < condition.missing_fraction < 1:
        text += f" + {format_percent(condition.missing_fraction)} of missing"
    return text


def format_condition(condition: Condition, max_categories: int) -> str:
    """Format a condition with its feature: `age ≤ 9.5`, `sex: male`."""
    feature_name = escape_control_characters(condition.column.name)
    separator = ": " if condition.column.is_nominal else " "
    return feature_name + separator + format_branch(condition, max_categories)


def needs_missing_marker(condition: Condition) -> bool:
    """Return whether missing values take this branch although its text does not say so."""
    return condition.missing_fraction == 1 and not condition.saw_missing


def draw_missing_marker(x: float, y: float) -> list[Shape]:
    """Draw a question mark in a circle centered on (`x`, `y`)."""
    return [
        create_circle(x, y, 5.5, mix_colors(BORDER, BACKGROUND, 0.3)),
        Text(x, y + 3.1, "?", 8.5, MUTED, bold=True, anchor="middle"),
    ]


def draw_edge_label(
    condition: Condition, is_highlighted: bool, footnote_number: int | None
) -> tuple[Group, bool]:
    """Return a label and whether it is truncated, in which case it cites `footnote_number`."""
    lines, is_truncated = _wrap_label(condition, is_highlighted, footnote_number)
    texts = create_centered_lines(lines, FONT_SIZE, FOREGROUND, is_highlighted)
    text_width = measure_max_width(texts)
    has_marker = needs_missing_marker(condition)
    shapes, bottom = stack_lines(texts, 7 + text_width / 2, 1.5)
    width = text_width + (MISSING_MARKER_WIDTH if has_marker else 0) + 14
    height = bottom + 2.5
    if has_marker:
        shapes += draw_missing_marker(width - 9.5, height / 2)
    frame = Rect(0, 0, width, height, BACKGROUND, FOREGROUND if is_highlighted else BORDER, 9)
    return Group(width, height, [frame, *shapes], condition.to_text()), is_truncated


def _wrap_label(
    condition: Condition, bold: bool, footnote_number: int | None
) -> tuple[list[str], bool]:
    """Return at most MAX_LINES lines, with as many categories as fit, and whether any is lost."""

    def wrap_lines(text: str, max_lines: int) -> list[str]:
        return wrap_text(text, MAX_TEXT_WIDTH, FONT_SIZE, max_lines, bold)

    full_text = format_branch(condition)
    lines = wrap_lines(full_text, MAX_LINES + 1)
    if len(lines) <= MAX_LINES:
        return lines, False
    citation = "" if footnote_number is None else f" [{footnote_number}]"
    for max_categories in range(MAX_LABEL_CATEGORIES, 0, -1):
        lines = wrap_lines(format_branch(condition, max_categories) + citation, MAX_LINES + 1)
        if len(lines) <= MAX_LINES:
            return lines, True
    # Even one category is too long, so the text is truncated above a line for the citation.
    lines = wrap_lines(format_branch(condition, 1), MAX_LINES - 1)
    if citation:
        lines.append(citation.strip())
    return lines, True
