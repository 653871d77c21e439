"""Parsing and evaluating a split that the user writes as text."""

import csv
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.data.encode import encode_series
from sapwood.data.keys import MISSING, floats_to_keys
from sapwood.data.schema import Column, Kind, Schema
from sapwood.data.series import read_series
from sapwood.engines.exact.branch_statistics import Split
from sapwood.explain.splits.candidate import Candidate
from sapwood.explain.splits.reasons import format_names
from sapwood.explain.splits.replay import FitReplay
from sapwood.model.nodes import ALL_BRANCHES, ROUTE
from sapwood.utils.formatting import format_suggestion

OPERATOR_PATTERN = re.compile(r"<=|>=|==|!=|[<>=≤≥]|(?<=\s)in\b")
CATEGORY_OPERATORS = ("=", "==", "!=", "in")
INCLUSIVE_OPERATORS = ("<=", "≤", ">")  # the value itself takes the left branch
EXCLUSIVE_OPERATORS = ("<", ">=", "≥")


class SplitExpression(NamedTuple):
    """A parsed split. `operator` and `operand` are empty for one branch per category."""

    feature: int
    operator: str = ""
    operand: str = ""


def parse_expression(text: str, schema: Schema) -> SplitExpression:
    """Split `text` into a feature of `schema`, an operator and an operand."""
    text = text.strip()
    if text in schema.names:
        return SplitExpression(schema.names.index(text))
    # A feature's name may contain an operator, so try the longest prefix first.
    matches = list(OPERATOR_PATTERN.finditer(text))
    for match in reversed(matches):
        name = text[: match.start()].strip()
        if name in schema.names:
            return SplitExpression(schema.names.index(name), match[0], text[match.end() :].strip())
    name = text[: matches[0].start()].strip() if matches else text
    raise ValueError(
        f"The model has no column {name!r}{format_suggestion(name, schema.names)}. Write split as "
        "'weight <= 10', 'colour = red' or 'colour in {red, blue}'."
    )


def parse_category(column: Column, category_names: list[str], text: str) -> int:
    """Return the code of the category that `text` names, with or without quotes."""
    name = text if text in category_names else text.strip(" '\"")
    if name not in category_names:
        suggestion = format_suggestion(name, category_names)
        raise ValueError(
            f"{column.name!r} has no category {name!r}{suggestion}: {format_names(category_names)}."
        )
    return category_names.index(name)


def parse_threshold_key(column: Column, text: str) -> int:
    """Return the key of the number, date or ordered category that `text` spells."""
    if column.is_ordered:
        return parse_category(column, list(map(str, column.categories)), text)
    column = replace(column, has_time_zone=None)  # a threshold is in UTC, as it is printed
    try:
        values = encode_series(column, read_series(np.array([text], object)))
    except ValueError:
        values = np.array([np.nan])
    if not np.isfinite(values[0]) or values[0] == MISSING:
        expected = "a date" if column.kind is Kind.DATE else f"a value of its kind ({column.kind})"
        raise ValueError(f"Compare {column.name!r} with {expected}, not with {text!r}.")
    if column.kind is Kind.NUMBER:
        values, _ = floats_to_keys(values)
    return int(values[0])


def list_operand_items(operator: str, operand: str) -> list[str]:
    """Return the category names that follow one of CATEGORY_OPERATORS."""
    if operator != "in":
        return [operand]
    return next(csv.reader([operand.strip("{}[]()")], skipinitialspace=True)) or [""]


def _parse_category_branches(column: Column, operator: str, operand: str) -> np.ndarray:
    """Return the branch of each category. Those that `operand` names take branch 0."""
    if not operator:
        return np.arange(len(column.categories))
    if operator not in CATEGORY_OPERATORS:
        raise ValueError(f"{column.name!r} holds categories; use =, != or in, not {operator}.")
    category_names = list(map(str, column.categories))
    branches = np.ones(len(category_names), np.int32)
    for item in list_operand_items(operator, operand):
        branches[parse_category(column, category_names, item)] = 0
    return branches


def _build_split(expression: SplitExpression, column: Column) -> Split:
    feature, operator, operand = expression
    if column.is_nominal:
        branches = _parse_category_branches(column, operator, operand)
        routes = np.array(list(enumerate(branches.tolist())), ROUTE)
        branch_count = max(2, int(branches.max()) + 1)
        return Split(len(routes), feature, branch_count, missing_branch=0, routes=routes)
    if operator not in (*INCLUSIVE_OPERATORS, *EXCLUSIVE_OPERATORS):
        raise ValueError(f"{column.name!r} is ordered; write '{column.name} <= VALUE'.")
    key = parse_threshold_key(column, operand)
    if operator in EXCLUSIVE_OPERATORS:
        key -= 1
    return Split(key, feature, n_children=2, missing_branch=0)


def evaluate_custom_split(replay: FitReplay, node: int, text: str) -> Candidate:
    """Evaluate the split written as `text`. Missing values are treated as in the fit."""
    expression = parse_expression(text, replay.model.schema)
    evaluator = replay.create_node_evaluator(node)
    indices = evaluator.rows.indices
    if not len(indices):
        raise ValueError(f"No training row reaches node {node}, so there is nothing to split.")
    split = _build_split(expression, replay.model.schema.columns[expression.feature])

    variants = [split._replace(missing_branch=1), split._replace(missing_branch=0)]
    if replay.is_c45:
        variants = [split._replace(missing_branch=ALL_BRANCHES)]
    elif not expression.operator:
        keys = replay.trainer.table.read_column_keys(expression.feature)[indices]
        if (keys == MISSING).any():  # in a multiway split, missing values get their own branch
            category_count = len(split.routes)
            variants = [
                split._replace(n_children=category_count + 1, missing_branch=category_count)
            ]

    # The key just below a value prints badly, so an exclusive threshold moves to a midpoint.
    fixed_threshold_count = 0 if expression.operator in EXCLUSIVE_OPERATORS else len(variants)
    candidates = replay.build_candidates(evaluator, variants, fixed_threshold_count)
    return max(candidates, key=lambda candidate: candidate.score)
