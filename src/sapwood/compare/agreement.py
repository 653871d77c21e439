"""The agreement between the predictions of two trees."""

from typing import NamedTuple

import numpy as np

from sapwood.data.inputs import convert_to_schema
from sapwood.data.targets import read_classes, read_values
from sapwood.model.model import Model
from sapwood.predict.predictor import Predictor
from sapwood.utils.typing import MatrixLike, TargetLike


class Agreement(NamedTuple):
    """The agreement of two trees on a set of rows.

    Attributes
    ----------
    n_rows : int
        The number of rows. If it is 0, the other attributes are None.
    share : float or None
        The fraction of rows with equal predictions.
    mean_gap : float or None
        For regression, the mean absolute difference between the predictions.
    scores : (float, float) or None
        If `y` was passed, each tree's accuracy or mean absolute error.
    """

    n_rows: int
    share: float | None
    mean_gap: float | None
    scores: tuple[float, float] | None


def compute_agreements(
    model_a: Model, model_b: Model, X: MatrixLike, y: TargetLike | None, nodes: list[int]
) -> list[Agreement]:
    """Compute the agreement on the rows of `X` that reach each of the `nodes` of `model_a`."""
    tree = model_a.trees[0]
    leaves, y_pred_a = _predict_rows(model_a, X)
    _, y_pred_b = _predict_rows(model_b, X)
    differences = None
    if tree.is_classifier:
        is_equal = (y_pred_a == y_pred_b).all(axis=1)
    else:
        is_equal = np.isclose(y_pred_a, y_pred_b, rtol=1e-12, atol=0).all(axis=1)
        differences = np.abs(y_pred_a - y_pred_b).mean(axis=1)
    row_scores = []
    if y is not None:
        y_true = _read_targets(y, y_pred_a.shape, tree.is_classifier)
        for y_pred in (y_pred_a, y_pred_b):
            output_scores = y_pred == y_true if tree.is_classifier else np.abs(y_pred - y_true)
            row_scores.append(output_scores.mean(axis=1))

    def summarize_rows(rows: np.ndarray) -> Agreement:
        if not len(rows):
            return Agreement(0, None, None, None)
        mean_difference = None if differences is None else float(differences[rows].mean())
        scores = None
        if row_scores:
            scores = float(row_scores[0][rows].mean()), float(row_scores[1][rows].mean())
        return Agreement(len(rows), float(is_equal[rows].mean()), mean_difference, scores)

    # Nodes are numbered in preorder, so sorting by leaf makes each subtree's rows contiguous.
    order = np.argsort(leaves, kind="stable")
    starts, stops = np.searchsorted(leaves[order], np.array([nodes, tree.topology.end[nodes]]))
    return [summarize_rows(order[start:stop]) for start, stop in zip(starts, stops, strict=True)]


def _predict_rows(model: Model, X: MatrixLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the leaf of each row, and the predictions as [row, output]."""
    predictor = Predictor(model)
    table = convert_to_schema(X, model.schema, "the tree")
    y_pred = predictor.predict(table)
    if model.classes:
        labels = model.decision.choose_labels(y_pred, model.trees[0].task.class_starts)
        y_pred = _decode_labels(model.classes, labels)
    return predictor.find_leaves(table)[:, 0], y_pred


def _read_targets(
    y: TargetLike, expected_shape: tuple[int, ...], is_classifier: bool
) -> np.ndarray:
    """Return `y` as [row, output]."""
    n_rows, n_outputs = expected_shape
    if is_classifier:
        target = read_classes(y, n_rows)
        y_true = _decode_labels(target.classes, target.targets.labels.T)
    else:
        y_true = read_values(y, n_rows).targets.values.T
    if y_true.shape != expected_shape:
        raise ValueError(f"y has {y_true.shape[1]} columns, but the trees predict {n_outputs}.")
    return y_true


def _decode_labels(classes: tuple[np.ndarray, ...], labels: np.ndarray) -> np.ndarray:
    """Convert indices into the concatenated `classes` of all outputs to class values."""
    return np.concatenate([output_classes.astype(object) for output_classes in classes])[labels]
