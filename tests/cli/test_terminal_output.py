"""Tables are plain text, and progress appears only on standard error."""

import sys

import pytest

from sapwood.cli import progress
from sapwood.cli.output import format_table


@pytest.fixture
def display(monkeypatch):
    monkeypatch.setattr(progress, "INITIAL_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "REFRESH_INTERVAL_SECONDS", 0)
    return progress.ProgressDisplay()


def test_tables_are_plain_text_in_any_terminal(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "8")
    monkeypatch.setenv("TERM", "dumb")
    rows = [("  [bold]a", "rows", "x"), ("東京", 5, ":smile:"), ("b\n\x1b", "1,200", "-")]
    assert format_table(rows).split("\n") == [
        "  [bold]a   rows        x",
        "東京           5  :smile:",
        r"b\n\x1b    1,200        -",
    ]


def test_a_log_gets_one_plain_line_per_interval(display, capsys):
    for fraction in (0.25, 0.5, 1.0):
        display.update_task("Growing trees", fraction)
    assert capsys.readouterr() == ("", "Growing trees 25%\n")


def test_a_terminal_gets_a_bar_on_standard_error(display, capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    display.update_task("Growing trees", 0.5)
    display.clear_bar()
    display.update_task("Predicted 9 rows")
    display.clear_bar()
    output, errors = capsys.readouterr()
    assert output == ""
    assert "50%" in errors
    assert "Predicted 9 rows" in errors
    assert errors.endswith("\x1b[2K")  # the bar's line is erased
