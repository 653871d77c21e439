"""Textbook calculations, through the explanation of a fitted tree."""

import math

import numpy as np
import pandas as pd
import pytest
from support import c45_table, cats

from sapwood import C45Classifier, DecisionTreeClassifier, ID3Classifier, explain_splits


def approximate_values(*values):
    return pytest.approx(values, abs=5.1e-5)


def explain_root(branches):
    """Explain the root of a table whose only feature gives these class counts by branch."""
    rows = [
        (f"branch {branch}", label)
        for branch, counts in enumerate(branches)
        for label, count in enumerate(counts)
        for _ in range(count)
    ]
    frame = pd.DataFrame(rows, columns=["feature", "y"])
    X, y = frame[["feature"]], frame["y"]
    return explain_splits(ID3Classifier().fit(X, y), X, y).node(0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("counts", "entropy", "gini"),
    [
        ((7, 4, 3), 1.4926, 0.6224),
        ((3, 2), 0.9710, 0.48),
        ((1, 4), 0.7219, 0.32),
        ((4, 1), 0.7219, 0.32),
        ((5, 5), 1.0, 0.5),
        ((5, 0), 0.0, 0.0),
        ((2,) * 5, math.log2(5), 1 - 1 / 5),
    ],
)
def test_one_node(counts, entropy, gini):
    impurity = explain_root([counts]).group.impurity
    assert (impurity["entropy"], impurity["gini"]) == approximate_values(entropy, gini)
    assert not np.signbit(list(impurity.values())).any()


@pytest.mark.parametrize(
    ("branches", "expected"),
    [
        ([(2, 1), (1, 1)], (0.9510, 0.0200, 0.9710, 0.0206, 0.4667, 0.0133)),
        ([(3, 1), (0, 1)], (0.6490, 0.3219, 0.7219, 0.4459, 0.3, 0.18)),
        ([(2, 0), (0, 3)], (0, 0.9710, 0.9710, 1, 0, 0.48)),
        ([(3, 0), (0, 3)], (0, 1, 1, 1, 0, 0.5)),
        ([(2, 0), (1, 0), (0, 1), (0, 2)], (0, 1, 1.9183, 0.5213, 0, 0.5)),
        ([(1, 0)] * 3 + [(0, 1)] * 3, (0, 1, 2.5850, 0.3869, 0, 0.5)),
    ],
)
def test_one_split(branches, expected):
    metrics = explain_root(branches).chosen.figures
    names = (
        "conditional_entropy information_gain split_information gain_ratio weighted_gini gini_gain"
    )
    assert tuple(metrics[name] for name in names.split()) == approximate_values(*expected)


def explain_cats(X, y, **options):
    return explain_splits(DecisionTreeClassifier(criterion="entropy", **options).fit(X, y), X, y)


def test_cats_without_weight():
    X, y = cats()
    result = explain_cats(X.drop(columns="weight"), y)
    root = result.node(0)
    gains = tuple(root.candidate(name).score for name in X.columns[:3])
    assert gains == approximate_values(0.2781, 0.0349, 0.1245)
    assert {node.condition: node.chosen.feature for node in result.nodes if node.chosen} == {
        None: "ear_shape",
        "ear_shape = pointy": "face_shape",
        "ear_shape = floppy": "whiskers",
    }
    assert "H(5/10) − (5/10·H(1/5) + 5/10·H(4/5)) = 0.2781" in str(result)


def test_cats_with_weight_tie_and_the_lower_threshold_wins():
    result = explain_cats(*cats())
    root = result.node(0)
    assert (root.chosen.label, root.chosen.threshold) == ("weight <= 9", 9)
    assert (root.chosen.score, result.score("weight <= 10.6").score) == approximate_values(
        0.61, 0.61
    )
    assert "It ties with weight <= 10.6; the lowest threshold wins" in " ".join(root.reasons)
    thresholds = result.thresholds("weight").to_frame()
    assert len(thresholds) == 9
    assert thresholds.filter("best")["threshold"].to_list() == [9, 10.6]


@pytest.mark.parametrize(
    ("categorical_split", "sizes"),
    [
        ("multiway", [1, 1, 1]),
        ("subset", [1, 2]),
        ("one_hot", [1, 2]),
    ],
)
def test_cats_with_three_ear_shapes(categorical_split, sizes):
    X, y = cats()
    X.loc[[0, 1, 4], "ear_shape"] = "oval"
    result = explain_cats(X[["ear_shape"]], y, categorical_split=categorical_split)
    chosen = result.node(0).chosen
    assert [len(c.codes) for c in chosen.conditions] == sizes
    assert chosen.conditions[0].format_test() == "= floppy"
    expression = "ear_shape" if categorical_split == "multiway" else "ear_shape in {oval, pointy}"
    assert result.score(expression).figures == pytest.approx(chosen.figures)


@pytest.mark.parametrize("estimator", [ID3Classifier, C45Classifier])
def test_weather(estimator):
    X, y, _ = c45_table("weather.nominal")
    result = explain_splits(estimator().fit(X, y), X, y)
    root = result.node(0)
    assert (root.group.impurity["entropy"],) == approximate_values(0.9403)
    assert root.chosen.feature == "outlook"
    assert sum(node.chosen is None for node in result.nodes) == 5
    names = ("information_gain", "split_information", "gain_ratio", "weighted_gini")
    for feature, expected in {
        "outlook": (0.2467, 1.5774, 0.1564, 0.3429),
        "temperature": (0.0292, 1.5567, 0.0188, 0.4405),
        "humidity": (0.1518, 1.0, 0.1518, 0.3673),
        "windy": (0.0481, 0.9852, 0.0488, 0.4286),
    }.items():
        assert tuple(root.candidate(feature).figures[n] for n in names) == approximate_values(
            *expected
        )
