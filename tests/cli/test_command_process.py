"""Behavior of the command that only a separate process can show."""

import os
import signal
import subprocess
import sys

import pytest
from saved_models import FIXTURES
from support import PENGUINS

from sapwood.cli import run
from sapwood.cli.status import COMPILE_NOTICE

SAPWOOD = [sys.executable, "-m", "sapwood"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def run_process(*arguments, **environment):
    return subprocess.run([*SAPWOOD, *arguments], env=os.environ | environment, **PIPES)


def test_help_imports_nothing_heavy():
    result = run_process("--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "sklearn", "polars", "duckdb", "matplotlib"}
    assert "predict" in result.stdout


@pytest.mark.slow
def test_a_first_process_reports_compilation_and_a_second_does_not(tmp_path, monkeypatch):
    monkeypatch.setenv("SAPWOOD_IGNORE_BUNDLE", "1")
    first, second = (
        run_process("show", FIXTURES / "id3.sapwood", SAPWOOD_CACHE_DIR=str(tmp_path))
        for _ in range(2)
    )
    assert (first.stderr, second.stderr) == (COMPILE_NOTICE + "\n", "")
    assert first.stdout == second.stdout != ""


@pytest.mark.slow
def test_fit_compiles_nothing_after_warm(capsys):
    assert run(["warm", "--criterion", "gini", "--criterion", "squared_error"]) == 0
    result = run_process("fit", PENGUINS, "--target", "species")
    assert result.returncode == 0
    assert COMPILE_NOTICE not in result.stderr


def test_an_unwritable_cache_only_costs_time(tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SAPWOOD_IGNORE_BUNDLE", "1")
    monkeypatch.setenv("SAPWOOD_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert "all rows" in run_process("show", FIXTURES / "id3.sapwood").stdout
    assert run(["warm"]) == 1
    assert "Set SAPWOOD_CACHE_DIR" in capsys.readouterr().err


def test_a_closed_pipe_ends_quietly():
    command = [*SAPWOOD, "predict", FIXTURES / "tree.sapwood", FIXTURES / "rows.csv"]
    with subprocess.Popen(command, **PIPES) as process:
        process.stdout.close()
        assert process.stderr.read().replace(COMPILE_NOTICE, "").strip() == ""


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_stops_a_fit_and_keeps_the_old_model(tmp_path):
    old_content = (FIXTURES / "tree.sapwood").read_bytes()
    (model_path := tmp_path / "model").write_bytes(old_content)
    options = ["--target", "species", "--model", "forest", "--trees", "200000", "-o", model_path]
    with subprocess.Popen([*SAPWOOD, "fit", PENGUINS, *options], **PIPES) as process:
        try:
            next(line for line in process.stderr if line.startswith("Growing trees"))
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [old_content]
