"""Converting a model's outputs (values, or class probabilities) to what `predict` returns.

These are functions of the model, not methods, so that they apply unchanged to blocks of rows,
to boosting stages and to Dask partitions.
"""

import numpy as np

from sapwood.model.model import Model


def squeeze_single_output(values: np.ndarray) -> np.ndarray:
    """Drop the second axis of [row, output] if there is only one output."""
    return values[:, 0] if values.shape[1] == 1 else values


def split_by_output(model: Model, probabilities: np.ndarray) -> list[np.ndarray]:
    """Split [row, class of any output] into one array for each output."""
    return np.split(probabilities, model.trees[0].task.class_starts[1:-1], axis=1)


def decode_predictions(model: Model, outputs: np.ndarray) -> np.ndarray:
    """Return the predicted classes or values, with a column for each of several outputs."""
    if not model.classes:
        return squeeze_single_output(outputs)
    if len(model.classes) == 1:
        return model.classes[0].take(model.decision.choose_classes(outputs))
    columns = [
        classes.take(model.decision.choose_classes(probabilities))
        for classes, probabilities in zip(
            model.classes, split_by_output(model, outputs), strict=True
        )
    ]
    has_mixed_types = len({column.dtype.kind for column in columns}) > 1
    return np.stack(columns, axis=1, dtype=object if has_mixed_types else None)


def compute_log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Return the natural logarithms, with -inf and no warning for a probability of 0."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
