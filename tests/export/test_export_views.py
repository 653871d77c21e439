"""Text, rules, DOT and JSON."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from export_runners import make_boundary_rows, make_mixed_table
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from support import cats, penguins

import sapwood
from sapwood import export
from sapwood.data.inputs import convert_to_schema
from sapwood.data.keys import MISSING
from sapwood.utils.formatting import format_percent

Tree = sapwood.DecisionTreeClassifier


def test_text_of_a_small_tree():
    X, y = cats()
    model = Tree(criterion="entropy").fit(X.drop(columns="weight"), y)
    assert export.to_text(model, 1).splitlines() == [
        "all rows (10 rows, 50% no)",
        "├─ ear_shape = floppy → no: 5 rows, 80% no [2 leaves in 1 more level folded]",
        "└─ ear_shape = pointy → yes: 5 rows, 80% yes [2 leaves in 1 more level folded]",
    ]
    assert export.to_text(model).count("→") == model.get_n_leaves()


def test_costs_change_the_prediction_but_not_the_probabilities():
    model = Tree(costs={("bad", "good"): 5}).fit(np.zeros((510, 1)), ["bad"] * 235 + ["good"] * 275)
    assert export.leaf_text(model, 0) == "bad: 510 rows, 46% bad"
    assert export.to_rules(model)[0].confidence == 235 / 510


def test_percentages_show_0_and_100_only_when_exact():
    assert [format_percent(p) for p in (0, 0.001, 0.5, 0.999, 1)] == [
        "0%",
        "<1%",
        "50%",
        ">99%",
        "100%",
    ]


def test_small_thresholds_and_missing_values_are_shown():
    X = [[0.001], [0.003], [np.nan]]
    assert "x0 <= 0.002 or missing" in export.to_text(Tree().fit(X, [0, 1, 0]))
    assert "x0 > 0.002 or missing" in export.to_text(Tree().fit(X, [0, 1, 1]))
    assert "x0 is missing" in export.to_text(Tree().fit(X, [0, 0, 1]))


def test_values_with_a_large_offset_stay_distinct():
    model = sapwood.DecisionTreeRegressor().fit([[0], [1]], [1.7e12, 1.7e12 + 1])
    assert export.leaf_text(model, 2) == "1,700,000,000,001: 1 row"


def test_an_ensemble_gets_a_summary_and_one_tree():
    forest = sapwood.RandomForestClassifier(3, random_state=0).fit(*penguins())
    summary, title, *lines = export.to_text(forest, tree=2).splitlines()
    assert summary.startswith("3 trees") and title == "Tree 2 (of 0 to 2):"
    assert lines == export.to_text(forest.estimators_[2]).splitlines()
    with pytest.raises(ValueError, match="from 0 to 2"):
        export.to_text(forest, tree=3)


def evaluate_condition(condition, keys):
    if condition.column.kind != "category":
        is_satisfied = (keys > condition.above) & (keys <= condition.up_to)
    elif condition.excluded is None:
        is_satisfied = np.isin(keys, condition.codes)
    else:
        is_satisfied = ~np.isin(keys, condition.excluded)
    return np.where(keys == MISSING, condition.missing_fraction == 1, is_satisfied)


@pytest.mark.filterwarnings("ignore::sapwood.UnseenCategoryWarning")
@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from(["subset", "multiway", "one_hot"]))
def test_each_rule_covers_exactly_the_rows_of_its_leaf(seed, split):
    frame, classes, _ = make_mixed_table(seed)
    frame = frame.select("decimal", "colour", "day")
    model = Tree(categorical_split=split).fit(frame, classes)
    rows = make_boundary_rows(model, frame, seed)
    keys = convert_to_schema(rows, model.model_.schema, "").read_keys(slice(None)).as_matrix()
    leaves = model.apply(rows)
    for rule in export.to_rules(model):
        assert len({c.feature for c in rule.conditions}) == len(rule.conditions)
        is_covered = np.all(
            [evaluate_condition(c, keys[:, c.feature]) for c in rule.conditions], axis=0
        )
        assert (is_covered == (leaves == rule.node)).all()
        covered_classes = classes[is_covered[: len(frame)]]
        assert (rule.rows, rule.support) == (
            len(covered_classes),
            len(covered_classes) / len(frame),
        )
        assert rule.confidence == pytest.approx((covered_classes == rule.prediction).mean())
        assert rule.lift == pytest.approx(rule.confidence / (classes == rule.prediction).mean())


def test_rules_convert_and_render():
    frame = pl.DataFrame({"R&D<5": [1, 2, 3, 4, 5]})
    rules = export.to_rules(Tree().fit(frame, ["a", "<b>", "<b>", "<b>", "a"]), sort_by="support")
    assert str(rules).startswith("if R&D<5 > 1.5 and <= 4.5\n  then <b>: 3 rows, 100% <b>")
    assert rules.to_frame()["rows"].to_list() == [3, 1, 1]
    assert json.loads(json.dumps(rules.to_dict()))["rules"][0]["prediction"] == "<b>"
    cells = [cell.text for cell in ElementTree.fromstring(rules._repr_html_()).iter("td")]
    assert cells[:2] == ["R&D<5 > 1.5 and <= 4.5", "<b>: 3 rows, 100% <b>"]


@pytest.mark.parametrize("name", ["R&D<5", 'a"b', "温度", "&lt;", "a\\N\\", '"]; 1 -> 2 [x="'])
def test_dot_shows_names_as_typed(name):
    source = export.to_dot(Tree().fit(pl.DataFrame({name: ["u", name]}), ["v", name]))
    outside_strings = re.sub(r'"(\\.|[^"\\])*"', "", source)
    assert outside_strings.count("->") == 2 and '"' not in outside_strings
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    svg = subprocess.run(["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True)
    texts = [text.text for text in ElementTree.fromstring(svg.stdout).findall(".//{*}text")]
    assert texts.count(name) == 2 and f"= {name}" in texts


def test_json_keeps_large_thresholds_exact():
    model = Tree().fit(pl.DataFrame({"id\n": [2**60, 2**60 + 2]}), ["a", "b"])
    document = json.loads(export.to_json(model))
    root, first, _ = document["trees"][0]
    assert document["columns"] == [{"name": "id\n", "kind": "integer"}]
    assert (root["threshold"], root["children"], root["rows"]) == (str(2**60 + 1), [1, 2], 2)
    assert (first["adds"], first["prediction"]) == ([[0, 1.0]], "a")


def test_invalid_arguments_raise():
    with pytest.raises(NotFittedError):
        export.to_text(Tree())
    with pytest.raises(ValueError, match="fitted Sapwood estimator"):
        export.to_json("model.sapwood")
    model = Tree().fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="max_depth"):
        export.to_dot(model, -1)
    with pytest.raises(ValueError, match="tree, support, confidence, lift"):
        export.to_rules(model, sort_by="size")
