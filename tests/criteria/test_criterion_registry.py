"""The criterion registry, and its agreement with the estimators."""

import numpy as np
import pytest

from sapwood import DecisionTreeClassifier, DecisionTreeRegressor
from sapwood.criteria.registry import get_criterion, get_default_criterion, list_criterion_names

ESTIMATOR_CLASSES = {"classification": DecisionTreeClassifier, "regression": DecisionTreeRegressor}


@pytest.mark.parametrize("name", list_criterion_names())
def test_every_registered_name_fits_a_tree(name):
    criterion = get_criterion(name)
    X = np.arange(8.0)[:, None]
    y = np.repeat([1, 2], 4)
    estimator = ESTIMATOR_CLASSES[criterion.task](criterion=name).fit(X, y)
    assert estimator.predict(X).tolist() == y.tolist()
    assert estimator.model_.trees[0].task.criterion == criterion.impurity_name


@pytest.mark.parametrize("task", ESTIMATOR_CLASSES)
def test_the_default_criterion_is_that_of_the_estimator(task):
    assert get_default_criterion(task).name == ESTIMATOR_CLASSES[task]().criterion


def test_an_unknown_name_is_rejected():
    with pytest.raises(ValueError, match=r"criterion must be one of gini, .*; got 'twoing'"):
        get_criterion("twoing")
