import numpy as np
import pytest
import sklearn.tree
from scipy import sparse

from sapwood import DecisionTreeClassifier, DecisionTreeRegressor, compare_criteria
from sapwood.compare.validation import cross_validated_score

REPEATED_TABLE = np.tile(np.arange(300), 2)
OVERSAMPLED_ROWS = np.r_[:300, :150, :150]


def make_noise_dataset():
    rng = np.random.default_rng(0)
    return rng.normal(size=(300, 4)), rng.integers(2, size=300)


def make_discrete_dataset(noise_fraction):
    """Return rows of 27 distinct feature vectors, each with one class plus label noise."""
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(300, 3))
    return X, rng.integers(2, size=(3, 3, 3))[tuple(X.T)] ^ (rng.random(300) < noise_fraction)


@pytest.mark.parametrize("table", [make_noise_dataset(), make_discrete_dataset(0.2)])
@pytest.mark.parametrize("model", [DecisionTreeClassifier(), DecisionTreeRegressor()])
def test_repeating_the_table_does_not_change_the_score(table, model):
    X, y = table
    once, twice = (
        cross_validated_score(model, X[rows], y[rows])
        for rows in (REPEATED_TABLE[:300], REPEATED_TABLE)
    )
    assert twice.scores.scores[0].value == pytest.approx(once.scores.scores[0].value)
    assert twice.scores.scores[0].low == pytest.approx(once.scores.scores[0].low)
    assert twice.method == "10 folds, 300 held-out rows, not counting 300 repeated"


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_oversampled_noise_scores_at_chance_in_any_row_order(container):
    X, y = make_noise_dataset()
    first, second = (
        cross_validated_score(DecisionTreeClassifier(), container(X[rows]), y[rows]).to_dict()
        for rows in (OVERSAMPLED_ROWS, OVERSAMPLED_ROWS[::-1])
    )
    assert first == second
    assert first["accuracy"] < 0.6


@pytest.mark.parametrize("rows", [REPEATED_TABLE, OVERSAMPLED_ROWS])
@pytest.mark.parametrize("model", [None, sklearn.tree.DecisionTreeClassifier()])
def test_duplicates_do_not_leak_in_compare_criteria(rows, model):
    X, y = make_noise_dataset()
    assert compare_criteria(X[rows], y[rows], model).means["gini"]["accuracy"] < 0.6


def test_rows_equal_by_chance_are_not_duplicates():
    rng = np.random.default_rng(0)
    codes = rng.integers(80, size=1000)
    classes = rng.integers(2, size=80)[codes]
    tables = [
        (np.c_[codes // 9, codes % 9], classes),
        (np.c_[codes, codes, codes], classes ^ (rng.random(1000) < 0.1)),
        make_discrete_dataset(0.0),
    ]
    for X, y in tables:
        result = cross_validated_score(DecisionTreeClassifier(), X, y)
        assert result.n_copies == 0
        assert result.to_dict()["accuracy"] > 0.85
