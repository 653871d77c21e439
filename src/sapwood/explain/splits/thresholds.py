"""Every threshold of one feature at one node."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood.criteria.registry import CriterionInfo
from sapwood.data.inputs import resolve_column_indices
from sapwood.data.keys import HIGHEST, MISSING, compute_midpoint_key
from sapwood.data.schema import Column, Kind
from sapwood.explain.result import Block, Heading, Paragraph, Result, TextTable
from sapwood.explain.splits.candidate import Candidate
from sapwood.explain.splits.formulas import METRIC_HEADERS, describe_gain
from sapwood.explain.splits.metrics import SplitEvaluator
from sapwood.explain.splits.reasons import TIE_TOLERANCE, format_names
from sapwood.explain.splits.replay import FitReplay
from sapwood.explain.summary import format_weight
from sapwood.jit.decorators import kernel
from sapwood.model.conditions import Condition, key_to_value
from sapwood.utils.formatting import format_number

# The limit on thresholds times statistics; for medians, on thresholds times rows.
MAX_LISTING_SIZE = 30_000_000

# The groups of each threshold, in the order of `branch_statistics`.
GROUP_COUNT = 3
FRACTIONAL_GROUP, LEFT_GROUP, RIGHT_GROUP = range(GROUP_COUNT)


@dataclass(frozen=True, repr=False)
class Thresholds(Result):
    """The metrics of each threshold of a feature, before branch limits and C4.5's penalty.

    Attributes
    ----------
    node : int
        The node's index in preorder.
    feature : int
        The feature's index.
    missing_left : ndarray of shape (n_thresholds,)
        Whether rows with a missing value take the left branch.
    weights : ndarray of shape (n_thresholds, 2)
        The weight of each branch.
    figures : dict of str to ndarray of shape (n_thresholds,)
        The metrics, with the keys of `Candidate.figures`.

    Examples
    --------
    >>> import sapwood
    >>> X, y = {"weight": [7, 8, 15, 20]}, ["cat", "cat", "dog", "dog"]
    >>> model = sapwood.DecisionTreeClassifier().fit(X, y)
    >>> frame = sapwood.explain_splits(model, X, y).thresholds("weight").to_frame()
    >>> frame.select("threshold", "best").rows()
    [(7.5, False), (11.5, True), (17.5, False)]
    """

    node: int
    feature: int
    column: Column
    criterion: CriterionInfo
    keys: np.ndarray  # of the thresholds
    missing_left: np.ndarray
    weights: np.ndarray
    figures: dict[str, np.ndarray]

    def format_labels(self, selection: np.ndarray | slice = slice(None)) -> list[str]:
        """Format the left branch's condition for the selected thresholds."""
        keys = self.keys[selection].tolist()
        missing_left = self.missing_left[selection].tolist()
        return [
            Condition(
                self.feature, self.column, up_to=key, missing_fraction=is_left, saw_missing=True
            ).to_text()
            for key, is_left in zip(keys, missing_left, strict=True)
        ]

    def _compute_best_mask(self) -> np.ndarray:
        # Even under gain ratio, the thresholds of one feature are compared by gain.
        gains = self.figures[self.criterion.gain_key]
        return gains >= gains.max() * (1 - TIE_TOLERANCE)

    def iter_blocks(self) -> Iterator[Block]:
        yield Heading(f"Thresholds of {self.column.name} at node {self.node}")
        labels = self.format_labels()
        best_mask = self._compute_best_mask()
        metrics = np.column_stack(list(self.figures.values())).tolist()
        header = ["", "split", "left", "right", *(METRIC_HEADERS[key] for key in self.figures)]
        rows = [
            [
                "*" if is_best else "",
                label,
                *map(format_weight, weights),
                *map(format_number, values),
            ]
            for is_best, label, weights, values in zip(
                best_mask, labels, self.weights.tolist(), metrics, strict=True
            )
        ]
        yield TextTable(header, rows, label_column_count=2)

        gain_name = describe_gain(self.criterion)
        note = f"* marks the highest {gain_name}, before any limits on branches."
        best_labels = [labels[index] for index in np.flatnonzero(best_mask)]
        if len(best_labels) > 1:
            note += f" Of those that tie ({format_names(best_labels)}), the lowest wins."
        yield Paragraph(note)

    def _to_threshold_value(self, key: int) -> object:
        if key == HIGHEST:  # separates the known values from the missing ones
            return None
        value = key_to_value(self.column, key)
        return str(value) if isinstance(value, np.datetime64) else value

    def to_records(self) -> list[dict[str, Any]]:
        columns = {
            "split": self.format_labels(),
            "threshold": [self._to_threshold_value(key) for key in self.keys],
            "best": self._compute_best_mask().tolist(),
            "left_weight": self.weights[:, 0].tolist(),
            "right_weight": self.weights[:, 1].tolist(),
            **{key: values.tolist() for key, values in self.figures.items()},
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_dict(self) -> dict[str, Any]:
        return {"node": self.node, "feature": self.column.name, "thresholds": self.to_records()}


@kernel
def _compute_midpoints(keys: np.ndarray, is_float: bool, midpoints: np.ndarray) -> None:
    for index in range(len(midpoints)):
        midpoints[index] = compute_midpoint_key(keys[index], keys[index + 1], is_float)


def _sum_threshold_groups(
    evaluator: SplitEvaluator, ranks: np.ndarray, threshold_count: int, missing_group: int
) -> np.ndarray:
    """Return the statistics of each threshold's groups. `ranks` start at 1, and 0 is missing."""
    if evaluator.criterion.uses_median:
        threshold_sums = []
        for last_left_rank in range(1, threshold_count + 1):
            row_groups = np.where(ranks > last_left_rank, RIGHT_GROUP, LEFT_GROUP)
            row_groups[ranks == 0] = missing_group
            threshold_sums.append(evaluator.sum_groups(row_groups, GROUP_COUNT))
        return np.concatenate(threshold_sums)
    rank_sums = evaluator.sum_groups(ranks, threshold_count + 2)
    sums = np.zeros((threshold_count, GROUP_COUNT, rank_sums.shape[1]))
    sums[:, LEFT_GROUP] = np.cumsum(rank_sums[1:-1], axis=0)  # prefix sums
    sums[:, RIGHT_GROUP] = np.cumsum(rank_sums[:1:-1], axis=0)[::-1]  # suffix sums
    sums[:, missing_group] += rank_sums[0]
    return sums.reshape(GROUP_COUNT * threshold_count, -1)


def _check_threshold_count(
    evaluator: SplitEvaluator, threshold_count: int, feature_name: str, node: int
) -> None:
    if threshold_count < 1:
        raise ValueError(f"{feature_name!r} has no threshold at node {node}: it is constant there.")
    size_per_threshold = evaluator.node_sums.size
    if evaluator.criterion.uses_median:
        size_per_threshold = len(evaluator.rows.indices)
    max_count = MAX_LISTING_SIZE // size_per_threshold
    if threshold_count > max_count:
        raise ValueError(
            f"{feature_name!r} has {threshold_count:,} thresholds at node {node}; with these rows "
            f"and this target, at most {max_count:,} can be listed. Choose a deeper node."
        )


def list_thresholds(
    replay: FitReplay, evaluator: SplitEvaluator, node: int, feature: str | int
) -> Thresholds:
    """Evaluate a threshold between each two adjacent values, with missing rows on the best side."""
    schema = replay.model.schema
    feature_index = resolve_column_indices([feature], schema.names, "thresholds").pop()
    column = schema.columns[feature_index]
    if column.is_nominal:
        raise ValueError(f"{column.name!r} is categorical, so it has no thresholds.")
    keys = replay.trainer.table.read_keys(evaluator.rows.indices, np.array([feature_index])).keys
    # MISSING is the lowest key. Prepending it reserves rank 0 even if no value is missing.
    distinct_keys, ranks = np.unique(np.append(MISSING, keys), return_inverse=True)
    distinct_keys = distinct_keys[1:]
    ranks = ranks[1:]
    if replay.is_c45:
        missing_groups = [FRACTIONAL_GROUP]
    elif ranks.all():
        missing_groups = [RIGHT_GROUP]
    else:
        missing_groups = [RIGHT_GROUP, LEFT_GROUP]
        distinct_keys = np.append(distinct_keys, HIGHEST)  # separates known from missing values
    threshold_count = len(distinct_keys) - 1
    _check_threshold_count(evaluator, threshold_count, column.name, node)

    midpoints = np.empty(threshold_count, np.int64)
    _compute_midpoints(distinct_keys, column.kind is Kind.NUMBER, midpoints)
    group_starts = GROUP_COUNT * np.arange(threshold_count)
    results = []
    for missing_group in missing_groups:
        sums = _sum_threshold_groups(evaluator, ranks, threshold_count, missing_group)
        results.append(evaluator.evaluate_sums(sums, group_starts))
    right = results[0]
    left = results[-1]
    gain_key = replay.criterion.gain_key
    missing_left = left.metrics[gain_key] > right.metrics[gain_key] * (1 + TIE_TOLERANCE)
    weights = np.where(missing_left.repeat(GROUP_COUNT), left.groups.weights, right.groups.weights)
    return Thresholds(
        node=node,
        feature=feature_index,
        column=column,
        criterion=replay.criterion,
        keys=np.asarray(replay.to_fitted_thresholds(feature_index, midpoints)),
        missing_left=missing_left,
        weights=weights.reshape(-1, GROUP_COUNT)[:, LEFT_GROUP:],
        figures={
            key: np.where(missing_left, left.metrics[key], right.metrics[key])
            for key in left.metrics
        },
    )


def describe_tied_thresholds(
    replay: FitReplay, evaluator: SplitEvaluator, node: int, winner: Candidate
) -> list[str]:
    """Return a sentence on the higher thresholds with the winner's gain, if there are any."""
    thresholds = list_thresholds(replay, evaluator, node, winner.feature)
    gain_key = replay.criterion.gain_key
    winner_gain = winner.figures[gain_key] + winner.threshold_penalty
    is_tied = np.isclose(thresholds.figures[gain_key], winner_gain, rtol=TIE_TOLERANCE, atol=0.0)
    labels = thresholds.format_labels(is_tied & (thresholds.keys > winner.split.cut))
    return [f"It ties with {format_names(labels)}; the lowest threshold wins."] if labels else []
