import numpy as np
import pytest
from sklearn import ensemble, tree
from sklearn.datasets import make_classification
from sklearn.svm import SVC
from support import penguins

from sapwood import AdaBoostClassifier, DecisionTreeClassifier, ID3Classifier


def make_tie_free_data(n_classes):
    X, y = make_classification(
        600, 6, n_informative=4, n_classes=n_classes, flip_y=0.2, random_state=0
    )
    return X.astype(np.float32), y, np.random.default_rng(0).uniform(0.2, 3, 600)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 1},
        {"max_depth": 2, "criterion": "entropy", "min_samples_leaf": 30},
        {"max_depth": 1, "class_weight": {0: 1.2, 1: 0.9, 2: 1, 3: 1}},
        {"max_leaf_nodes": 3, "min_weight_fraction_leaf": 0.1},
    ],
)
def test_equal_to_scikit_learn(n_classes, parameters):
    X, y, weights = make_tie_free_data(n_classes)
    model, reference = (
        estimator_class(
            tree.DecisionTreeClassifier(**parameters), n_estimators=15, learning_rate=0.7
        )
        for estimator_class in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    model.fit(X, y, weights)
    reference.fit(X, y, weights)
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        np.testing.assert_allclose(getattr(model, name), getattr(reference, name), atol=1e-8)
    for name in ("predict", "predict_proba", "decision_function", "score"):
        arguments = (X, y, weights) if name == "score" else (X,)
        actual, expected = (
            [getattr(fitted, name)(*arguments), *getattr(fitted, f"staged_{name}")(*arguments)]
            for fitted in (model, reference)
        )
        np.testing.assert_allclose(actual, expected, atol=1e-8)


@pytest.mark.parametrize(
    "member", [None, ID3Classifier(), DecisionTreeClassifier(criterion="gain_ratio", max_depth=2)]
)
def test_categories_and_missing_values(member):
    X, y = penguins()
    assert AdaBoostClassifier(member).fit(X, y).score(X, y) > 0.97


def test_dropping_rounds_equals_stopping_early():
    X, y, _ = make_tie_free_data(4)
    model, truncated = (
        AdaBoostClassifier(n_estimators=n_estimators).fit(X, y) for n_estimators in (10, 4)
    )
    model.estimators_ = model.estimators_[:4]
    assert (model.predict_proba(X) == truncated.predict_proba(X)).all()
    assert (model.estimator_errors_ == truncated.estimator_errors_).all()
    with pytest.raises(ValueError, match="grew itself"):
        model.estimators_.append(truncated[0])


def test_stops_at_a_perfect_tree_and_rejects_a_chance_level_one():
    assert len(AdaBoostClassifier().fit([[0], [1]], [0, 1])) == 1
    with pytest.raises(ValueError, match="no better than random"):
        AdaBoostClassifier().fit([[0], [0]], [0, 1])
    with pytest.raises(ValueError, match="not SVC"):
        AdaBoostClassifier(SVC()).fit([[0], [1]], [0, 1])


def test_a_huge_learning_rate_stays_finite():
    X, y, _ = make_tie_free_data(4)
    assert np.isfinite(AdaBoostClassifier(learning_rate=1e3).fit(X, y).predict_proba(X)).all()
