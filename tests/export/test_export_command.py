"""`sapwood export`."""

import pytest
from support import penguins

import sapwood
from sapwood import export
from sapwood.cli.app import run


@pytest.fixture(scope="module")
def model():
    return sapwood.DecisionTreeClassifier(max_depth=3).fit(*penguins())


@pytest.fixture
def model_path(model, tmp_path):
    path = tmp_path / "m.sapwood"
    sapwood.save(model, path)
    return str(path)


@pytest.mark.parametrize("kind", ["sql", "python", "dot", "json", "text", "rules"])
def test_each_format_goes_to_stdout(kind, model, model_path, capsys):
    assert run(["export", model_path, "--to", kind]) == 0
    assert capsys.readouterr().out.strip() == str(getattr(export, f"to_{kind}")(model)).strip()


def test_the_suffix_chooses_the_format(model, model_path, tmp_path):
    options = ["--dialect", "sqlite", "--table", "birds", "--keep", "id", "--proba"]
    assert run(["export", model_path, "-o", str(tmp_path / "m.sql"), *options]) == 0
    expected = export.to_sql(model, "birds", "sqlite", keep="id", probabilities=True)
    assert (tmp_path / "m.sql").read_text() == expected + "\n"
    onnx = pytest.importorskip("onnx")
    assert run(["export", model_path, "-o", str(tmp_path / "m.onnx")]) == 0
    assert onnx.load(tmp_path / "m.onnx") == export.to_onnx(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Name a format"),
        (["--to", "java"], "sql, python"),
        (["--to", "sql", "--dialect", "oracle"], "duckdb, postgresql, sqlite"),
        (["--to", "json", "--proba"], "--proba applies to sql"),
        (["--to", "json", "-o", None], "overwrite the model"),
    ],
)
def test_invalid_options_print_an_error(options, message, model_path, capsys):
    assert run(["export", model_path, *(option or model_path for option in options)]) != 0
    assert message in capsys.readouterr().err
    assert sapwood.load(model_path).get_depth() == 3
