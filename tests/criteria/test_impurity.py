"""`sapwood.impurity` against textbook calculations."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import cats

from sapwood import DecisionTreeClassifier, impurity

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("counts", "entropy", "gini"),
    [
        ([7, 4, 3], 1.4926, 0.6224),
        ([3, 2], 0.9710, 0.48),
        ([1, 4], 0.7219, 0.32),
        ([4, 1], 0.7219, 0.32),
        ([5, 5], 1, 0.5),
        ([9, 5], 0.9403, 0.4592),
        ([5, 0], 0, 0),
    ],
)
def test_node_impurities_match_the_textbook(counts, entropy, gini):
    actual = impurity.entropy(counts), impurity.gini(counts)
    assert actual == pytest.approx((entropy, gini), abs=5e-5)
    assert all(math.copysign(1, value) == 1 for value in actual)


@pytest.mark.parametrize(
    ("branches", "expected"),
    [
        ([[2, 1], [1, 1]], [0.9510, 0.0200, 0.9710, 0.0206, 0.4667, 0.0133]),
        ([[3, 1], [0, 1]], [0.6490, 0.3219, 0.7219, 0.4459, 0.3, 0.18]),
        ([[2, 0], [0, 3]], [0, 0.9710, 0.9710, 1, 0, 0.48]),
        ([[3, 0], [0, 3]], [0, 1, 1, 1, 0, 0.5]),
        ([[2, 0], [1, 0], [0, 1], [0, 2]], [0, 1, 1.9183, 0.5213, 0, 0.5]),
        ([[1, 0]] * 3 + [[0, 1]] * 3, [0, 1, 2.5850, 0.3869, 0, 0.5]),
        ([[2, 3], [4, 0], [3, 2]], [0.6935, 0.2467, 1.5774, 0.1564, 0.3429, 0.1163]),
        ([[3, 2], [0, 0]], [0.9710, 0, 0, 0, 0.48, 0]),
    ],
)
def test_split_metrics_match_the_textbook(branches, expected):
    functions = (
        impurity.conditional_entropy,
        impurity.information_gain,
        impurity.split_information,
        impurity.gain_ratio,
        impurity.weighted_gini,
        impurity.gini_gain,
    )
    assert [function(branches) for function in functions] == pytest.approx(expected, abs=5e-5)


@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=20).filter(any))
def test_impurities_match_their_definitions(counts):
    assert impurity.entropy(counts) == pytest.approx(stats.entropy(counts, base=2), abs=1e-13)
    squares = sum(count**2 for count in counts) / sum(counts) ** 2
    assert impurity.gini(counts) == pytest.approx(1 - squares, abs=1e-13)


@pytest.mark.parametrize("counts", [[], [0, 0], [3, -1], [1, math.nan], [[1, 2]], "ab"])
def test_invalid_counts_are_rejected(counts):
    with pytest.raises(ValueError, match=r"[Cc]ount"):
        impurity.entropy(counts)


def test_entropy_tree_matches_the_cats_example():
    X, y = cats()
    model = DecisionTreeClassifier(criterion="entropy")
    assert model.fit(X, y).tree_.threshold[0] == 9  # ties with 10.6
    features = model.fit(X.drop(columns="weight"), y).tree_.feature
    assert X.columns[features[features >= 0]].tolist() == ["ear_shape", "whiskers", "face_shape"]
