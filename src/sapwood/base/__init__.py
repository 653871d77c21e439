"""Estimator base classes and parameter constraints."""
