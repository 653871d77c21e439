"""A small, seeded instance of every estimator."""

import numpy as np
from sklearn.base import is_classifier

import sapwood

ESTIMATOR_NAMES = [name for name in sapwood.__all__ if name.endswith(("Classifier", "Regressor"))]
SMALL_PARAMETERS = {
    "n_estimators": 5,
    "max_iter": 5,
    "learning_rate": 1.0,
    "max_features": 1.0,
    "min_samples_leaf": 1,
    "random_state": 0,
    "n_jobs": 1,
}


def make_estimator(name, **parameters):
    estimator = getattr(sapwood, name)()
    accepted = estimator.get_params(deep=False).keys() & SMALL_PARAMETERS.keys()
    return estimator.set_params(**{key: SMALL_PARAMETERS[key] for key in accepted} | parameters)


def predict_scores(estimator, X):
    """The last class's probability, or the predicted value."""
    return estimator.predict_proba(X)[:, -1] if is_classifier(estimator) else estimator.predict(X)


def assert_separates(estimator, X, y):
    np.testing.assert_array_equal(predict_scores(estimator, X) > 0.5, np.asarray(y) == 1)
