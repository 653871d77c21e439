"""SHAP values."""
