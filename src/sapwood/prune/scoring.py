"""How cross-validated pruning ranks the subtrees of a tree, and scores nodes on held-out rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sapwood.criteria.counts import normalize_counts
from sapwood.criteria.registry import get_criterion
from sapwood.engines.exact.trainer import TreeTrainer
from sapwood.model.model import DecisionRule
from sapwood.model.tree import Tree
from sapwood.prune.class_losses import BrierLoss, ClassLoss, DecisionLoss
from sapwood.prune.cost_complexity import (
    compute_decision_risk,
    compute_impurity_risk,
    compute_risk_decreases,
)
from sapwood.prune.node_losses import (
    ABSOLUTE,
    LOOKUP,
    POISSON,
    SQUARED,
    NodePredictions,
    route_rows,
    sum_losses,
)
from sapwood.prune.outliers import compute_outlier_discounts

PRIOR_ROW_COUNT = 2  # a held-out row is scored as if its node had this many rows of the parent


class TrainingRisk(NamedTuple):
    """The training loss by node, per unit of the total weight."""

    as_leaf: np.ndarray  # the training loss of the node as a leaf
    decreases: np.ndarray  # the credit for its split, by which subtrees are ranked


def _get_regression_loss(tree: Tree) -> int:
    """Return the kind of row loss whose mean is the impurity of the tree's criterion."""
    criterion = get_criterion(tree.task.criterion)
    if criterion.uses_median:
        return ABSOLUTE
    return POISSON if criterion.requires_nonnegative_targets else SQUARED


def _shrink_probabilities(tree: Tree, nodes: np.ndarray) -> np.ndarray:
    """Return the probabilities of `nodes`, shrunk to their parents' by PRIOR_ROW_COUNT rows."""
    parents = np.maximum(tree.topology.parent[nodes], 0)
    values = tree.get_values(nodes)
    parent_values = tree.get_values(parents)
    parent_fractions = PRIOR_ROW_COUNT / (tree.summary.n_rows[nodes] + PRIOR_ROW_COUNT)
    return np.asarray(values + parent_fractions[:, None] * (parent_values - values))


@dataclass(frozen=True)
class ClassificationScorer:
    """Scores nodes by the Brier loss, or by the loss of the predicted class."""

    loss: ClassLoss

    def compute_risk(
        self, tree: Tree, sample_indices: np.ndarray, weights: np.ndarray
    ) -> TrainingRisk:
        """Return the risk of `tree`. Its class weights suffice, so the rows are not used."""
        if not isinstance(self.loss, BrierLoss):
            risk = compute_decision_risk(tree, self.loss.costs)
            return TrainingRisk(risk, compute_risk_decreases(tree, risk))
        output_count = len(tree.task.class_starts) - 1

        def sum_node_losses(totals: np.ndarray) -> np.ndarray:
            losses = self.loss.compute_losses(normalize_counts(totals) * output_count)
            return np.asarray(np.einsum("ij,ij->i", totals, losses))

        sums = np.maximum(tree.summary.reduce_totals(sum_node_losses), 0.0)
        risk = sums / output_count / tree.summary.weight[0]
        return TrainingRisk(risk, compute_risk_decreases(tree, risk))

    def predict_nodes(self, tree: Tree, nodes: np.ndarray, loss_unit: float) -> NodePredictions:
        """Return the loss of each label at `nodes`, divided by `loss_unit`."""
        is_shrunk = isinstance(self.loss, BrierLoss)
        probabilities = _shrink_probabilities(tree, nodes) if is_shrunk else tree.get_values(nodes)
        output_count = len(tree.task.class_starts) - 1
        scales = np.full(output_count, 1 / output_count / loss_unit)
        return NodePredictions(nodes, self.loss.compute_losses(probabilities), LOOKUP, scales)


@dataclass(frozen=True)
class RegressionScorer:
    """Scores nodes by the tree's criterion."""

    trainer: TreeTrainer
    output_scales: np.ndarray
    discounts_outliers: bool = False

    def compute_risk(
        self, tree: Tree, sample_indices: np.ndarray, weights: np.ndarray
    ) -> TrainingRisk:
        """Return the risk of `tree`, which was grown on `sample_indices` with `weights`."""
        if len(self.output_scales) == 1 and not self.discounts_outliers:
            risk = compute_impurity_risk(tree)  # which needs no pass over the rows
            return TrainingRisk(risk, compute_risk_decreases(tree, risk))
        rows = route_rows(tree, self.trainer, sample_indices, weights / np.sum(weights))
        nodes = np.arange(len(tree.nodes))
        loss = _get_regression_loss(tree)
        values = tree.summary.get_totals(nodes)
        predictions = NodePredictions(nodes, values, loss, self.output_scales)
        risk = np.maximum(sum_losses(predictions, rows)[:, 0], 0.0)
        decreases = compute_risk_decreases(tree, risk)
        if self.discounts_outliers:
            decreases *= compute_outlier_discounts(tree, rows, self.output_scales)
        return TrainingRisk(risk, decreases)

    def predict_nodes(self, tree: Tree, nodes: np.ndarray, loss_unit: float) -> NodePredictions:
        """Return the values of `nodes`, whose losses are to be divided by `loss_unit`."""
        loss = _get_regression_loss(tree)
        return NodePredictions(nodes, tree.get_values(nodes), loss, self.output_scales / loss_unit)


type Scorer = ClassificationScorer | RegressionScorer


def build_classification_scorer(
    tree: Tree, decision: DecisionRule, scoring: str | None
) -> ClassificationScorer:
    """Build the scorer that `scoring`, a value of `prune_scoring`, names."""
    if scoring == "accuracy":
        return ClassificationScorer(DecisionLoss(tree.task.class_starts, decision))
    return ClassificationScorer(BrierLoss(tree.task.class_starts, decision.costs))


def build_regression_scorer(
    trainer: TreeTrainer, tree: Tree, sample_indices: np.ndarray, weights: np.ndarray
) -> RegressionScorer:
    """Build a scorer in which all outputs have the same loss at the root, whatever their scale."""
    root = np.zeros(1, np.intp)
    root_values = tree.summary.get_totals(root)
    output_count = root_values.shape[1]
    if output_count == 1:
        return RegressionScorer(trainer, np.ones(1))
    rows = route_rows(tree, trainer, sample_indices, weights / np.sum(weights))
    loss = _get_regression_loss(tree)
    by_output = [NodePredictions(root, root_values, loss, mask) for mask in np.eye(output_count)]
    root_losses = np.array([sum_losses(predictions, rows)[0, 0] for predictions in by_output])
    is_varying = np.ptp(rows.targets, axis=0) > 0
    equal_loss = root_losses.mean() / max(is_varying.sum(), 1)
    return RegressionScorer(trainer, equal_loss / np.where(is_varying, root_losses, np.inf))
