"""Formulas with their numbers substituted, as text and as LaTeX."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sapwood.criteria.registry import (
    ENTROPY,
    GAIN_RATIO,
    GINI,
    CriterionInfo,
    get_criterion,
    list_impurities,
)
from sapwood.explain.result import Formula, Formulas
from sapwood.explain.splits.metrics import SPLIT_INFORMATION_KEY
from sapwood.explain.summary import GroupSummary, format_weight
from sapwood.utils.formatting import format_number

MAX_TERMS = 6
LATEX_SYMBOLS = str.maketrans({"−": "-", "·": r" \cdot ", "…": r"\dots", "²": "^2", "÷": r"\div"})
METRIC_HEADERS = {  # by key of a metric
    **{info.gain_key: info.gain_label for info in list_impurities()},
    **{info.child_impurity_key: info.child_impurity_label for info in list_impurities()},
    GAIN_RATIO.score_key: GAIN_RATIO.label,
    # Abbreviated, so that a table of candidates fits a terminal.
    ENTROPY.child_impurity_key: "cond. entropy",
    SPLIT_INFORMATION_KEY: "split info",
}


class SplitTerms(NamedTuple):
    """The numbers that the formulas of one split show."""

    node: GroupSummary
    branches: Sequence[GroupSummary]
    fractional_weight: float  # of the rows that C4.5 sends down every branch
    threshold_penalty: float
    shows_class_counts: bool  # only the counts of a single output fit in a formula


def describe_gain(criterion: CriterionInfo) -> str:
    """Return the name of the criterion's impurity decrease, such as "variance reduction"."""
    if criterion.task == "regression":
        return f"{criterion.label} {criterion.gain_label}"
    return criterion.gain_label


def _build_formula(label: str, expression: str, value: float) -> Formula:
    text = f"{expression} = {format_number(value)}"
    latex = re.sub(r"([\d.]+)/([\d.]+)", r"\\tfrac{\1}{\2}", text).replace("log₂", r"\log_2")
    latex = re.sub(r"(?<=\d)e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", latex)
    return Formula(label, text, latex.translate(LATEX_SYMBOLS))


def _join_terms(terms: Sequence[str], separator: str) -> str:
    if len(terms) > MAX_TERMS:
        terms = [*terms[: MAX_TERMS - 1], "…"]
    return separator.join(terms)


def _format_fractions(weights: Sequence[float]) -> list[str]:
    total = format_weight(sum(weights))
    return [f"{format_weight(weight)}/{total}" for weight in weights if weight]


def _format_impurity_call(criterion: CriterionInfo, counts: Sequence[float]) -> str:
    """Format H(4/5) for two classes, by the second's fraction, and H(1/6, 2/6, 3/6) for more."""
    if len(counts) == 2:
        arguments = f"{format_weight(counts[1])}/{format_weight(sum(counts))}"
    else:
        arguments = _join_terms(_format_fractions(counts), ", ")
    return f"{criterion.symbol or criterion.label}({arguments})"


def _expand_entropy(weights: Sequence[float]) -> str:
    terms = [f"{fraction}·log₂({fraction})" for fraction in _format_fractions(weights)]
    return f"−{_join_terms(terms, ' − ')}"


def _expand_gini(weights: Sequence[float]) -> str:
    terms = [f"({fraction})²" for fraction in _format_fractions(weights)]
    return f"1 − {_join_terms(terms, ' − ')}"


# An impurity without an entry is shown with its arguments and its value only.
_EXPANSIONS: dict[str, Callable[[Sequence[float]], str]] = {
    ENTROPY.name: _expand_entropy,
    GINI.name: _expand_gini,
}


def build_node_formulas(node: GroupSummary) -> Formulas:
    """Build the formula of each impurity of one output's class counts."""
    formulas = []
    for name, impurity in node.impurity.items():
        criterion = get_criterion(name)
        expression = _format_impurity_call(criterion, node.totals)
        if name in _EXPANSIONS:
            expression += f" = {_EXPANSIONS[name](node.totals)}"
        formulas.append(_build_formula(criterion.label, expression, impurity))
    return Formulas(formulas)


def _expand_gain(split: SplitTerms, criterion: CriterionInfo) -> str:
    branches = [branch for branch in split.branches if branch.weight]
    if split.shows_class_counts:
        counts_by_class = zip(*(branch.totals for branch in branches), strict=True)
        parent = _format_impurity_call(criterion, [sum(counts) for counts in counts_by_class])
        children = [_format_impurity_call(criterion, branch.totals) for branch in branches]
    else:
        parent = format_number(split.node.impurity[criterion.name])
        children = [format_number(branch.impurity[criterion.name]) for branch in branches]
    fractions = _format_fractions([branch.weight for branch in branches])
    terms = [f"{fraction}·{child}" for fraction, child in zip(fractions, children, strict=True)]
    expression = f"{parent} − ({_join_terms(terms, ' + ')})"

    node_weight = format_weight(split.node.weight)
    if split.fractional_weight:
        known_weight = format_weight(split.node.weight - split.fractional_weight)
        expression = f"{known_weight}/{node_weight}·({expression})"
    if split.threshold_penalty and criterion is ENTROPY:
        threshold_count = round(2 ** (split.threshold_penalty * split.node.weight))
        expression += f" − log₂({threshold_count}) ÷ {node_weight}"
    return expression


def _build_gain_ratio_formulas(split: SplitTerms, metrics: dict[str, float]) -> list[Formula]:
    weights = [*(branch.weight for branch in split.branches), split.fractional_weight]
    information = metrics[SPLIT_INFORMATION_KEY]
    quotient = f"{format_number(metrics[GAIN_RATIO.gain_key])} ÷ {format_number(information)}"
    return [
        _build_formula("split information", _expand_entropy(weights), information),
        _build_formula(GAIN_RATIO.label, quotient, metrics[GAIN_RATIO.score_key]),
    ]


def build_split_formulas(split: SplitTerms, metrics: dict[str, float]) -> Formulas:
    """Build the formula of each gain in `metrics`."""
    formulas = []
    for name in split.node.impurity:
        criterion = get_criterion(name)
        expression = _expand_gain(split, criterion)
        gain = metrics[criterion.gain_key]
        formulas.append(_build_formula(describe_gain(criterion), expression, gain))
        if name == GAIN_RATIO.impurity_name:
            formulas += _build_gain_ratio_formulas(split, metrics)
    return Formulas(formulas)
