"""The result of `compare_criteria`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from sapwood.compare.diff import TreeDiff, diff_trees
from sapwood.compare.trials import METRICS
from sapwood.evaluation.intervals import Interval, format_difference
from sapwood.explain.result import Block, Heading, Paragraph, Result, TextTable, to_json_types
from sapwood.tree.base_tree import BaseTree
from sapwood.utils.formatting import format_number, join_words


class PairedComparison(NamedTuple):
    """Two criteria evaluated on the same folds.

    Attributes
    ----------
    first, second : str
        The criteria.
    differences : dict of str to Interval
        For each metric, its value under `first` minus its value under `second`.
    agreement : float
        The fraction of held-out rows with the same prediction under both.
    """

    first: str
    second: str
    differences: dict[str, Interval]
    agreement: float

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as a dict, with each interval as a dict."""
        differences = {name: interval._asdict() for name, interval in self.differences.items()}
        return self._asdict() | {"differences": differences}


class Win(NamedTuple):
    """A significant difference between two criteria."""

    better: str
    worse: str
    difference: Interval  # the metric under `better` minus that under `worse`


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Split criteria cross-validated on the same folds.

    Attributes
    ----------
    criteria : tuple of str
        The criteria that were compared.
    metric : str
        The metric that decides `verdict` and `winner`.
    confidence : float
        The confidence level of the intervals.
    n_rows : int
        The number of rows used.
    folds, repeats : int
        The number of folds in each repeat, and the number of repeats.
    by_fold : dict of str to ndarray of shape (n_criteria, folds * repeats)
        The values of each metric.
    pairs : list of PairedComparison
        The differences between each pair of criteria.
    models : dict of str to estimator
        For each criterion, the estimator fitted on all rows.
    """

    criteria: tuple[str, ...]
    metric: str
    confidence: float
    n_rows: int
    folds: int
    repeats: int
    by_fold: dict[str, np.ndarray]
    pairs: list[PairedComparison]
    models: dict[str, BaseEstimator]

    @property
    def means(self) -> dict[str, dict[str, float]]:
        """The mean over the folds, by criterion and then by metric."""
        return {
            criterion: {name: float(values[index].mean()) for name, values in self.by_fold.items()}
            for index, criterion in enumerate(self.criteria)
        }

    @property
    def wins(self) -> list[Win]:
        """The significant differences in `metric`."""
        wins = []
        for pair in self.pairs:
            difference = pair.differences[self.metric]
            if not difference.excludes_zero:
                continue
            if difference.mean * METRICS[self.metric].sign > 0:
                wins.append(Win(pair.first, pair.second, difference))
            else:
                wins.append(Win(pair.second, pair.first, -difference))
        return wins

    @property
    def winner(self) -> str | None:
        """The criterion that is significantly better than every other, or None."""
        for criterion, win_count in Counter(win.better for win in self.wins).items():
            if win_count == len(self.criteria) - 1:
                return criterion
        return None

    @property
    def verdict(self) -> str:
        """The conclusion, in one sentence."""
        label = METRICS[self.metric].label
        confidence = f"{self.confidence * 100:g}% confidence"
        wins = self.wins
        if not wins:
            differences = [pair.differences[self.metric] for pair in self.pairs]
            bound = max(max(-difference.low, difference.high) for difference in differences)
            return (
                f"No detectable difference in {label} between {join_words(self.criteria, 'and')}: "
                f"with {confidence}, any gap is at most {format_number(bound)}."
            )
        margins_by_criterion = defaultdict(list)
        for better, worse, difference in wins:
            margins_by_criterion[better].append(f"{worse} by {format_number(abs(difference.mean))}")
        conclusion = ", and ".join(
            f"{criterion} beats {join_words(margins, 'and')}"
            for criterion, margins in margins_by_criterion.items()
        )
        if len(wins) < len(self.pairs):
            conclusion += "; no other difference is detectable"
        return f"On {label}, with {confidence}, {conclusion}."

    @cached_property
    def diffs(self) -> list[TreeDiff]:
        """The first criterion's tree compared with each other tree; empty for ensembles."""
        first, *others = self.criteria
        if not isinstance(self.models[first], BaseTree):
            return []
        return [
            diff_trees(self.models[first], self.models[other], names=(first, other))
            for other in others
        ]

    def build_means_table(self, metrics: list[str]) -> TextTable:
        """Build the table of each criterion's mean `metrics`."""
        rows = [
            [criterion, *(format_number(means[name], METRICS[name].digits) for name in metrics)]
            for criterion, means in self.means.items()
        ]
        return TextTable(["criterion", *(METRICS[name].label for name in metrics)], rows)

    def _build_differences_table(self) -> TextTable:
        # Two trailing spaces align a cell with those that end in a significance mark.
        def format_cell(difference: Interval, digits: int) -> str:
            mark = " *" if difference.excludes_zero else "  "
            return format_difference(difference, digits) + mark

        rows = []
        for name in self.by_fold:
            info = METRICS[name]
            cells = [format_cell(pair.differences[name], info.digits) for pair in self.pairs]
            rows.append([info.label, *cells])
        is_classification = "accuracy" in self.by_fold
        if is_classification:
            rows.append(["same prediction", *(f"{pair.agreement:.1%}  " for pair in self.pairs)])
        header = ["difference", *(f"{pair.first} − {pair.second}  " for pair in self.pairs)]
        return TextTable(header, rows)

    def iter_blocks(self) -> Iterator[Block]:
        """Yield the verdict, the tables and the summary of each tree diff."""
        yield Heading(f"Criteria for {type(self.models[self.criteria[0]]).__name__}")
        yield Paragraph(self.verdict)
        yield self.build_means_table(list(self.by_fold))
        yield self._build_differences_table()
        corrections = "overlapping folds"
        if len(self.pairs) > 1:
            corrections += f" and for {len(self.pairs)} comparisons"
        yield Paragraph(
            f"Means of {self.repeats} × {self.folds} folds of {self.n_rows:,} rows. Intervals are "
            f"corrected for {corrections}; * marks those without zero. The verdict "
            f"rests on {METRICS[self.metric].label} alone."
        )
        for diff in self.diffs:
            yield Heading(f"The {diff.names[0]} and {diff.names[1]} trees, fitted on all rows")
            yield Paragraph(diff.summary)

    def to_records(self) -> list[dict[str, Any]]:
        """Return the mean metrics, with one record for each criterion."""
        return [{"criterion": criterion, **means} for criterion, means in self.means.items()]

    def to_dict(self) -> dict[str, Any]:
        """Return the verdict, the settings and all measurements as JSON types."""
        return to_json_types(
            {
                "verdict": self.verdict,
                "winner": self.winner,
                "criteria": self.criteria,
                "metric": self.metric,
                "confidence": self.confidence,
                "n_rows": self.n_rows,
                "folds": self.folds,
                "repeats": self.repeats,
                "means": self.means,
                "pairs": [pair.to_dict() for pair in self.pairs],
                "by_fold": self.by_fold,
                "diffs": [diff.to_dict() for diff in self.diffs],
            }
        )
