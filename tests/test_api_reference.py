"""The public names: their docstrings, examples and types."""

import doctest
import inspect
import subprocess
import sys
from annotationlib import Format

import pytest
from generate_api import API_PAGE, iter_public_methods, iter_public_objects, render_page
from numpydoc.docscrape import NumpyDocString
from support import ROOT

PUBLIC_OBJECTS = [pytest.param(value, id=name) for _, name, value in iter_public_objects()]
ESTIMATOR_CLASSES = [entry for entry in PUBLIC_OBJECTS if hasattr(entry.values[0], "fit")]


def list_documented_names(value, section):
    entries = NumpyDocString(inspect.getdoc(value))[section]
    return [name.strip(" *") for entry in entries for name in entry.name.split(",")]


def list_parameters(function):
    signature = inspect.signature(function, annotation_format=Format.STRING)
    return [name for name in signature.parameters if name != "self"]


@pytest.mark.parametrize("value", PUBLIC_OBJECTS)
def test_every_parameter_is_documented(value):
    assert value.__doc__
    if inspect.isfunction(value) or hasattr(value, "fit"):
        assert sorted(list_documented_names(value, "Parameters")) == sorted(list_parameters(value))


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_every_fitted_attribute_and_method_is_documented(estimator_class):
    estimator = estimator_class().fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    attributes = {name for name in vars(estimator) if name.endswith("_")}
    assert attributes - set(list_documented_names(estimator_class, "Attributes")) == set()
    for name, method in iter_public_methods(estimator_class):
        documented = list_documented_names(method, "Parameters")
        assert sorted(documented) == sorted(list_parameters(method)), name


@pytest.mark.parametrize("value", PUBLIC_OBJECTS)
def test_examples_run(value, monkeypatch):
    monkeypatch.chdir(ROOT)
    test = doctest.DocTestParser().get_doctest(value.__doc__, {}, value.__name__, None, None)
    assert test.examples
    flags = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    assert doctest.DocTestRunner(optionflags=flags).run(test).failed == 0


def test_the_reference_page_is_current():
    assert API_PAGE.read_text("utf-8") == render_page(), "run python docs/generate_api.py"


def test_mypy_flags_misspelt_arguments(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "script.py").write_text(
        "import sapwood\n"
        "from sapwood import RandomForestClassifier\n"
        "from sapwood.tree import DecisionTreeRegressor\n"
        "RandomForestClassifier(n_estimators=3).fit([[0]], [0]).predict([[0]])\n"
        "RandomForestClassifier(n_estimator=3)\n"
        "DecisionTreeRegressor().fit([[0]], [0], sample_weights=[1])\n"
        "sapwood.plot_tree(DecisionTreeRegressor(), max_dept=2)\n"
    )
    command = [sys.executable, "-m", "mypy", tmp_path / "script.py"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = [line.partition("error: ")[2] for line in output.splitlines() if "error: " in line]
    assert [error.split('"')[1] for error in errors] == [
        "n_estimator",
        "sample_weights",
        "max_dept",
    ]
