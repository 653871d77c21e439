"""The histogram of a split's feature over the rows that reach the split."""

from dataclasses import replace

import numpy as np

from sapwood.data.keys import HIGHEST, MISSING, key_to_float
from sapwood.data.schema import Column, Kind
from sapwood.data.table import Table
from sapwood.data.targets import read_classes, read_values
from sapwood.export.leaves import Outcomes
from sapwood.model.conditions import format_value
from sapwood.predict.predictor import Predictor
from sapwood.utils.formatting import format_count
from sapwood.utils.typing import TargetLike
from sapwood.viz.color_scale import ClassScale, ColorScale, ValueScale
from sapwood.viz.fonts import measure_text, truncate_text
from sapwood.viz.palette import BORDER, FOREGROUND, GRAY, MUTED, get_value_color
from sapwood.viz.primitives import Group, Line, Rect, Shape, Text
from sapwood.viz.ticks import compute_ticks, format_tick

WIDTH = 140.0
HEIGHT = 36.0
FONT_SIZE = 9.5
CATEGORY_LINE_HEIGHT = 11
N_BINS = 24
MAX_CATEGORY_BARS = 5
TAIL_FRACTION = 0.01  # this fraction of the rows at either extreme joins the outermost bin

type StackedBar = dict[str, int]  # row counts by color


class SplitHistograms:
    """Draws the histograms of `table` at the splits of one tree, colored by `y`.

    Groups of fewer than `min_rows` rows are omitted, so that no individual row is disclosed.
    """

    def __init__(
        self,
        outcomes: Outcomes,
        scale: ColorScale,
        table: Table,
        y: TargetLike | None,
        min_rows: int = 1,
    ) -> None:
        self._outcomes = outcomes
        self._scale = scale
        self._table = table
        self._min_rows = min_rows
        predictor = Predictor(replace(outcomes.model, trees=(outcomes.tree,)))
        leaves = predictor.find_leaves(table)[:, 0]
        # Nodes are numbered in preorder, so sorting by leaf makes each subtree's rows contiguous.
        self._sorted_rows = np.argsort(leaves, kind="stable")
        self._sorted_leaves = leaves[self._sorted_rows]
        self._labels = np.zeros(table.n_rows, np.intp)
        self._label_colors = [GRAY]
        self._target_values = None
        if y is not None and isinstance(scale, ClassScale):
            self._labels = _encode_labels(y, table.n_rows, outcomes.model.classes[0])
            self._label_colors = scale.get_class_colors(outcomes)
        elif y is not None and outcomes.model.kind != "sum":  # boosted trees do not predict y
            self._target_values = read_values(y, table.n_rows).targets.values[0]

    def describe_rows(self) -> str:
        """Return a caption that distinguishes the plotted rows from the training rows."""
        plotted = format_count(self._table.n_rows, "row")
        training = format_count(round(self._outcomes.rows[0].item()), "training row")
        return (
            f"Histograms show the {plotted} of X. Counts and predictions come from the {training}."
        )

    def draw_histogram(self, node: int) -> Group | None:
        """Draw the histogram of a split, or return None if too few rows reach it."""
        tree = self._outcomes.tree
        start, stop = np.searchsorted(self._sorted_leaves, [node, tree.topology.end[node]])
        rows = self._sorted_rows[start:stop]
        if len(rows) < self._min_rows:
            return None
        feature = int(tree.nodes["feature"][node])
        keys = self._table.read_keys(rows, np.array([feature])).keys
        column = self._table.schema.columns[feature]
        if column.kind is Kind.CATEGORY:
            return self._draw_categorical(column, rows, keys)
        is_present = keys != MISSING
        threshold_key = tree.nodes["cut"][node]
        return self._draw_numerical(column, rows[is_present], keys[is_present], threshold_key)

    def _count_rows(self, rows: np.ndarray, bins: np.ndarray, n_bins: int) -> list[StackedBar]:
        """Count the rows of each bin by color: that of their class, or of the bin's mean target."""
        n_labels = len(self._label_colors)
        cells = bins * n_labels + self._labels[rows]
        counts = np.bincount(cells, minlength=n_bins * n_labels).reshape(n_bins, n_labels)
        counts[counts < self._min_rows] = 0
        target_sums = None
        if self._target_values is not None:
            target_sums = np.bincount(bins, self._target_values[rows], n_bins)
        bars: list[StackedBar] = [{} for _ in range(n_bins)]
        for bin_index, label in zip(*np.nonzero(counts), strict=True):
            count = int(counts[bin_index, label])
            color = self._label_colors[label]
            if target_sums is not None and isinstance(self._scale, ValueScale):
                color = get_value_color(self._scale.normalize_value(target_sums[bin_index] / count))
            bars[bin_index][color] = bars[bin_index].get(color, 0) + count
        return bars

    def _draw_numerical(
        self, column: Column, rows: np.ndarray, keys: np.ndarray, threshold_key: int
    ) -> Group | None:
        """Draw vertical bars, with a line at the threshold."""
        if len(rows) < 2 * self._min_rows - 1:
            return None
        values = _keys_to_floats(column, keys)
        tail_size = max(int(TAIL_FRACTION * len(rows)), self._min_rows - 1)
        low, high = np.sort(values)[[tail_size, -1 - tail_size]]
        threshold = None
        if threshold_key != HIGHEST:  # otherwise the split separates only the missing values
            threshold = float(_keys_to_floats(column, np.array([threshold_key]))[0])
            low = min(low, threshold)
            high = max(high, threshold)
        if not np.isfinite(float(high) - float(low)):
            return None
        is_integer = bool((values == np.rint(values)).all())
        edges, limits = _compute_bin_edges(low, high, is_integer)
        bars = self._count_rows(rows, np.searchsorted(edges[1:-1], values), len(edges) - 1)
        max_count = max(sum(bar.values()) for bar in bars)
        if not max_count:
            return None

        bar_width = WIDTH / len(bars)
        shapes: list[Shape] = [Rect(0, HEIGHT, WIDTH, 1, BORDER)]
        for index, bar in enumerate(bars):
            top = HEIGHT
            for color, count in bar.items():
                height = count / max_count * (HEIGHT - 3)
                top -= height
                shapes.append(Rect(index * bar_width + 0.4, top, bar_width - 0.8, height, color))
        if threshold is not None:
            x = (threshold - edges[0]) / (edges[-1] - edges[0]) * WIDTH
            shapes.append(Line([(x, -1), (x, HEIGHT + 3)], FOREGROUND, 1.5))
        axis_span = limits[1] - limits[0]
        min_label, max_label = (
            truncate_text(_format_axis_limit(column, limit, axis_span), WIDTH / 2 - 3, FONT_SIZE)
            for limit in limits
        )
        shapes.append(Text(0, HEIGHT + 12, min_label, FONT_SIZE, MUTED))
        shapes.append(Text(WIDTH, HEIGHT + 12, max_label, FONT_SIZE, MUTED, anchor="end"))
        return Group(WIDTH, HEIGHT + 13, shapes)

    def _draw_categorical(self, column: Column, rows: np.ndarray, keys: np.ndarray) -> Group | None:
        """Draw a horizontal bar for each of the most frequent categories, and one for the rest."""
        codes, category_indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
        n_named = len(codes) if len(codes) <= MAX_CATEGORY_BARS else MAX_CATEGORY_BARS - 1
        named = np.argsort(-counts, kind="stable")[:n_named]
        if column.is_ordered:
            named = np.sort(named)
        names = ["missing" if code < 0 else format_value(column, code) for code in codes[named]]
        if n_named < len(codes):
            names.append(format_count(len(codes) - n_named, "other"))
        bar_indices = np.full(len(codes), n_named)
        bar_indices[named] = np.arange(n_named)
        bars = self._count_rows(rows, bar_indices[category_indices], len(names))
        labeled_bars = [
            (truncate_text(name, 0.6 * WIDTH, FONT_SIZE), bar)
            for name, bar in zip(names, bars, strict=True)
            if bar
        ]
        if not labeled_bars:
            return None

        label_width = max(measure_text(label, FONT_SIZE) for label, _ in labeled_bars) + 5
        pixels_per_row = (WIDTH - label_width) / max(sum(bar.values()) for bar in bars)
        shapes: list[Shape] = []
        for index, (label, bar) in enumerate(labeled_bars):
            top = CATEGORY_LINE_HEIGHT * index
            shapes.append(Text(label_width - 5, top + 8, label, FONT_SIZE, MUTED, anchor="end"))
            left = label_width
            for color, count in bar.items():
                shapes.append(Rect(left, top + 1, count * pixels_per_row, 8, color))
                left += count * pixels_per_row
        return Group(WIDTH, CATEGORY_LINE_HEIGHT * len(labeled_bars), shapes)


