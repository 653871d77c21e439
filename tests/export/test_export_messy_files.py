"""An export run on the training file equals `sapwood predict`."""

import unicodedata
from functools import cache
from itertools import batched

import numpy as np
import polars as pl
import pytest
from export_runners import BACKENDS, run_onnx
from hypothesis import example, given, settings
from hypothesis import strategies as st
from messy_files import COLUMN_KINDS, read_records, run_export, write_messy_file

import sapwood
from sapwood import export
from sapwood.cli.app import run
from sapwood.export.structure import list_used_features

MODEL_OPTIONS = [
    ["--prune", "none"],
    ["--model", "c45", "--prune", "none"],
    ["--model", "forest", "--trees", "3"],
]


def fit_and_predict(directory, names, seed, model_options):
    """Return the training file, the loaded model and the output of `sapwood predict`."""
    path = directory / "train.csv"
    model_path = directory / "model.sapwood"
    write_messy_file(path, names, seed)
    options = [option for name in names for option in COLUMN_KINDS[name].options]
    fit = ["fit", str(path), "--target", "y", "--ignore", "row", "--no-cv", "-o", str(model_path)]
    assert run([*fit, *options, *model_options]) == 0
    output_path = directory / "predictions.csv"
    assert run(["predict", str(model_path), str(path), "--proba", "-o", str(output_path)]) == 0
    return path, sapwood.load(model_path), pl.read_csv(output_path)


def assert_equal_predictions(actual, expected):
    predictions, probabilities = actual
    assert predictions == expected["prediction"].to_list()
    np.testing.assert_allclose(probabilities, expected.drop("prediction").to_numpy(), 1e-12, 1e-15)


@pytest.fixture(scope="module", params=enumerate(batched(COLUMN_KINDS, 4, strict=False)), ids=str)
def fitted_file(request, tmp_path_factory):
    seed, names = request.param
    model_options = MODEL_OPTIONS[seed % len(MODEL_OPTIONS)]
    path, model, expected = fit_and_predict(
        tmp_path_factory.mktemp("messy"), names, seed, model_options
    )
    assert len(list_used_features(model.model_)) == len(names)
    return path, model, expected


@pytest.mark.parametrize("is_native", [False, True], ids=["text", "native"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_export_equals_predict_on_the_training_file(fitted_file, backend, is_native):
    path, model, expected = fitted_file
    assert_equal_predictions(run_export(backend, model, path, is_native), expected)


@pytest.fixture(scope="module")
def fit_column_mix(tmp_path_factory):
    """A cached `fit_and_predict`, so that all backends share each fit."""

    @cache
    def fit_columns(names, seed):
        model_options = MODEL_OPTIONS[seed % len(MODEL_OPTIONS)]
        return fit_and_predict(tmp_path_factory.mktemp("mixed"), names, seed, model_options)

    return fit_columns


@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(
    names=st.lists(st.sampled_from(list(COLUMN_KINDS)), min_size=2, max_size=4, unique=True),
    seed=st.integers(0, 10**6),
)
@example(names=["large", "sentinel", "accented"], seed=3)
def test_export_equals_predict_on_any_mix_of_columns(backend, fit_column_mix, names, seed):
    path, model, expected = fit_column_mix(tuple(names), seed)
    for is_native in (False, True):
        assert_equal_predictions(run_export(backend, model, path, is_native), expected)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("category", ["Zürich", "ZÜRICH"])
def test_decomposed_accents_in_the_other_case(backend, category, tmp_path):
    variant = unicodedata.normalize("NFD", category.swapcase())
    cities = [category] * 6 + [variant] * 2 + ["Bern"] * 6 + [""] * 6
    labels = ["a"] * 8 + ["b"] * 6 + ["c"] * 6
    path = tmp_path / "train.csv"
    pl.DataFrame({"row": range(20), "city": cities, "y": labels}).write_csv(path)
    model_path = str(tmp_path / "model.sapwood")
    fit = ["fit", str(path), "--target", "y", "--no-cv", "--prune", "none", "-o", model_path]
    assert run([*fit, "--ignore", "row"]) == 0
    assert run_export(backend, sapwood.load(model_path), path, False)[0] == labels


def test_onnx_graph_cleans_raw_strings_and_missing_values(tmp_path):
    names = ["padded", "merged", "accented", "genotype", "region", "y_n", "sentinel"]
    path, model, expected = fit_and_predict(tmp_path, names, 0, MODEL_OPTIONS[0])
    assert len(list_used_features(model.model_)) == len(names)
    frame = pl.DataFrame(read_records(path))
    inputs = {name: frame[name].to_numpy() for name in names}
    inputs["sentinel"] = inputs["sentinel"].astype(float)
    predictions, probabilities = run_onnx(model, inputs)
    assert_equal_predictions((predictions.tolist(), probabilities), expected)


def test_the_command_exports_the_same_cleaning(tmp_path):
    path, model, expected = fit_and_predict(tmp_path, ["yes_no", "sentinel"], 0, MODEL_OPTIONS[0])
    command = ["export", str(tmp_path / "model.sapwood"), "-o"]
    assert run([*command, str(tmp_path / "model.sql"), "--keep", "row", "--proba"]) == 0
    query = (tmp_path / "model.sql").read_text("utf-8")
    assert_equal_predictions(run_export("duckdb", model, path, True, query), expected)
    assert run([*command, str(tmp_path / "model.py")]) == 0
    assert (tmp_path / "model.py").read_text("utf-8") == export.to_python(model)
