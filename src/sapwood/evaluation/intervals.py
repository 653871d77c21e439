"""Confidence intervals for the mean of a metric over cross-validation folds."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from sapwood.utils.formatting import format_signed

SCIENTIFIC_NOTATION_DIGITS = 9  # any precision above 4 makes `format_signed` use an exponent


class Interval(NamedTuple):
    """A mean with its confidence interval.

    Attributes
    ----------
    mean : float
        The point estimate.
    low, high : float
        The bounds of the interval.
    p_value : float
        The two-sided p-value of the hypothesis that the true mean is zero.
    """

    mean: float
    low: float
    high: float
    p_value: float

    @property
    def excludes_zero(self) -> bool:
        """Whether the mean is significantly different from zero."""
        return self.low > 0 or self.high < 0

    def __neg__(self) -> Interval:
        return Interval(-self.mean, -self.high, -self.low, self.p_value)


def compute_mean_interval(
    values: np.ndarray,
    n_folds: int | None,
    confidence: float = 0.95,
    n_comparisons: int = 1,
    resolution: float = 0.0,
) -> Interval:
    """Compute Student's t interval for the mean of `values`, one from each fold.

    Folds share training rows, so the variance of their mean does not tend to zero with more
    repeats. The correction of Nadeau and Bengio (2003) adds the ratio of test to training rows;
    `n_folds=None` omits it, for independent values. `confidence` holds jointly for `n_comparisons`
    intervals (Bonferroni). Values that are multiples of `resolution` can coincide by chance, so
    their variance is at least that of the quantization noise.
    """
    mean = float(values.mean())
    degrees_of_freedom = len(values) - 1
    test_train_ratio = 0.0 if n_folds is None else 1 / (n_folds - 1)
    variance = max(float(values.var(ddof=1)), resolution**2 / 12)
    standard_error = math.sqrt(variance * (1 / len(values) + test_train_ratio))
    if not standard_error:
        return Interval(mean, mean, mean, float(mean == 0))
    quantile = 1 - (1 - confidence) / (2 * n_comparisons)
    half_width = standard_error * float(stdtrit(degrees_of_freedom, quantile))
    tail_probability = float(stdtr(degrees_of_freedom, -abs(mean) / standard_error))
    p_value = min(1.0, 2 * n_comparisons * tail_probability)
    return Interval(mean, mean - half_width, mean + half_width, p_value)


def format_difference(interval: Interval, digits: int = 4) -> str:
    """Format a difference and its interval, as in `+0.0120 (+0.0031 to +0.0209)`."""
    values = (interval.mean, interval.low, interval.high)
    if 0 < max(map(abs, values)) < 10.0**-digits:
        digits = SCIENTIFIC_NOTATION_DIGITS
    mean, low, high = (format_signed(value, digits) for value in values)
    return f"{mean} ({low} to {high})"
