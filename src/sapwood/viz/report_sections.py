"""The template data for the sections of the report that apply to any model."""

from typing import NamedTuple

import numpy as np
from sklearn.base import is_classifier

from sapwood.base.estimator import Estimator
from sapwood.base.fitted import get_fitted_model
from sapwood.compare.criteria import compare_criteria
from sapwood.criteria.registry import get_criterion
from sapwood.data.keys import MISSING
from sapwood.data.schema import Kind
from sapwood.data.table import Table
from sapwood.evaluation.confusion import ConfusionMatrix
from sapwood.evaluation.predictions import Predictions
from sapwood.evaluation.scores import Scores
from sapwood.explain.result import TextTable
from sapwood.files import ColumnSummary
from sapwood.tree.base_tree import BaseTree
from sapwood.utils.formatting import escape_control_characters, format_count, format_percent
from sapwood.utils.threads import resolve_thread_count
from sapwood.utils.typing import TargetLike
from sapwood.viz.palette import BACKGROUND, BLUE, ORANGE, mix_colors
from sapwood.viz.primitives import Drawing
from sapwood.viz.report_charts import draw_pruning_curve, draw_residual_plot

MAX_IMPORTANCE_BARS = 15
MAX_MATRIX_CLASSES = 30
MAX_COMPARED_ROWS = 10_000  # a larger table is sampled, because the comparison fits many times


class Bar(NamedTuple):
    """One bar of a horizontal bar chart."""

    label: str
    length: float  # from 0 to 1
    value_text: str


class ConfusionRow(NamedTuple):
    """The row of one true class in a confusion matrix."""

    class_name: str
    cells: list[tuple[int, str]]  # the count and background color for each predicted class
    recall: float


class ErrorSection(NamedTuple):
    """The out-of-fold errors. At most one field is set."""

    confusion_matrix: list[ConfusionRow] | None = None
    top_confusions: TextTable | None = None
    residual_plot: Drawing | None = None


class ImportanceSection(NamedTuple):
    """The feature importances."""

    bars: list[Bar]
    n_unused_features: int


class CriteriaSection(NamedTuple):
    """The comparison of criteria. If it failed, `verdict` has the reason and `table` is None."""

    verdict: str
    table: TextTable | None = None
    method: str = ""


def build_verdict_bars(scores: Scores) -> list[Bar]:
    """Return the bars of the primary metric, for the model and for the baseline."""
    score = scores.primary
    axis_limit = 1.0 if score.greater_is_better else max(score.value, score.baseline) or 1.0
    return [
        Bar(label, value / axis_limit, score.format_value(value))
        for label, value in (("Model", score.value), ("Baseline", score.baseline))
    ]


def build_error_section(predictions: Predictions, class_names: list[str]) -> ErrorSection:
    """Build the residual plot, the confusion matrix or, for many classes, its largest errors."""
    if not class_names:
        return ErrorSection(
            residual_plot=draw_residual_plot(predictions.y_true, predictions.y_pred)
        )
    confusion = ConfusionMatrix.from_predictions(predictions, [*class_names])
    if len(class_names) > MAX_MATRIX_CLASSES:
        return ErrorSection(top_confusions=confusion.build_error_table())
    return ErrorSection(confusion_matrix=_build_confusion_rows(confusion))


def _build_confusion_rows(confusion: ConfusionMatrix) -> list[ConfusionRow]:
    counts = confusion.counts.toarray()
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    rows = []
    for true_class, name in enumerate(map(str, confusion.classes)):
        colors = [
            mix_colors(BACKGROUND, BLUE if predicted_class == true_class else ORANGE, fraction / 2)
            for predicted_class, fraction in enumerate(fractions[true_class])
        ]
        cells = list(zip(counts[true_class].tolist(), colors, strict=True))
        rows.append(ConfusionRow(name, cells, fractions[true_class, true_class]))
    return rows


def build_importance_section(estimator: Estimator) -> ImportanceSection:
    """Build a bar for each of the most important features, and one for the other used features."""
    importances = np.asarray(estimator.feature_importances_)
    names = get_fitted_model(estimator).schema.names
    ranked = np.argsort(-importances, kind="stable")
    used_features = ranked[importances[ranked] > 0]
    n_named = MAX_IMPORTANCE_BARS
    if len(used_features) == n_named + 1:  # a bar for "1 other column" would save nothing
        n_named += 1
    entries = [
        (escape_control_characters(names[feature]), importances[feature])
        for feature in used_features[:n_named]
    ]
    others = used_features[n_named:]
    if len(others):
        entries.append((format_count(len(others), "other column"), importances[others].sum()))
    axis_limit = max((importance for _, importance in entries), default=1.0)
    bars = [
        Bar(label, float(importance / axis_limit), format_percent(importance))
        for label, importance in entries
    ]
    return ImportanceSection(bars, len(names) - len(used_features))


def build_pruning_section(estimator: Estimator) -> Drawing | None:
    """Draw the pruning curve, or return None unless the tree was pruned by cross-validation."""
    table = getattr(estimator, "pruning_table_", None)
    if table is None:
        return None
    model = get_fitted_model(estimator)
    has_costs = model.decision.costs is not None
    if table.is_brier_score:
        error_label = "cost-weighted Brier score" if has_costs else "Brier score"
    elif not is_classifier(estimator):
        error_label = get_criterion(model.trees[0].task.criterion).error_label
    elif has_costs:
        error_label = "mean cost"
    else:
        return draw_pruning_curve(table, "errors", as_percent=True)
    return draw_pruning_curve(table, error_label, as_percent=False)


def build_criteria_section(
    estimator: Estimator, table: Table, y: TargetLike, seed: int
) -> CriteriaSection | None:
    """Compare the criteria, or return None if `estimator` has no choice of criterion."""
    if {"criterion", "estimator"}.isdisjoint(estimator.get_params()):
        return None
    repeats = 2 if isinstance(estimator, BaseTree) else 1
    try:
        comparison = compare_criteria(
            table,
            y,
            estimator,
            repeats=repeats,
            max_rows=MAX_COMPARED_ROWS,
            random_state=seed,
            n_jobs=resolve_thread_count(estimator.n_jobs),  # the report shows no fit time
        )
    except ValueError as error:  # such as too few rows; the other sections are still valid
        return CriteriaSection(f"The criteria could not be compared. {error}")
    metrics = [name for name in comparison.by_fold if name != "fit_seconds"]
    rows = format_count(comparison.n_rows, "row")
    if comparison.n_rows < table.n_rows:
        rows = f"a random sample of {rows}"
    method = f"Means over {comparison.repeats} × {comparison.folds} folds of {rows}."
    return CriteriaSection(comparison.verdict, comparison.build_means_table(metrics), method)


def summarize_columns(table: Table) -> list[ColumnSummary]:
    """Summarize each feature's type and missing values, for a table not read from a file."""
    missing_counts = np.zeros(len(table.schema), np.int64)
    for rows in table.iter_blocks():
        missing_counts += (table.read_keys(rows).as_matrix() == MISSING).sum(axis=0)
    return [
        ColumnSummary(
            name=column.name,
            kind="number" if column.kind is Kind.INTEGER else column.kind.value,
            n_missing=n_missing,
            n_categories=len(column.categories) if column.kind is Kind.CATEGORY else None,
            notes=[],
        )
        for column, n_missing in zip(table.schema.columns, missing_counts.tolist(), strict=True)
    ]
