import shutil

import polars as pl
import pytest
from support import PENGUINS

from sapwood.cli.app import run


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PENGUINS, "penguins.csv")
    assert (
        run_command("fit penguins.csv -t species --max-leaves 5 --prune none --no-cv -o small") == 0
    )


def run_command(command):
    return run(command.split())


def test_plot_with_data_and_a_row(tmp_path):
    assert run_command("plot small -o tree.svg --data penguins.csv --row 4") == 0
    svg = (tmp_path / "tree.svg").read_text()
    assert "this row" in svg and "344 rows, 44% Adelie" in svg


def test_plot_data_without_the_target(tmp_path, capsys):
    pl.read_csv(PENGUINS).drop("species").write_csv("new.csv")
    assert run_command("plot small -o tree.svg --data new.csv --row 1") == 0
    assert "not coloured" in capsys.readouterr().err
    assert "this row" in (tmp_path / "tree.svg").read_text()


def test_plot_two_trees(tmp_path):
    assert (
        run_command("fit penguins.csv -t species --max-depth 1 --prune none --no-cv -o stump") == 0
    )
    assert run_command("plot small --against stump -o two.svg") == 0
    assert (tmp_path / "two.svg").read_text().count("parts here") == 2


def test_report_includes_the_read_summary(tmp_path, capsys):
    assert run_command("report penguins.csv -t sex --ignore island --no-compare -o page.html") == 0
    assert "The model beats the baseline" in capsys.readouterr().out
    page = (tmp_path / "page.html").read_text()
    assert "left out" in page and "Dropped for having no target: 11 rows" in page


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("plot small -o tree.gif", ".svg, .png or .pdf"),
        ("plot small -o tree.svg --row 1", "--data"),
        ("plot small -o tree.svg --data penguins.csv --row 345", "its last is 344"),
        ("plot small -o tree.svg --against small --node 1", "cannot be combined"),
        ("plot small -o tree.svg --direction up", "auto, down, right"),
        ("report penguins.csv -t species -o penguins.csv", "also an input"),
        ("report penguins.csv -t species -o page.pdf", "end in .html"),
        ("report penguins.csv -t species -o nowhere/page.html", "does not exist"),
    ],
)
def test_invalid_commands_write_no_file(tmp_path, capsys, command, message):
    assert run_command(command) == 1
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["penguins.csv", "small"]
