"""A forest's out-of-bag score and permutation importances."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from sapwood.base.outputs import squeeze_single_output
from sapwood.data.training import TrainingData
from sapwood.engines.exact.bootstrap import Bootstrap
from sapwood.ensemble.out_of_bag import compute_permutation_importances, predict_out_of_bag
from sapwood.model.model import Model

type OobScore = bool | Callable[..., float]


@dataclass(frozen=True)
class OutOfBagEvaluator:
    """Trees, and the training data that they were sampled from.

    Metrics use the sample weights only: class weights are not part of a score.
    """

    model: Model
    seeds: list[int]
    data: TrainingData
    bootstrap: Bootstrap

    @classmethod
    def from_forest(
        cls,
        model: Model,
        seeds: np.ndarray,
        is_foreign: np.ndarray,
        data: TrainingData,
        bootstrap: Bootstrap,
    ) -> Self:
        """Return an evaluator of the trees that were grown on `data`, warning of any others."""
        if is_foreign.all():
            raise ValueError(
                "No tree was grown on these rows, so none has out-of-bag rows among them."
            )
        if is_foreign.any():
            warnings.warn(
                f"Out-of-bag estimates leave out {is_foreign.sum():,} trees that were grown on "
                "other rows or with another max_samples.",
                stacklevel=3,
            )
        trees = tuple(compress(model.trees, ~is_foreign))
        return cls(replace(model, trees=trees), seeds[~is_foreign].tolist(), data, bootstrap)

    def compute_fitted_attributes(self, oob_score: OobScore, n_threads: int) -> dict[str, Any]:
        """Return `oob_score_`, and `oob_prediction_` or `oob_decision_function_`."""
        outputs = predict_out_of_bag(
            self.model, self.data.table, self.bootstrap, self.seeds, n_threads
        )
        score = self._compute_score(outputs, oob_score)
        if not self.model.classes:
            return {"oob_score_": score, "oob_prediction_": squeeze_single_output(outputs)}
        class_counts = np.diff(self.data.target.targets.class_starts)
        if len(class_counts) > 1:
            # scikit-learn's layout is [row, class, output], padded with zeros.
            padded = np.zeros((len(outputs), len(class_counts), class_counts.max()))
            padded[:, np.arange(class_counts.max()) < class_counts[:, None]] = outputs
            outputs = padded.swapaxes(1, 2)
        return {"oob_score_": score, "oob_decision_function_": outputs}

    def compute_importances(self, n_threads: int) -> np.ndarray:
        """Return the increase in error rate or mean squared error, as [feature, tree]."""
        y_true = self._get_true_targets()
        sample_weights = self.data.sample_weights

        def compute_loss(outputs: np.ndarray, rows: np.ndarray) -> float:
            differences = self._decode_outputs(outputs) - y_true[rows]
            errors = differences != 0 if self.model.classes else differences**2
            weights = np.ones(len(rows)) if sample_weights is None else sample_weights[rows]
            return float((errors.mean(axis=1) * weights / weights.sum()).sum())

        return compute_permutation_importances(
            self.model, self.data.table, self.bootstrap, self.seeds, compute_loss, n_threads
        )

    def _compute_score(self, outputs: np.ndarray, oob_score: OobScore) -> float:
        """Return the score over the rows of non-zero weight that some tree left out."""
        is_unscored = np.isnan(outputs[self.bootstrap.order, 0])
        if is_unscored.any():
            warnings.warn(
                f"Some inputs do not have OOB scores: {is_unscored.sum():,} rows were drawn for "
                "every tree and are left out. Increase n_estimators to cover them.",
                stacklevel=4,
            )
        rows = self.bootstrap.order[~is_unscored]
        if not len(rows):
            return np.nan
        y_true = squeeze_single_output(self._get_true_targets()[rows])
        y_pred = squeeze_single_output(self._decode_outputs(outputs[rows]))
        metric: Callable[..., float] = accuracy_score if self.model.classes else r2_score
        if callable(oob_score):
            metric = oob_score
        elif len(self.model.classes) > 1:  # subset accuracy: every output must be correct
            y_pred = (y_true == y_pred).all(axis=1)
            y_true = np.ones(len(rows), np.bool_)
        weights = self.data.sample_weights
        if weights is not None and "sample_weight" in inspect.signature(metric).parameters:
            return float(metric(y_true, y_pred, sample_weight=weights[rows]))
        return float(metric(y_true, y_pred))

    def _get_true_targets(self) -> np.ndarray:
        """Return the target values, or the indices in `classes_`, as [row, output]."""
        arrays = self.data.target.targets
        if self.model.classes:
            return arrays.labels.T - arrays.class_starts[:-1]
        return arrays.values.T

    def _decode_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """Return predictions in the encoding of `_get_true_targets`."""
        if not self.model.classes:
            return outputs
        class_starts = self.model.trees[0].task.class_starts
        return self.model.decision.choose_labels(outputs, class_starts) - class_starts[:-1]
