"""Tick locations and tick labels."""

import numpy as np
from matplotlib.ticker import MaxNLocator


def compute_ticks(low: float, high: float, n_intervals: int, integer: bool = False) -> np.ndarray:
    """Compute evenly spaced round numbers that cover [`low`, `high`] in about `n_intervals`."""
    if low == high:
        margin = max(abs(low) / 10, 1)
        low -= margin
        high += margin
    locator = MaxNLocator(n_intervals, steps=[1, 2, 5, 10], integer=integer)
    return np.asarray(locator.tick_values(low, high))


def format_tick(value: float, span: float) -> str:
    """Format `value` with only the digits that an axis of length `span` can resolve."""
    decimals = 2 - int(np.floor(np.log10(span)))
    value = round(float(value), decimals) + 0.0  # adding 0.0 turns -0.0 into 0.0
    if decimals > 7 or abs(value) >= 1e12:
        text = f"{abs(value):.12g}"
    else:
        has_separators = abs(value) >= 1e4 or span >= 1e4
        text = f"{abs(value):,.{max(decimals, 0)}f}" if has_separators else f"{abs(value):.7f}"
        if "." in text:
            text = text.rstrip("0").rstrip(".")
    return f"−{text}" if value < 0 else text
