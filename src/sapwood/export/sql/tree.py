"""One tree as an SQL expression."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.schema import Kind
from sapwood.export.sql.conditions import ConditionCompiler
from sapwood.export.structure import Split, build_splits, has_fractional_instances
from sapwood.model.conditions import Condition
from sapwood.model.model import Model
from sapwood.model.topology import counts_to_offsets

MAX_OPERANDS = 50  # databases limit both expression depth and the arguments of a function


def reduce_in_groups(operands: list[str], combine: Callable[[Sequence[str]], str]) -> str:
    """Combine `operands` in a tree of groups of MAX_OPERANDS, so the expression stays shallow."""
    while len(operands) > 1:
        groups = batched(operands, MAX_OPERANDS, strict=False)
        operands = [combine(group) if len(group) > 1 else group[0] for group in groups]
    return operands[0]


def build_sum(terms: list[str]) -> str:
    """Return the sum of the expressions `terms`."""
    return reduce_in_groups(terms, lambda group: f"({' + '.join(group)})")


class WhenClause(NamedTuple):
    """A branch that leaves the path of the current CASE expression."""

    predicate: str
    child: int | None  # None if C4.5 divides the row among the branches


class PathFactor(NamedTuple):
    """The merged conditions on one feature, and the fraction of a row that satisfies them."""

    condition: Condition
    expression: str


class TreeCompiler:
    """Builds expressions that evaluate to a value of the leaf that a row reaches.

    As in heavy path decomposition, one CASE follows the branch with the highest Strahler number
    down to a leaf, and only the other branches open a nested CASE. So nesting is logarithmic in
    the number of leaves, and a chain of any depth is one flat CASE.
    """

    def __init__(self, model: Model, tree_index: int, conditions: ConditionCompiler) -> None:
        self._tree = model.trees[tree_index]
        self._conditions = conditions
        self._dialect = conditions.dialect
        self._splits = build_splits(model, self._tree)
        self._leaf_offsets = counts_to_offsets(self._tree.is_leaf)
        self._case_depths = [0] * len(self._tree.nodes)
        self._when_clauses: dict[int, list[WhenClause]] = {}
        self._heavy_children: dict[int, int] = {}
        for node, split in reversed(self._splits.items()):
            self._plan_split(node, split)
        is_fractional = has_fractional_instances(self._tree)
        self._leaf_weights = list(self._iter_leaf_weights()) if is_fractional else []

    def _plan_split(self, node: int, split: Split) -> None:
        """Choose the heavy child of `node`. Its children must be planned already."""
        depths = [self._case_depths[child] for child in split.children]
        # On a tie, the branch of missing values falls through, which saves a NULL test.
        heavy_branch = max(
            range(len(depths)),
            key=lambda branch: (depths[branch], branch == split.missing_branch, branch),
        )
        self._heavy_children[node] = split.children[heavy_branch]
        self._case_depths[node] = depths[heavy_branch]
        clauses = []
        if split.missing_branch is None:
            clauses.append(WhenClause(self._conditions.test_fractional_instance(split), None))
        for branch, condition in enumerate(split.conditions):
            if branch == heavy_branch:
                continue
            self._case_depths[node] = max(self._case_depths[node], depths[branch] + 1)
            if split.missing_branch is None:
                predicate = self._conditions.test_present_value(condition)
            else:
                predicate = self._conditions.test_branch(condition)
            clauses.append(WhenClause(predicate, split.children[branch]))
        self._when_clauses[node] = clauses

    def compile_lookup(self, leaf_values: np.ndarray, format_value: Callable[[Any], str]) -> str:
        """Return the reached leaf's entry of `leaf_values`; NULL for a fractional instance."""
        # A subtree's leaves are contiguous, so a prefix sum of changes finds constant subtrees.
        change_counts = counts_to_offsets(leaf_values[1:] != leaf_values[:-1])
        first_leaves = self._leaf_offsets[:-1]
        last_leaves = self._leaf_offsets[self._tree.topology.end] - 1
        is_constant = (change_counts[first_leaves] == change_counts[last_leaves]).tolist()
        constants = leaf_values[first_leaves].tolist()

        def compile_subtree(node: int | None, depth: int) -> str:
            if node is None:
                return "NULL"
            if is_constant[node]:
                return format_value(constants[node])
            indent = "\n" + "  " * (depth + 2)
            return f"CASE{indent}{indent.join(iter_clauses(node, depth, []))} END"

        def iter_clauses(node: int, depth: int, guards: list[str]) -> Iterator[str]:
            while not is_constant[node]:
                for predicate, child in self._when_clauses[node]:
                    predicates = [*guards, predicate]
                    if child is not None and self._is_too_deep(child):
                        yield from iter_clauses(child, depth, predicates)
                    else:
                        result = compile_subtree(child, depth + 1)
                        yield f"WHEN {' AND '.join(predicates)} THEN {result}"
                node = self._heavy_children[node]
            default = f"WHEN {' AND '.join(guards)} THEN" if guards else "ELSE"
            yield f"{default} {format_value(constants[node])}"

        return compile_subtree(0, 0)

    def _is_too_deep(self, node: int) -> bool:
        """Return whether the clauses of `node` must be flattened into the enclosing CASE."""
        return self._case_depths[node] >= self._dialect.max_case_depth

    def compile_value(self, leaf_values: np.ndarray) -> str:
        """Return the reached leaf's value, or the weighted sum for a fractional instance."""
        format_literal = self._dialect.format_literal
        lookup = self.compile_lookup(leaf_values, format_literal)
        if not self._leaf_weights or (leaf_values == leaf_values[0]).all():
            return lookup
        terms = [
            f"\n    {format_literal(leaf_values[leaf].item())} * {self._leaf_weights[leaf]}"
            for leaf in np.flatnonzero(leaf_values).tolist()
        ]
        return f"COALESCE({lookup}, {build_sum(terms)})"

    def _iter_leaf_weights(self) -> Iterator[str]:
        """Yield the fraction of a row that reaches each leaf: a product over the path."""
        stack: list[tuple[int, dict[tuple[int, int | None], PathFactor]]] = [(0, {})]
        while stack:
            node, factors = stack.pop()
            if node not in self._splits:
                expressions = [factor.expression for factor in factors.values()]
                yield reduce_in_groups(expressions, lambda group: f"({' * '.join(group)})")
                continue
            split = self._splits[node]
            is_fractional = self._conditions.test_fractional_instance(split)
            # Numerical conditions on one feature merge into one factor. Categorical ones cannot,
            # because the categories without a branch differ between splits.
            left = split.conditions[0]
            key = (left.feature, node if left.column.kind is Kind.CATEGORY else None)
            for child, condition in zip(split.children[::-1], split.conditions[::-1], strict=True):
                merged = factors[key].condition & condition if key in factors else condition
                fraction = self._dialect.format_literal(merged.missing_fraction)
                expression = (
                    f"CASE WHEN {self._conditions.test_present_value(merged)} THEN 1 "
                    f"WHEN {is_fractional} THEN {fraction} ELSE 0 END"
                )
                stack.append((child, factors | {key: PathFactor(merged, expression)}))
