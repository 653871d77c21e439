"""The per-row work of a boosting stage, apart from growing the tree.

A tree's partition holds the rows of each leaf in one span, from the last leaf to the first.
"""

import numpy as np

from sapwood.criteria.losses import SOFTMAX, Loss, compute_log_sum_exp, compute_negative_gradient
from sapwood.engines.exact.partition import SampleIndexBuffer
from sapwood.jit.arithmetic import EPSILON, find_power_of_two_above, quantize_to_step
from sapwood.jit.decorators import kernel
from sapwood.jit.simd import VECTOR_WIDTH, broadcast, load, maximum, store

MIN_HESSIAN_SUM = 1e-150  # a leaf with less has saturated probabilities, and takes no step


@kernel
def compute_negative_gradients(
    loss: Loss, y: np.ndarray, raw_predictions: np.ndarray, gradients: np.ndarray
) -> None:
    """Fill `gradients`, which like `raw_predictions` is [output, row] padded to whole vectors."""
    for row in range(0, len(y), VECTOR_WIDTH):
        shift = broadcast(0.0)
        if loss.kind == SOFTMAX:
            shift = compute_log_sum_exp(raw_predictions, row)
        for output_index in range(len(raw_predictions)):
            raw_prediction = load(raw_predictions, output_index, row) - shift
            gradient = compute_negative_gradient(loss, load(y, row), raw_prediction, output_index)
            store(gradient, gradients, output_index, row)


@kernel
def compute_newton_steps(
    moments: np.ndarray,
    row_counts: np.ndarray,
    partition: SampleIndexBuffer,
    gradients: np.ndarray,
    quadratic_term: float,
    steps: np.ndarray,
) -> None:
    """Write each leaf's sum of negative gradients over its sum of hessians to `steps`.

    A row's hessian is |g| − `quadratic_term`·g². They are quantized, so that their sum does not
    depend on the order of the rows.
    """
    has_weights = len(partition.weights) > 0
    stop = len(partition.indices)
    for leaf in range(len(row_counts)):
        start = stop - row_counts[leaf]
        rows = partition.indices[start:stop]
        weights = partition.weights[start:stop]
        weight, variance, mean = moments[leaf, 0], moments[leaf, 1], moments[leaf, 2]
        # The root mean square of the gradients bounds the mean hessian.
        max_sum = weight * np.sqrt(variance + mean * mean)
        quantization_step = find_power_of_two_above(maximum(max_sum, MIN_HESSIAN_SUM)) * EPSILON
        hessian_sum = 0.0
        for index in range(len(rows)):
            magnitude = abs(gradients[rows[index]])
            hessian = magnitude * (1.0 - quadratic_term * magnitude)
            if has_weights:
                hessian *= weights[index]
            hessian_sum += quantize_to_step(hessian, quantization_step)
        steps[leaf] = weight * mean / hessian_sum if hessian_sum > MIN_HESSIAN_SUM else 0.0
        stop = start


@kernel
def add_leaf_values(
    leaf_values: np.ndarray, row_counts: np.ndarray, indices: np.ndarray, predictions: np.ndarray
) -> None:
    """Add each leaf's value to the predictions of its rows in the partition `indices`."""
    stop = len(indices)
    for leaf in range(len(row_counts)):
        start = stop - row_counts[leaf]
        value = leaf_values[leaf]
        for row in indices[start:stop]:
            predictions[row] += value
        stop = start
