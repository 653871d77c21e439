"""The decision path of one row through one tree."""

from typing import NamedTuple

import numpy as np

from sapwood.data.keys import MISSING
from sapwood.data.schema import Column, Kind
from sapwood.model.conditions import Condition, build_branch_conditions, format_value
from sapwood.model.model import Model
from sapwood.model.nodes import ALL_BRANCHES
from sapwood.predict.route import find_branch

MAX_LISTED_CATEGORIES = 6


class Step(NamedTuple):
    """A branch that the row takes."""

    node: int  # the child that it leads to
    condition: Condition
    key: int  # the row's key in the tested feature
    fraction: float  # of the row; below 1 after C4.5 has split it among branches
    is_fallback: bool  # the value is missing, or is a category that the split does not list

    def to_text(self) -> str:
        """Describe the step in a sentence."""
        condition = self.condition
        column = condition.column
        observation = f"{column.name} is {format_row_value(column, self.key)}"
        condition_text = condition.to_text(MAX_LISTED_CATEGORIES)
        if not self.is_fallback:
            is_redundant = condition.format_test() == f"= {format_value(column, self.key)}"
            return f"{observation}." if is_redundant else f"{observation}, so {condition_text}."
        if self.key != MISSING:
            observation += ", which no training row here had"
        subject = "it"
        if condition.missing_fraction < 1:
            subject = f"{condition.missing_fraction:.1%} of what came here"
        return f"{observation}, so {subject} takes the branch {condition_text}."


def format_row_value(column: Column, key: int) -> str:
    """Format a row's value. The model cannot distinguish a new category from a missing one."""
    if key != MISSING:
        return format_value(column, key)
    return "missing or new" if column.kind is Kind.CATEGORY else "missing"


def trace_path(model: Model, keys: np.ndarray) -> list[Step]:
    """Return every branch that a row takes in the first tree of `model`, in preorder."""
    tree = model.trees[0]
    nodes = tree.nodes.view(np.recarray)
    routes = tree.routes.view(np.recarray)

    def list_child_steps(node: int, row_fraction: float) -> list[Step]:
        if not nodes[node].n_children:
            return []
        key = int(keys[nodes[node].feature])
        start, stop = tree.route_starts[node : node + 2]
        row_branch = find_branch(nodes[node], routes, start, stop, key)
        is_unlisted = bool(start < stop) and key not in routes["code"][start:stop]
        is_fallback = key == MISSING or is_unlisted
        conditions = build_branch_conditions(tree, model.schema, node)
        child_steps = []
        for branch, child in enumerate(tree.get_children(node)):
            condition = conditions[branch]
            if row_branch == ALL_BRANCHES:
                fraction = condition.missing_fraction
            else:
                fraction = 1.0 if branch == row_branch else 0.0
            if fraction > 0:
                step = Step(child, condition, key, row_fraction * fraction, is_fallback)
                child_steps.append(step)
        return child_steps

    steps = []
    stack = list_child_steps(0, 1.0)[::-1]
    while stack:
        step = stack.pop()
        steps.append(step)
        stack.extend(reversed(list_child_steps(step.node, step.fraction)))
    return steps
