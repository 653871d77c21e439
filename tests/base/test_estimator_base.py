"""The typed interface to fitted estimators, and the shared reading of training data."""

import copy

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support import penguins

from sapwood import (
    AdaBoostClassifier,
    DecisionTreeClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sapwood.base import fitted
from sapwood.data.training import prepare_training_data

ESTIMATORS = [
    DecisionTreeClassifier(),
    RandomForestClassifier(3),
    AdaBoostClassifier(n_estimators=3),
    HistGradientBoostingClassifier(max_iter=3),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_set_fitted_state_restores_predictions(estimator):
    X, y = penguins()
    original = clone(estimator).fit(X, y)
    model = fitted.get_fitted_model(original)
    restored = clone(estimator)
    assert fitted.get_model_kind(restored) == model.kind
    with pytest.raises(NotFittedError):
        fitted.get_fitted_model(restored)
    fitted.set_fitted_state(restored, model)
    np.testing.assert_array_equal(restored.predict(X), original.predict(X))
    np.testing.assert_array_equal(fitted.predict_outputs(restored, X), original.predict_proba(X))


def test_only_a_shallow_copy_shares_the_model():
    X, y = penguins()
    original = DecisionTreeClassifier().fit(X, y)
    deep_copy = copy.deepcopy(original)
    assert copy.copy(original).model_ is original.model_
    assert deep_copy.model_ is not original.model_
    np.testing.assert_array_equal(deep_copy.predict(X), original.predict(X))


def test_training_data_keeps_sample_weights_apart_from_class_weights():
    data = prepare_training_data(
        [[0], [1], [2]],
        ["a", "b", "b"],
        [1, 2, 3],
        is_classifier=True,
        class_weight={"b": 10},
        costs={"a": 5},
    )
    assert data.sample_weights.tolist() == [1, 2, 3]
    assert data.weights.tolist() == [1, 20, 30]
    assert data.costs.tolist() == [[0, 5], [1, 0]]


def test_all_zero_weights_are_allowed_only_on_request():
    arguments = [[0], [1]], [0.5, 1.5], [0, 0]
    with pytest.raises(ValueError, match="at least one row"):
        prepare_training_data(*arguments, is_classifier=False)
    data = prepare_training_data(*arguments, is_classifier=False, allow_all_zero_weights=True)
    assert not data.weights.any()


def test_early_stopping_scorer_gets_the_predictions_of_the_trees_so_far():
    def score_and_compare(estimator, X, y):
        if estimator.n_iter_:  # a copy of X bypasses the cached predictions
            for predict in (estimator.predict_proba, estimator.decision_function):
                np.testing.assert_allclose(predict(X), predict(X.copy()))
        return estimator.score(X, y)

    model = HistGradientBoostingClassifier(
        max_iter=3, early_stopping=True, scoring=score_and_compare, random_state=0
    )
    assert len(model.fit(*penguins()).validation_score_) == 4