def _encode_labels(y: TargetLike, n_rows: int, model_classes: np.ndarray) -> np.ndarray:
    """Return each row's index into `model_classes`."""
    target = read_classes(y, n_rows)
    index_by_class = {label: index for index, label in enumerate(model_classes.tolist())}
    classes = target.classes[0].tolist()
    if unseen := [label for label in classes if label not in index_by_class]:
        raise ValueError(f"y has a class that the model was not fitted on: {unseen[0]!r}.")
    return np.array([index_by_class[label] for label in classes])[target.targets.labels[0]]


def _keys_to_floats(column: Column, keys: np.ndarray) -> np.ndarray:
    return key_to_float(keys) if column.kind is Kind.NUMBER else keys.astype(np.float64)


def _compute_bin_edges(
    low: float, high: float, is_integer: bool
) -> tuple[np.ndarray, tuple[float, float]]:
    """Return bin edges that cover [`low`, `high`], and the round limits to label the axis with."""
    if not is_integer:
        edges = compute_ticks(low, high, N_BINS)
        return edges, (edges[0], edges[-1])
    high = np.ceil(high)
    edges = compute_ticks(np.floor(low), high, N_BINS, integer=True)
    bin_width = edges[1] - edges[0]
    if bin_width > 1 and high == edges[-1]:
        edges = np.append(edges, high + bin_width)
    limits = (edges[0], edges[-1])
    if bin_width == 1:
        edges = np.append(edges, edges[-1] + 1)
    return edges - 0.5, limits  # half-integer edges put equally many integers in every bin


def _format_axis_limit(column: Column, value: float, span: float) -> str:
    """Format a number, or a timestamp as a date or a time of day according to `span`."""
    if column.kind is not Kind.DATE:
        return format_tick(value, span)
    units_per_day = np.timedelta64(1, "D") / np.timedelta64(1, column.unit)  # type: ignore[call-overload]
    timestamp = format_value(column, int(min(max(value, -9e18), 9e18)))  # within int64
    if span > 2 * units_per_day:
        return timestamp[:10]
    return timestamp[11:19] or "00:00"
