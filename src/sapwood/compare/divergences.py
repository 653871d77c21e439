"""A joint traversal of two trees that finds their shared nodes and their divergences."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from sapwood import impurity
from sapwood.base.fitted import get_fitted_model
from sapwood.criteria.counts import compute_split_gain
from sapwood.criteria.registry import GAIN_RATIO, CriterionInfo, get_criterion
from sapwood.data.keys import HIGHEST, MISSING
from sapwood.model.conditions import Condition, build_branch_conditions, format_value, key_to_value
from sapwood.model.model import Model
from sapwood.model.tree import Tree
from sapwood.tree.base_tree import BaseTree
from sapwood.tree.quinlan import C45Classifier
from sapwood.utils.formatting import escape_control_characters

type Cause = Literal["tie", "disagreement", "stopped", "different rows", "undetermined"]
RELATIVE_TOLERANCE = 1e-9  # a smaller relative difference is rounding error
MAX_LISTED_CATEGORIES = 4


@dataclass(frozen=True)
class Divergence:
    """A pair of nodes that the same conditions lead to, but at which the trees differ.

    Attributes
    ----------
    node_a, node_b : int
        The node in each tree.
    depth : int
        The depth of the nodes.
    n_rows : int
        The number of training rows at `node_a`.
    cause : {"tie", "disagreement", "stopped", "different rows", "undetermined"}
        - "tie": one of the criteria scores both splits equally, so tie-breaking decided.
        - "disagreement": each criterion scores the two splits differently.
        - "stopped": one of the nodes is a leaf.
        - "different rows": the nodes have different training rows or weights.
        - "undetermined": one tree stores medians and the other means.
    path : tuple of str
        The conditions that lead to the nodes, merged into one for each feature.
    split_a, split_b : str
        A description of each node's split.
    scores : dict of str to (float, float)
        For each criterion, its scores of the two splits.
    moved : tuple of str
        If both are binary splits of one categorical feature, the categories that change branch.
    """

    node_a: int
    node_b: int
    depth: int
    n_rows: int
    cause: Cause
    path: tuple[str, ...]
    split_a: str
    split_b: str
    scores: dict[str, tuple[float, float]]
    moved: tuple[str, ...]


class ComparedTree(NamedTuple):
    """A single-tree model, and the criterion that grew it."""

    model: Model
    criterion: CriterionInfo

    @classmethod
    def from_estimator(cls, estimator: BaseTree | Model) -> Self:
        """Wrap a fitted single tree, or its `Model`."""
        model = get_fitted_model(estimator) if isinstance(estimator, BaseTree) else estimator
        if not isinstance(model, Model) or len(model.trees) != 1:
            message = f"Only single Sapwood trees can be compared, not {type(estimator).__name__}."
            if hasattr(estimator, "estimators_"):
                message += " Pass a member, such as estimators_[0]."
            raise ValueError(message)
        if isinstance(estimator, C45Classifier):
            return cls(model, GAIN_RATIO)
        # A model stores only the impurity, which several criteria can share.
        stored = get_criterion(model.trees[0].task.criterion)
        requested = get_criterion(getattr(estimator, "criterion", stored.name))
        return cls(model, requested if requested.impurity_name == stored.name else stored)

    @property
    def tree(self) -> Tree:
        """The only tree of the model."""
        return self.model.trees[0]

    def is_leaf(self, node: int) -> bool:
        """Return whether `node` has no children."""
        return not self.tree.nodes["n_children"][node]

    def build_conditions(self, node: int) -> list[Condition]:
        """Build the condition of each branch of `node`. A leaf has none."""
        if self.is_leaf(node):
            return []
        return build_branch_conditions(self.tree, self.model.schema, node)

    def score_split(self, node: int, criterion: CriterionInfo) -> float | None:
        """Score the split of `node` by `criterion`; None if the stored statistics cannot."""
        summary = self.tree.summary
        children = self.tree.get_children(node)
        child_totals = summary.get_totals(np.array(children))
        if self.tree.is_classifier:
            # Growth weights each class by the cost of misclassifying it.
            costs = self.model.decision.costs
            if costs is not None:
                child_totals = child_totals * np.maximum(costs.sum(axis=1), RELATIVE_TOLERANCE)
            outputs = np.split(child_totals, self.tree.task.class_starts[1:-1], axis=1)
            return float(np.mean([_score_class_counts(counts, criterion) for counts in outputs]))
        if criterion.uses_median != self.criterion.uses_median:
            return None
        fractions = summary.weight[children] / summary.weight[node]
        if criterion.uses_median:
            return float(summary.impurity[node] - fractions @ summary.impurity[children])
        distances = criterion.kernel.compute_divergence(
            child_totals, 1.0, summary.totals[node], 1.0
        )
        return float(fractions @ distances.mean(axis=1)) * criterion.divergence_scale


def _score_class_counts(counts: np.ndarray, criterion: CriterionInfo) -> float:
    """Score a split from its class counts, indexed by [branch, class]."""
    if criterion.uses_gain_ratio:
        return float(impurity.gain_ratio(counts))
    return float(compute_split_gain(criterion.kernel, counts))


def find_divergences(
    a: ComparedTree, b: ComparedTree
) -> tuple[list[tuple[int, int]], list[Divergence]]:
    """Return the matching pairs of nodes, and the divergences by depth and then by size."""
    shared_nodes = []
    divergences = []
    # An entry holds a node of each tree, and the merged condition on each feature above them.
    stack: list[tuple[int, int, dict[int, Condition]]] = [(0, 0, {})]
    while stack:
        node_a, node_b, path = stack.pop()
        conditions_a = a.build_conditions(node_a)
        conditions_b = b.build_conditions(node_b)
        branches_b = _match_branches(conditions_a, conditions_b)
        if branches_b is None:
            cause, scores = _find_cause(a, b, node_a, node_b)
            divergence = Divergence(
                node_a=node_a,
                node_b=node_b,
                depth=int(a.tree.topology.depth[node_a]),
                n_rows=int(a.tree.summary.n_rows[node_a]),
                cause=cause,
                path=tuple(condition.to_text(MAX_LISTED_CATEGORIES) for condition in path.values()),
                split_a=_describe_split(conditions_a),
                split_b=_describe_split(conditions_b),
                scores=scores,
                moved=_find_moved_categories(conditions_a, conditions_b),
            )
            divergences.append(divergence)
            continue
        shared_nodes.append((node_a, node_b))
        children_a = a.tree.get_children(node_a)
        children_b = b.tree.get_children(node_b)
        for child_a, branch_b, condition in zip(children_a, branches_b, conditions_a, strict=True):
            previous = path.get(condition.feature)
            merged = condition if previous is None else previous & condition
            stack.append((child_a, children_b[branch_b], path | {condition.feature: merged}))
    divergences.sort(key=lambda item: (item.depth, -item.n_rows, item.node_a))
    return sorted(shared_nodes), divergences


def _build_condition_key(condition: Condition) -> Hashable:
    """Identify the non-missing values that satisfy `condition`, independently of the schema."""
    column = condition.column
    bounds = tuple(
        str(key) if key in (MISSING, HIGHEST) else key_to_value(column, key)
        for key in (condition.above, condition.up_to)
    )
    return column.name, bounds, frozenset(column.categories[code] for code in condition.codes)


def _match_branches(split_a: list[Condition], split_b: list[Condition]) -> list[int] | None:
    """Return the branch of `split_b` for each of `split_a`, or None if the splits differ."""
    branch_by_key = {
        _build_condition_key(condition): branch for branch, condition in enumerate(split_b)
    }
    branches = [branch_by_key.get(_build_condition_key(condition), -1) for condition in split_a]
    if len(split_a) != len(split_b) or -1 in branches:
        return None
    for condition_a, branch in zip(split_a, branches, strict=True):
        condition_b = split_b[branch]
        missing_differs = (condition_a.missing_fraction == 1) != (condition_b.missing_fraction == 1)
        if missing_differs and (condition_a.saw_missing or condition_b.saw_missing):
            return None
    return branches


def _describe_split(conditions: list[Condition]) -> str:
    if not conditions:
        return "a leaf"
    if len(conditions) > 2:
        feature_name = escape_control_characters(conditions[0].column.name)
        return f"{feature_name} ({len(conditions):,} branches)"
    return conditions[0].to_text(MAX_LISTED_CATEGORIES)


def _find_moved_categories(split_a: list[Condition], split_b: list[Condition]) -> tuple[str, ...]:
    """Return the fewest categories whose change of branch turns one binary split into the other."""
    if not len(split_a) == len(split_b) == 2 or split_a[0].column.name != split_b[0].column.name:
        return ()
    left_a, right_a = map(_get_category_names, split_a)
    left_b, right_b = map(_get_category_names, split_b)
    same_branch = (left_a & left_b) | (right_a & right_b)
    opposite_branch = (left_a & right_b) | (right_a & left_b)
    moved = min(same_branch, opposite_branch, key=len)
    return tuple(sorted(moved))


def _get_category_names(condition: Condition) -> set[str]:
    return {format_value(condition.column, code) for code in condition.codes}


def _has_same_rows(a: ComparedTree, b: ComparedTree, node_a: int, node_b: int) -> bool:
    """Return whether the nodes have equal weights and, where comparable, equal target totals."""
    summary_a = a.tree.summary
    summary_b = b.tree.summary
    weights = summary_a.weight[node_a], summary_b.weight[node_b]
    if not math.isclose(*weights, rel_tol=RELATIVE_TOLERANCE):
        return False
    if a.criterion.uses_median != b.criterion.uses_median:
        return True
    totals_a = summary_a.get_totals(np.array([node_a]))
    totals_b = summary_b.get_totals(np.array([node_b]))
    if totals_a.shape != totals_b.shape:
        return False
    child_totals = summary_a.get_totals(np.array(a.tree.get_children(node_a)))
    tolerance = RELATIVE_TOLERANCE * np.abs(child_totals).max()
    return bool(np.allclose(totals_a, totals_b, rtol=RELATIVE_TOLERANCE, atol=tolerance))


def _find_cause(
    a: ComparedTree, b: ComparedTree, node_a: int, node_b: int
) -> tuple[Cause, dict[str, tuple[float, float]]]:
    """Return the cause of a divergence, and each criterion's scores of the two splits."""
    if a.is_leaf(node_a) or b.is_leaf(node_b):
        return "stopped", {}
    if not _has_same_rows(a, b, node_a, node_b):
        return "different rows", {}
    scores = {}
    for criterion in (a.criterion, b.criterion):
        if criterion.name in scores:
            continue
        score_a = a.score_split(node_a, criterion)
        score_b = b.score_split(node_b, criterion)
        if score_a is None or score_b is None:
            return "undetermined", {}
        scores[criterion.name] = (score_a, score_b)
    is_tie = any(math.isclose(*pair, rel_tol=RELATIVE_TOLERANCE) for pair in scores.values())
    return "tie" if is_tie else "disagreement", scores
