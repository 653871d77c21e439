"""Plots of the result of `sapwood.study`."""

from collections.abc import Callable

from matplotlib.ticker import FuncFormatter

from sapwood.compare.study_result import SAPWOOD, Study
from sapwood.compare.synthetic import FAMILIES, STUDIED_CRITERIA
from sapwood.criteria.registry import ENTROPY
from sapwood.viz.chart import Chart, apply_axes_style
from sapwood.viz.palette import FOREGROUND, HUES
from sapwood.viz.picture import Picture
from sapwood.viz.tree import plot_trees

__all__ = ["plot_scores", "plot_small_trees", "plot_times"]

COLORS = dict(zip(STUDIED_CRITERIA, HUES, strict=False))
MARKERS = dict(zip(STUDIED_CRITERIA, ("o", "s"), strict=True))


def plot_times(study: Study) -> Chart:
    """Plot fit time against row count, with a panel for each family of datasets.

    Parameters
    ----------
    study : Study
        The result of `sapwood.study`.

    Returns
    -------
    Chart
        A Matplotlib figure.

    Examples
    --------
    >>> import sapwood
    >>> from sapwood.viz.study import plot_times
    >>> figure = plot_times(sapwood.study(sizes=[50, 100], n_tables=2))
    >>> figure.axes[0].get_title()
    'informative features'
    """
    chart = Chart((9, 6.5), layout="constrained")
    panels = chart.subplots(2, 2, sharex=True, sharey=True).ravel()
    for axes, family in zip(panels, FAMILIES, strict=True):
        for library in study.libraries:
            for criterion in STUDIED_CRITERIA:
                axes.loglog(
                    study.sizes,
                    study.get_fit_seconds(library, family, criterion),
                    marker=MARKERS[criterion],
                    linestyle="-" if library == SAPWOOD else "--",
                    color=COLORS[criterion],
                    markersize=4,
                    label=f"{library}, {criterion}",
                )
        axes.set_title(f"{family} features")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda n_rows, _: f"{n_rows:,.0f}"))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:g}"))
        axes.minorticks_off()
        apply_axes_style(axes)
    chart.supxlabel("rows", size="medium")
    chart.supylabel("seconds to fit a full-grown tree", size="medium")
    chart.legend(handles=panels[0].lines, loc="outside upper center", ncols=4, frameon=False)
    return chart


def plot_scores(study: Study) -> Chart:
    """Plot each criterion's F-score, and their difference with its confidence interval.

    Parameters
    ----------
    study : Study
        The result of `sapwood.study`.

    Returns
    -------
    Chart
        A Matplotlib figure.

    Examples
    --------
    >>> import sapwood
    >>> from sapwood.viz.study import plot_scores
    >>> figure = plot_scores(sapwood.study(sizes=[50], n_tables=2))
    >>> figure.axes[0].get_xlabel()
    'F-score'
    """
    chart = Chart((9, 1.4 + 0.4 * len(study.scores)), layout="constrained")
    score_axes, difference_axes = chart.subplots(1, 2, sharey=True)
    positions = range(len(study.scores))
    for index, criterion in enumerate(STUDIED_CRITERIA):
        score_axes.plot(
            [summary.f_scores[index] for summary in study.scores],
            positions,
            MARKERS[criterion],
            color=COLORS[criterion],
            markersize=9 - 4 * index,  # so that coincident markers are both visible
            label=criterion,
        )
    if len(study.libraries) > 1:
        labels = [f"{summary.library}: {summary.tables}" for summary in study.scores]
    else:
        labels = [summary.tables for summary in study.scores]
    score_axes.set_yticks(positions, labels)
    score_axes.set(xlabel="F-score", ylim=(len(labels) - 0.5, -0.5))

    means, lows, highs, _ = zip(*(summary.lead for summary in study.scores), strict=True)
    color = COLORS[ENTROPY.name]
    difference_axes.axvline(0, color=FOREGROUND, linewidth=0.8)
    difference_axes.hlines(positions, lows, highs, color=color, linewidth=2)
    difference_axes.plot(means, positions, MARKERS[ENTROPY.name], color=color, markersize=5)
    difference_axes.set_xlabel("entropy's lead over Gini, with its 95% interval")
    difference_axes.locator_params(axis="x", nbins=5)
    apply_axes_style(score_axes)
    apply_axes_style(difference_axes)
    chart.legend(loc="outside upper center", ncols=2, frameon=False)
    return chart


def plot_small_trees(study: Study) -> Picture:
    """Plot the Gini and entropy trees of a 400-row dataset side by side.

    Parameters
    ----------
    study : Study
        The result of `sapwood.study`.

    Returns
    -------
    Picture
        The trees of the first dataset on which they differ.

    Examples
    --------
    >>> import sapwood
    >>> from sapwood.viz.study import plot_small_trees
    >>> plot_small_trees(sapwood.study(sizes=[50], n_tables=2))
    <Picture: Two decision trees: gini and entropy>
    """
    return plot_trees(*study.example.models.values())


# By the stem of the file that `sapwood study -o` writes.
PLOTS: dict[str, Callable[[Study], Chart | Picture]] = {
    "times": plot_times,
    "scores": plot_scores,
    "trees": plot_small_trees,
}
