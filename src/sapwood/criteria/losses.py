"""The losses of gradient boosting, their gradients and hessians, and the second-order gain."""

from typing import NamedTuple

import numpy as np

from sapwood.jit.arithmetic import LN_2, exp, log2_ratio
from sapwood.jit.decorators import inline, kernel, method, routine
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    absolute,
    broadcast,
    load,
    maximum,
    minimum,
    prefetch,
    store,
    sum_lanes,
    where,
)

PREFETCH_DISTANCE = 32  # in rows; hardware prefetchers follow fewer streams than there are classes

# The values of `Loss.kind`.
SQUARED = 0
PINBALL = 1
POISSON = 2
GAMMA = 3
LOGISTIC = 4
SOFTMAX = 5
INDICATOR = 6  # not a loss: the negative gradients are class indicators, for a single tree
TWEEDIE = 7
HUBER = 8
CUSTOM = 9  # a Python function computes the gradient pairs before each tree
LOG_LINK_KINDS = (POISSON, GAMMA, TWEEDIE)


class Loss(NamedTuple):
    """A loss of raw predictions, scaled as in scikit-learn."""

    kind: int
    quantile: float = 0.5
    scale: float = 1.0  # absolute error is the pinball loss of the median, scaled by 2
    residual_smoothing: float = 0.0  # the absolute residual at which the gradient is halved
    power: float = 1.5  # of TWEEDIE, strictly between 1 and 2
    delta: float = 0.0  # of HUBER: the absolute residual where it turns linear; 0 is automatic


class SecondOrderGain(NamedTuple):
    """The loss reduction of a Newton step: totals are negative gradients, and weights hessians."""

    l2: float

    @method
    def compute_divergence(
        self, total: Vector, weight: Vector, node_total: Vector, node_weight: Vector
    ) -> Vector:
        """Return G² / (H + λ) of a child, minus half that of its parent."""
        return (
            total * total / (weight + self.l2)
            - node_total * node_total / (node_weight + self.l2) / 2
        )


@inline
def _compute_log(number: Vector) -> Vector:
    return log2_ratio(number, broadcast(1.0)) * LN_2


@routine
def compute_log_sum_exp(raw_predictions: np.ndarray, row: int) -> Vector:
    """Return the log of softmax's denominator, for the vector of rows that starts at `row`.

    `raw_predictions` has shape [output, row]. Subtracting the maximum prevents overflow.
    """
    max_prediction = load(raw_predictions, 0, row)
    for output_index in range(1, len(raw_predictions)):
        prefetch(raw_predictions, output_index, row + PREFETCH_DISTANCE)
        max_prediction = maximum(max_prediction, load(raw_predictions, output_index, row))
    exp_sum = broadcast(0.0)
    for output_index in range(len(raw_predictions)):
        exp_sum += exp(load(raw_predictions, output_index, row) - max_prediction)
    return max_prediction + _compute_log(exp_sum)


@inline
def _compute_pinball_coefficient(loss: Loss, y: Vector, raw_prediction: Vector) -> Vector:
    """Return the factor by which the pinball loss multiplies the residual."""
    return where(y > raw_prediction, loss.quantile, loss.quantile - 1) * loss.scale


@inline
def has_exponential(loss: Loss) -> bool:
    """Return whether the gradient pair of `loss` depends on `compute_exponential`."""
    has_log_link = loss.kind == POISSON or loss.kind == GAMMA or loss.kind == TWEEDIE
    return has_log_link or loss.kind == LOGISTIC or loss.kind == SOFTMAX


@inline
def compute_exponential(loss: Loss, raw_prediction: Vector) -> Vector:
    """Return `exp` of the raw prediction or of its negative, whichever `loss` needs."""
    is_negated = loss.kind == GAMMA or loss.kind == LOGISTIC
    return exp(raw_prediction * (-1.0 if is_negated else 1.0))


