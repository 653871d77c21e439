"""The explanation of one prediction, and the `explain` and `why` commands."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from support import PENGUINS, cats, penguins

import sapwood
from sapwood import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    explain_prediction,
)
from sapwood.cli.app import run


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), ID3Classifier(), C45Classifier()])
def test_the_leaves_give_the_models_probabilities(model):
    X, y = penguins()
    values = model.fit(X, y).model_.trees[0].values
    X = X[::9].mask(np.random.default_rng(0).random(X[::9].shape) < 0.3)
    for index, (label, probabilities) in enumerate(
        zip(model.predict(X), model.predict_proba(X), strict=True)
    ):
        explanation = explain_prediction(model, X, index)
        assert (explanation.prediction, explanation.confidence) == (
            label,
            pytest.approx(probabilities.max()),
        )
        assert sum(
            fraction * values[leaf] for leaf, fraction in explanation.leaves.items()
        ) == pytest.approx(probabilities)
        assert label in str(explanation)


def test_a_decision_path_as_text():
    X, y = cats()
    explanation = explain_prediction(DecisionTreeClassifier(max_depth=1).fit(X, y), X.iloc[2])
    assert (explanation.support, explanation.confidence) == (0.6, 5 / 6)
    assert "weight is 15, so weight > 9." in str(explanation)
    assert "6 of the 10 training rows (support 60.0%): no 5, yes 1." in str(explanation)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("index", [0, 3])
def test_every_form_of_a_row(index):
    X, y = penguins()
    model = DecisionTreeClassifier().fit(X, y)
    row = X.iloc[index]
    nulls = {name: None if value != value else value for name, value in row.items()}
    forms = [
        row,
        dict(row),
        nulls,
        list(row),
        row.to_numpy(),
        X[index : index + 1],
        pl.DataFrame([nulls]),
    ]
    expected = explain_prediction(model, X, index).to_dict()
    assert all(explain_prediction(model, form).to_dict() == expected for form in forms)


def test_costs_and_regression_are_described():
    X, y = cats()
    model = DecisionTreeClassifier(min_samples_split=20, costs={"no": 9}).fit(X[:-4], y[:-4])
    assert "no has the lowest expected cost" in str(explain_prediction(model, X, 0))
    model = DecisionTreeRegressor().fit([[0], [0], [1]], [1, 3, 9])
    assert "mean 2.0000, standard deviation 1.0000" in str(explain_prediction(model, [0]))


@pytest.mark.parametrize(
    ("name", "target", "inverse_link"),
    [
        ("RandomForestClassifier", "species", float),
        ("RandomForestRegressor", "body_mass_g", float),
        ("HistGradientBoostingClassifier", "sex", expit),
    ],
)
def test_an_ensembles_contributions_add_up(name, target, inverse_link):
    X, y = penguins(target)
    size = {"max_iter" if "Boosting" in name else "n_estimators": 5}
    model = getattr(sapwood, name)(random_state=0, **size).fit(X, y)
    for index in (0, 1, 200):
        explanation = explain_prediction(model, X, index)
        total = inverse_link(explanation.base_value + explanation.to_frame()["contribution"].sum())
        assert total == pytest.approx(explanation.confidence or explanation.prediction)
        assert "SHAP value" in str(explanation)
        assert (
            json.loads(explanation.to_json())["prediction"]
            == model.predict(X[index : index + 1])[0]
        )


def test_invalid_rows_are_rejected():
    X, y = cats()
    model = DecisionTreeClassifier().fit(X, y)
    for arguments, expected_text in [
        ((X,), "Got 10 rows"),
        ((X, 10), "no row 10; the rows are 0 to 9"),
        (({"wieght": 1},), "lacks columns.*did you mean 'wieght'"),
        (([1, 2],), "expecting 4 features"),
    ]:
        with pytest.raises(ValueError, match=expected_text):
            explain_prediction(model, *arguments)


def test_the_explain_command(tmp_path, capsys):
    X, y = cats()
    X.assign(cat=y).to_csv(tmp_path / "cats.csv", index=False)
    command = ["explain", str(tmp_path / "cats.csv"), "--target", "cat", "--criterion", "entropy"]
    assert run(command) == 0
    assert "H(5/10) − (4/10·H(4/4) + 6/10·H(1/6)) = 0.6100" in capsys.readouterr().out
    assert run([*command, "--json", "--thresholds", "weight", "--split", "weight <= 10"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [node["split"] for node in result["nodes"]] == ["weight <= 9"]
    assert len(result["thresholds"][0]["thresholds"]) == 9
    assert result["splits"][0]["information_gain"] == pytest.approx(0.2781, abs=1e-4)
    for options, expected_text in [
        (["--node", "50"], "no node 50"),
        (["--model", "forest"], "many trees"),
    ]:
        assert run(command + options) == 1
        assert expected_text in capsys.readouterr().err


def test_the_why_command(tmp_path, capsys):
    X, y = penguins()
    model = DecisionTreeClassifier().fit(X, y)
    sapwood.save(model, tmp_path / "model")
    command = ["why", str(tmp_path / "model"), str(PENGUINS)]
    assert run([*command, "--row", "201", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == explain_prediction(model, X, 200).to_dict()
    for options, expected_text in [
        (["--row", "0"], "its rows are 1 to 344"),
        ([], "Choose one with --row"),
    ]:
        assert run(command + options) == 1
        assert expected_text in capsys.readouterr().err
