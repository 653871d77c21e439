"""The shared formatting functions and option checks."""

import math

import numpy as np
import pytest

from sapwood.utils import formatting
from sapwood.utils.validation import check_choice, check_integer, resolve_choice


@pytest.mark.parametrize(
    ("value", "expected"), [(-0.0, "0.0000"), (0.5, "0.5000"), (3e-7, "3.00e-07"), (math.nan, "–")]
)
def test_format_number_never_hides_a_value(value, expected):
    assert formatting.format_number(value) == expected


@pytest.mark.parametrize(
    ("fraction", "expected"), [(0, "0%"), (0.001, "<1%"), (0.999, ">99%"), (1, "100%")]
)
def test_format_percent_reserves_the_extremes(fraction, expected):
    assert formatting.format_percent(fraction) == expected


@pytest.mark.parametrize(
    ("count", "expected"),
    [(1, "1 row"), (0.0, "0 rows"), (2.5, "2.5 rows"), (np.int64(1200), "1,200 rows")],
)
def test_format_count_agrees_in_number(count, expected):
    assert formatting.format_count(count, "row") == expected


def test_long_lists_count_the_omitted_items():
    assert formatting.format_list(["a", "b"], 2) == "'a', 'b'"
    assert formatting.format_list(["a", "b", "c"], 2) == "'a', 'b' and 1 more"


def test_only_terminal_escaping_keeps_newlines():
    assert formatting.escape_control_characters("é\n\x1b") == "é\\n\\x1b"
    assert formatting.escape_terminal_controls("é\n\x1b") == "é\n\\x1b"


def test_suggestions_ignore_case_and_need_a_close_match():
    assert formatting.format_suggestion("AGEE", ["Age", "fare"]) == " (did you mean 'Age'?)"
    assert formatting.format_suggestion("cabin", ["Age", "fare"]) == ""


@pytest.mark.parametrize("value", ["c", None, ["a"]])
def test_check_choice_lists_the_choices(value):
    with pytest.raises(ValueError, match="kind must be one of a, b; got"):
        check_choice("kind", value, ["a", "b"])


def test_resolve_choice_ignores_case_and_hyphens():
    assert resolve_choice("--criterion", "Gain-Ratio", ["gini", "gain_ratio"]) == "gain_ratio"


@pytest.mark.parametrize("value", [0, 4, 2.0, True, "2", None])
def test_check_integer_names_the_range(value):
    with pytest.raises(ValueError, match="depth must be an integer from 1 to 3; got"):
        check_integer("depth", value, 1, 3)
