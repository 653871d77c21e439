"""One candidate split of a node, with its metrics and their formulas."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sapwood.criteria.registry import GAIN_RATIO, CriterionInfo, get_criterion
from sapwood.data.keys import HIGHEST
from sapwood.engines.exact.branch_statistics import Split
from sapwood.explain.result import Block, Formulas, Heading, Result, TextTable
from sapwood.explain.splits.formulas import SplitTerms, build_split_formulas
from sapwood.explain.splits.metrics import SPLIT_INFORMATION_KEY, BatchMetrics
from sapwood.explain.summary import GroupSummary, format_weight
from sapwood.model.conditions import Condition, build_branch_conditions, key_to_value
from sapwood.model.model import Model
from sapwood.model.nodes import LEAF, NODE
from sapwood.model.tree import NO_BOUNDS, Tree
from sapwood.utils.formatting import format_number

MAX_LABEL_CATEGORIES = 3
MAX_CONDITION_CATEGORIES = 6
MAX_PRINTED_BRANCHES = 12
MIN_THRESHOLD_PENALTY_BITS = 0.5  # the least real penalty is log₂(2); less is rounding error
LEAF_RECORD = (0, LEAF, 0, 0, False)


@dataclass(eq=False, repr=False)
class Candidate(Result):
    """A candidate split of one node.

    Attributes
    ----------
    feature : str
        The name of the split feature.
    label : str
        A short description, such as "weight <= 9".
    threshold : object
        The highest value that takes the first branch, or None if the split has no threshold.
    figures : dict of str to float
        The metrics by key, before `categorical_penalty`. Classification has
        "conditional_entropy", "information_gain", "split_information", "gain_ratio",
        "weighted_gini" and "gini_gain". Regression has "weighted_impurity" and "reduction".
    score : float
        The metric that the model's criterion maximizes, after any penalty.
    categorical_penalty : float
        The amount subtracted from that metric because the feature has many categories.
    threshold_penalty : float
        The amount that C4.5 subtracts from the information gain for the choice of a threshold.
    branches : list of GroupSummary
        The training rows of each branch.
    conditions : list of Condition
        The condition of each branch.

    Examples
    --------
    >>> import sapwood
    >>> X, y = {"weight": [7, 8, 15, 20]}, ["cat", "cat", "dog", "dog"]
    >>> model = sapwood.DecisionTreeClassifier().fit(X, y)
    >>> candidate = sapwood.explain_splits(model, X, y).node(0).chosen
    >>> candidate.label, candidate.figures["gini_gain"]
    ('weight <= 11.5', 0.5)
    """

    model: Model
    criterion: CriterionInfo
    split: Split
    node: GroupSummary
    batch: BatchMetrics  # a wide table has many candidates, so metrics stay in arrays until read
    batch_index: int
    score: float
    threshold_penalty: float = 0.0
    penalty_fraction: float = 0.0  # of the gain: what many categories could give by chance

    @cached_property
    def fractional_rows(self) -> GroupSummary:
        """The rows that C4.5 sends down every branch."""
        return self.batch.groups.get_group(self.batch.group_starts[self.batch_index])

    @cached_property
    def branches(self) -> list[GroupSummary]:
        """The training rows of each branch."""
        start = self.batch.group_starts[self.batch_index] + 1
        groups = range(start, start + self.split.n_children)
        return [self.batch.groups.get_group(group) for group in groups]

    @cached_property
    def figures(self) -> dict[str, float]:
        """The metrics by key, before `categorical_penalty`."""
        index = self.batch_index
        metrics = {key: float(values[index]) for key, values in self.batch.metrics.items()}
        if self.threshold_penalty:
            gain = metrics[GAIN_RATIO.gain_key] - self.threshold_penalty
            metrics[GAIN_RATIO.gain_key] = gain
            metrics[GAIN_RATIO.score_key] = gain / metrics[SPLIT_INFORMATION_KEY]
        return metrics

    @property
    def feature(self) -> str:
        """The name of the split feature."""
        return self.model.schema.names[self.split.feature]

    @property
    def threshold(self) -> Any:
        """The highest value that takes the first branch, or None if there is no threshold."""
        if len(self.split.routes) or self.split.cut == HIGHEST:
            return None
        return key_to_value(self.model.schema.columns[self.split.feature], self.split.cut)

    @cached_property
    def conditions(self) -> list[Condition]:
        """The condition of each branch, as in a stump that makes this split."""
        weights = [branch.weight for branch in self.branches]
        nodes = np.array([self.split[:-1], *(LEAF_RECORD for _ in weights)], NODE)
        # Conditions read only the weights, which a regression stump holds most simply.
        task = self.model.trees[0].task._replace(class_starts=(0,))
        moments = np.zeros((len(nodes), 3))
        moments[:, 0] = [sum(weights), *weights]
        unused = np.empty(0)
        stump = Tree(task, nodes, self.split.routes, unused, unused, unused, moments, NO_BOUNDS)
        return build_branch_conditions(stump, self.model.schema, 0)

    @cached_property
    def label(self) -> str:
        """A short description of the split."""
        if self.split.n_children > 2:
            return f"{self.feature} ({self.split.n_children:,} branches)"
        return self.conditions[0].to_text(MAX_LABEL_CATEGORIES)

    @property
    def categorical_penalty(self) -> float:
        """The amount subtracted from the criterion's metric, for many categories."""
        return self.figures[self.criterion.score_key] * self.penalty_fraction

    def apply_threshold_penalty(self, penalized_gain: float) -> Candidate:
        """Return the candidate with the gain that C4.5 found, which includes the MDL penalty."""
        penalty = self.figures[GAIN_RATIO.gain_key] - penalized_gain
        if len(self.split.routes) or penalty * self.node.weight < MIN_THRESHOLD_PENALTY_BITS:
            return self
        candidate = replace(self, threshold_penalty=penalty)
        candidate.score = candidate.figures[self.criterion.score_key]
        return candidate

    def apply_categorical_penalty(self, fraction: float) -> Candidate:
        """Return the candidate with `fraction` of its score subtracted."""
        if not fraction:
            return self
        return replace(self, penalty_fraction=fraction, score=self.score * (1 - fraction))

    def working(self) -> Formulas:
        """Build the formula of each gain, with this split's numbers substituted.

        Returns
        -------
        Formulas
            Its `text()` method returns the formulas as plain text.
        """
        terms = SplitTerms(
            node=self.node,
            branches=self.branches,
            fractional_weight=self.fractional_rows.weight,
            threshold_penalty=self.threshold_penalty,
            shows_class_counts=len(self.model.classes) == 1,
        )
        return build_split_formulas(terms, self.figures)

    def _format_group_row(self, name: str, group: GroupSummary) -> list[str]:
        impurities = map(format_number, group.impurity.values())
        return [name, group.format_totals(self.model), format_weight(group.weight), *impurities]

    def build_branch_table(self) -> TextTable:
        """Build the table of the branches, with their weights and impurities."""
        totals_header = "classes" if self.model.classes else self.criterion.center_label
        impurity_headers = [get_criterion(name).label for name in self.node.impurity]
        header = ["branch", totals_header, "weight", *impurity_headers]
        conditions = self.conditions[:MAX_PRINTED_BRANCHES]
        rows = [
            self._format_group_row(condition.to_text(MAX_CONDITION_CATEGORIES), branch)
            for condition, branch in zip(conditions, self.branches, strict=False)
        ]
        if self.fractional_rows.weight:
            name = "missing: shared among the branches"
            rows.append(self._format_group_row(name, self.fractional_rows))
        if omitted_count := len(self.branches) - len(conditions):
            rows.append([f"… {omitted_count:,} more", *("" for _ in header[1:])])
        return TextTable(header, rows, label_column_count=2)

    def iter_blocks(self) -> Iterator[Block]:
        yield Heading(self.label)
        yield self.build_branch_table()
        yield self.working()

    def to_record(self) -> dict[str, Any]:
        """Return the candidate's row in a data frame."""
        return {
            "feature": self.feature,
            "split": self.label,
            **self.figures,
            "categorical_penalty": self.categorical_penalty,
        }

    def to_records(self) -> list[dict[str, Any]]:
        return [self.to_record()]

    def to_dict(self) -> dict[str, Any]:
        threshold = self.threshold
        return {
            **self.to_record(),
            "threshold": str(threshold) if isinstance(threshold, np.datetime64) else threshold,
            "threshold_penalty": self.threshold_penalty,
            "shared_weight": self.fractional_rows.weight,
            "branches": [
                {"condition": condition.to_text(), **branch.to_dict(self.model)}
                for condition, branch in zip(self.conditions, self.branches, strict=True)
            ],
        }
