"""The losses by which cross-validation scores a node of a classification tree."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sapwood.criteria.counts import normalize_counts
from sapwood.model.model import DecisionRule


@dataclass(frozen=True)
class DecisionLoss:
    """The zero-one loss of the predicted class, or its cost."""

    class_starts: tuple[int, ...]
    decision: DecisionRule

    @property
    def costs(self) -> np.ndarray | None:
        """The cost matrix [true class, predicted class], as in `BrierLoss`."""
        return self.decision.costs

    def compute_losses(self, probabilities: np.ndarray) -> np.ndarray:
        """Return, for each [node, label], the loss of a row with that label."""
        predicted = self.decision.choose_labels(probabilities, self.class_starts)
        if self.decision.costs is not None:
            return np.asarray(self.decision.costs.T[predicted[:, 0]])
        losses = np.ones_like(probabilities)
        np.put_along_axis(losses, predicted, 0.0, axis=1)
        return losses


@dataclass(frozen=True)
class BrierLoss:
    """Half the squared distance between the probabilities and the indicator of the true class.

    With `costs`, the probabilities are reweighted by the mean cost of missing each class, as in
    growth, and the squared probability of each wrong class is multiplied by that error's cost.
    """

    class_starts: tuple[int, ...]
    costs: np.ndarray | None

    def compute_losses(self, probabilities: np.ndarray) -> np.ndarray:
        """Return, for each [node, label], the loss of a row with that label."""
        if self.costs is not None:
            miss_costs = self.costs.sum(axis=1) / max(len(self.costs) - 1, 1)
            reweighted = normalize_counts(probabilities * miss_costs)
            return np.asarray(miss_costs * (1 - reweighted) ** 2 + reweighted**2 @ self.costs.T) / 2
        losses = np.empty_like(probabilities)
        for start, stop in pairwise(self.class_starts):
            output_probabilities = probabilities[:, start:stop]
            squared_norms = np.einsum("ij,ij->i", output_probabilities, output_probabilities)
            offsets = (1 + squared_norms[:, None]) / 2
            np.subtract(offsets, output_probabilities, out=losses[:, start:stop])
        return losses


type ClassLoss = DecisionLoss | BrierLoss
