"""Conversion of arrays and data frames to typed columns, order keys and bins."""
