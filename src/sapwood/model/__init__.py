"""Fitted models as plain data, and their file format."""
