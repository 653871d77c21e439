"""Comparisons of split criteria and of fitted trees."""
