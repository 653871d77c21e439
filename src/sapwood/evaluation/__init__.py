"""Metrics, folds and cross-validation."""
