"""How much each categorical feature is penalized for the gain that it offers by chance.

The best subset of k categories gains about 0.64 k gradient variances from pure noise. Subtracting
that from every gain would stop boosting before it has fitted categories that do matter. So the
penalty shrinks with the evidence, from an analysis of variance of the target, that they do.
"""

import math

import numpy as np

from sapwood.data.schema import Schema
from sapwood.engines.histogram.binning import RowSample
from sapwood.engines.histogram.state import UNPENALIZED_CATEGORIES
from sapwood.jit.decorators import kernel
from sapwood.jit.intrinsics import to_unsigned

MAX_PENALTY = 1.5  # in gradient variances for each further category
STANDARD_DEVIATIONS = 2.0  # by which the F statistic must exceed 1 to count as evidence
MAX_DENSE_CELLS = 1 << 16  # of a table of categories by classes


@kernel
def _sum_moments(
    cells: np.ndarray, errors: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    for row in range(len(cells)):
        cell_sums = sums[to_unsigned(cells[row])]
        weight = weights[row]
        weighted_error = weight * errors[row]
        cell_sums[0] += 1.0
        cell_sums[1] += weight
        cell_sums[2] += weighted_error
        cell_sums[3] += weight * weight
        cell_sums[4] += weight * weighted_error
        cell_sums[5] += weighted_error * weighted_error


def _summarize_cells(
    codes: np.ndarray, sample: RowSample, class_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the category, class and sums of each cell whose category has more than one row.

    The sums are the row count, then w, w·e, w², w²·e and w²·e², where e is the centered target.
    """
    cells = np.maximum(codes, -1) + 1
    errors = sample.y
    if class_count:
        cells = cells * class_count + sample.y.astype(np.int64)
    else:
        errors = sample.y - np.average(sample.y, weights=sample.weights)
    if cells.max() < MAX_DENSE_CELLS:
        occupied_cells = np.arange(cells.max() + 1)
    else:
        occupied_cells, cells = np.unique(cells, return_inverse=True)
    sums = np.zeros((len(occupied_cells), 6))
    _sum_moments(cells, errors, sample.weights, sums)
    categories, labels = np.divmod(occupied_cells, max(class_count, 1))
    # A category of one row is no evidence either way.
    is_kept = (np.bincount(categories, sums[:, 0])[categories] > 1) & (sums[:, 0] > 0)
    return categories[is_kept], labels[is_kept], sums[is_kept].T


def _compute_f_statistic(codes: np.ndarray, sample: RowSample, class_count: int) -> float:
    """Return the between-category sum of squares divided by its upper limit under pure noise."""
    categories, labels, sums = _summarize_cells(codes, sample, class_count)
    if not len(categories):
        return 0.0
    _, weights, error_sums, squared_weights, first_moments, second_moments = sums
    category_weights = np.maximum(np.bincount(categories, weights), np.finfo(float).tiny)[
        categories
    ]
    if class_count:
        priors = np.bincount(labels, weights) / weights.sum()
        squared_errors = (1 - 2 * priors + np.square(priors).sum())[labels] * squared_weights
        between_squares = (np.square(weights) / category_weights).sum()
        between_squares -= np.square(priors).sum() * weights.sum()
    else:
        mean = error_sums.sum() / weights.sum()
        squared_errors = second_moments - mean * (2 * first_moments - mean * squared_weights)
        between_squares = (np.square(error_sums - mean * weights) / category_weights).sum()
    degrees_of_freedom = len(np.unique(categories))
    expected_squares = (squared_errors / category_weights).sum()
    upper_limit = expected_squares * (1 + STANDARD_DEVIATIONS * math.sqrt(2 / degrees_of_freedom))
    return float(between_squares / upper_limit) if upper_limit > 0 else 0.0


def compute_category_penalties(schema: Schema, sample: RowSample, class_count: int) -> np.ndarray:
    """Return each feature's penalty per category at a node beyond UNPENALIZED_CATEGORIES."""
    penalties = np.zeros(len(schema))
    # Missing values count as one more category.
    for feature in np.flatnonzero(schema.n_categories >= UNPENALIZED_CATEGORIES).tolist():
        keys = sample.keys[:, feature : feature + 1]
        codes = (keys if isinstance(keys, np.ndarray) else keys.toarray()).ravel()
        f_statistic = _compute_f_statistic(codes, sample, class_count)
        penalties[feature] = MAX_PENALTY / max(f_statistic, 1.0) ** 2
    return penalties


def compute_entropy_ratio(sample: RowSample) -> float:
    """Return the chance gain in entropy, in bits, divided by that in Gini impurity."""
    priors = np.bincount(sample.y.astype(np.intp), sample.weights) / sample.weights.sum()
    gini = 1 - np.square(priors).sum()
    degrees_of_freedom = np.count_nonzero(priors) - 1
    return float(degrees_of_freedom / (2 * math.log(2) * gini)) if gini > 0 else 0.0