@inline
def compute_gradient_pair(
    loss: Loss, y: Vector, raw_prediction: Vector, exponential: Vector, output_index: int
) -> tuple[Vector, Vector]:
    """Return the negative gradient and the hessian. `exponential` is from `compute_exponential`.

    For SOFTMAX, `raw_prediction` is the log probability of the class `output_index`.
    """
    ones = broadcast(1.0)
    if loss.kind == SQUARED:
        return y - raw_prediction, ones
    if loss.kind == PINBALL:
        # The sign alone cannot separate tied targets that lie on one side of the prediction.
        abs_residual = absolute(y - raw_prediction)
        damping = abs_residual / (abs_residual + loss.residual_smoothing)
        return _compute_pinball_coefficient(loss, y, raw_prediction) * damping, ones
    if loss.kind == HUBER:
        # The hessian is 0 beyond delta. The weight of iteratively reweighted least squares gives
        # a quadratic upper bound instead, so a full step still lowers the loss.
        residual = y - raw_prediction
        weight = loss.delta / maximum(absolute(residual), loss.delta)
        return residual * weight, weight
    if loss.kind == INDICATOR:
        return where(y == output_index, 1.0, 0.0), ones
    if loss.kind == TWEEDIE:
        factor = exp(raw_prediction * (1.0 - loss.power))
        hessian = (y * (loss.power - 1.0) + exponential * (2.0 - loss.power)) * factor
        return (y - exponential) * factor, hessian
    if loss.kind == POISSON:
        return y - exponential, exponential
    if loss.kind == GAMMA:
        return y * exponential - 1.0, y * exponential
    if loss.kind == SOFTMAX:
        negative_gradient = where(y == output_index, 1.0, 0.0) - exponential
        return negative_gradient, exponential * maximum(1.0 - exponential, 0.0)
    probability = 1.0 / (1.0 + exponential)
    complement = exponential * probability  # 1 − probability, without cancellation
    return where(y == 1.0, complement, 0.0 - probability), complement * probability


@inline
def compute_negative_gradient(
    loss: Loss, y: Vector, raw_prediction: Vector, output_index: int
) -> Vector:
    """Return the first result of `compute_gradient_pair`."""
    exponential = raw_prediction
    if has_exponential(loss):
        exponential = compute_exponential(loss, raw_prediction)
    return compute_gradient_pair(loss, y, raw_prediction, exponential, output_index)[0]


@inline
def _compute_loss(loss: Loss, y: Vector, raw_predictions: np.ndarray, row: int) -> Vector:
    raw_prediction = load(raw_predictions, 0, row)
    if loss.kind == SQUARED:
        return (y - raw_prediction) * (y - raw_prediction) * 0.5
    if loss.kind == PINBALL:
        return _compute_pinball_coefficient(loss, y, raw_prediction) * (y - raw_prediction)
    if loss.kind == HUBER:
        abs_residual = absolute(y - raw_prediction)
        clipped_residual = minimum(abs_residual, loss.delta)
        return clipped_residual * (abs_residual - clipped_residual * 0.5)
    if loss.kind == SOFTMAX:
        for output_index in range(1, len(raw_predictions)):  # gather that of the true class
            class_prediction = load(raw_predictions, output_index, row)
            raw_prediction = where(y == output_index, class_prediction, raw_prediction)
        return compute_log_sum_exp(raw_predictions, row) - raw_prediction
    if loss.kind == LOGISTIC:
        abs_prediction = absolute(raw_prediction)
        softplus = maximum(raw_prediction, 0.0) + _compute_log(1.0 + exp(0.0 - abs_prediction))
        return softplus - y * raw_prediction
    exponential = exp(0.0 - raw_prediction if loss.kind == GAMMA else raw_prediction)
    if loss.kind == POISSON:
        return exponential - y * raw_prediction
    if loss.kind == TWEEDIE:
        factor = exp(raw_prediction * (1.0 - loss.power))
        return (exponential / (2.0 - loss.power) + y / (loss.power - 1.0)) * factor
    return raw_prediction + y * exponential


@kernel
def sum_negative_gradients(
    loss: Loss, y: np.ndarray, raw_predictions: np.ndarray, weights: np.ndarray, shift: float
) -> float:
    """Return the weighted sum of the negative gradients at `raw_predictions + shift`."""
    total = broadcast(0.0)
    for row in range(0, len(y), VECTOR_WIDTH):
        raw_prediction = load(raw_predictions, row) + shift
        negative_gradient = compute_negative_gradient(loss, load(y, row), raw_prediction, 0)
        total += negative_gradient * load(weights, row)
    return float(sum_lanes(total))


@kernel
def sum_losses(
    loss: Loss, y: np.ndarray, raw_predictions: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Write the sum of the losses, weighted by `weights[i]`, to `sums[i, 0]` for each i.

    `sums` must be zero on entry; each of its rows is a vector accumulator.
    """
    for row in range(0, len(y), VECTOR_WIDTH):
        losses = _compute_loss(loss, load(y, row), raw_predictions, row)
        for set_index in range(len(weights)):
            weighted_losses = losses * load(weights, set_index, row)
            store(load(sums, set_index, 0) + weighted_losses, sums, set_index, 0)
    for set_index in range(len(weights)):
        sums[set_index, 0] = sum_lanes(load(sums, set_index, 0))
