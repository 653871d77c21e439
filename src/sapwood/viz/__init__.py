"""Plots of trees, charts, and the HTML report."""
