"""Conversion to a fitted scikit-learn estimator."""
