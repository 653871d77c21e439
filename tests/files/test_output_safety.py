"""An output never replaces an unrelated or read-only file, and a killed writer leaves nothing."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from support import PENGUINS, penguins

import sapwood
from sapwood.cli import run
from sapwood.files import write_csv
from sapwood.utils import atomic

PREDICT = "predict model new.csv"
FIT = "fit new.csv -t species --no-cv --prune none"


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimator = sapwood.DecisionTreeClassifier(max_depth=2).fit(*penguins())
    for name in ("model", "other", "other.sapwood"):
        sapwood.save(estimator, name)
    table = pl.read_csv(PENGUINS)
    for name in ("new.csv", "data.csv", "data.txt"):
        table.write_csv(name)
    table.write_parquet("part-0")
    table.write_ndjson("data.json")
    Path("aligned.data").write_text(" 1.5  2  3\n10.5  4  5\n")
    Path("script.sql").write_text("select 1\n")
    return estimator


@pytest.mark.parametrize(
    "command",
    [PREDICT, FIT, *(f"export model --to {name}" for name in ("text", "json", "python"))],
)
def test_commands_reject_unrelated_files(model, command, capsys):
    names = ["data.csv", "data.txt", "data.json", "part-0", "aligned.data", "script.sql"]
    if command != FIT:
        names += ["other", "other.sapwood"]
    for name in names:
        content = Path(name).read_bytes()
        assert run([*command.split(), "-o", name]) == 1, name
        assert "would overwrite" in capsys.readouterr().err
        assert Path(name).read_bytes() == content


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"{PREDICT} --id island --proba", "out.csv"),
        (FIT, "out"),
        ("plot model", "out.svg"),
        *((f"export model --to {name}", "out") for name in ("text", "rules", "json", "sql", "dot")),
    ],
)
def test_commands_replace_their_own_output_unless_read_only(model, command, name, capsys):
    arguments = [*command.split(), "-o", name]
    assert run(arguments) == 0
    assert run(arguments) == 0
    Path(name).chmod(0o444)
    inode = Path(name).stat().st_ino
    assert run(arguments) == 1
    assert "read-only" in capsys.readouterr().err
    assert Path(name).stat().st_ino == inode


def test_save_replaces_only_a_writable_model_or_an_empty_file(model):
    with pytest.raises(FileExistsError, match="not a Sapwood model"):
        sapwood.save(model, "data.csv")
    assert pl.read_csv("data.csv").height == 344
    Path("other").chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        sapwood.save(model, "other")
    Path("empty").touch(0o600)
    sapwood.save(model, "empty")
    assert sapwood.load("empty").get_depth() == 2
    assert Path("empty").stat().st_mode & 0o777 == 0o600
    assert not list(Path().glob(".*"))


def test_cells_with_any_spreadsheet_delimiter_are_quoted(tmp_path):
    cells = ["a;=2+0", "a\t=2+0", 'a,"b"', "a\nb", "", "plain"]
    path = tmp_path / "out.csv"
    write_csv([pl.DataFrame({"h;=1": cells, "n": 1})], path)
    assert path.read_text().startswith('"h;=1",n\n"a;=2+0",1\n"a\t=2+0",1\n')
    with path.open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["h;=1", *cells]


KILLED_WRITER = """
import os, sys
from sapwood.utils.atomic import write_atomically
if sys.argv[2] == "False":
    vars(os).pop("O_TMPFILE", None)
with write_atomically(sys.argv[1]) as file:
    file.write(b"partial")
    file.flush()
    os._exit(9)
"""


@pytest.mark.parametrize("has_tmpfile", [True, False])
def test_a_killed_writer_leaves_no_temporary_file(tmp_path, monkeypatch, has_tmpfile):
    path = tmp_path / "out"
    path.write_text("earlier")
    if not has_tmpfile:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    elif probe := atomic._open_anonymous_file(tmp_path):
        probe.close()
    else:
        pytest.skip("the file system lacks O_TMPFILE")
    writer = subprocess.run([sys.executable, "-c", KILLED_WRITER, path, str(has_tmpfile)])
    assert writer.returncode == 9
    assert path.read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == (1 if has_tmpfile else 2)
    with atomic.write_atomically(path) as outer:
        outer.write(b"outer")
        outer.flush()
        with atomic.write_atomically(path) as inner:  # must not delete the open temporary file
            inner.write(b"inner")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["outer"]
