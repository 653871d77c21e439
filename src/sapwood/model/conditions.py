"""The one representation of a rule. Text, plots and exported programs render these conditions."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sapwood.data.keys import HIGHEST, MISSING
from sapwood.data.schema import Column, Kind, Schema
from sapwood.model.nodes import ALL_BRANCHES
from sapwood.model.tree import Tree
from sapwood.utils.formatting import escape_control_characters


def key_to_value(column: Column, key: int) -> Any:
    """Return the float, int, datetime64 or category that `key` encodes."""
    if column.kind is Kind.NUMBER:
        # The conversion in `data.keys` is for arrays, and several times slower on one key.
        bits = key if key >= 0 else key ^ HIGHEST
        return struct.unpack("d", struct.pack("q", bits))[0]
    if column.kind is Kind.DATE:
        return np.datetime64(int(key), column.unit)  # type: ignore[call-overload]
    return column.categories[key] if column.kind is Kind.CATEGORY else int(key)


def format_value(column: Column, key: int) -> str:
    """Return the shortest text that parses to exactly the value of `key`."""
    value = key_to_value(column, key)
    if column.kind is Kind.DATE:
        return str(np.datetime_as_string(value, "auto")).replace("T", " ")
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return escape_control_characters(str(value)) or '""'


@dataclass(frozen=True)
class Condition:
    """The values of one feature that take a branch, or a sequence of branches.

    A numerical value passes if `above < key <= up_to`. A category passes if it is in `codes`, or
    if `excluded` is not None and does not contain it. A category that the model has never seen
    counts as missing. A condition on an ordinal feature has both forms, and they agree.
    """

    feature: int
    column: Column
    above: int = MISSING
    up_to: int = HIGHEST
    codes: tuple[int, ...] = ()
    excluded: tuple[int, ...] | None = None
    missing_fraction: float = 0.0  # of a missing value that passes; 0 or 1 outside C4.5
    saw_missing: bool = False  # whether training rows had missing values, which the text then names

    def __and__(self, other: Condition) -> Condition:
        """Return the conjunction with a later condition on the same feature."""
        listed_codes = set(self.codes + other.codes)
        excluded = None
        if self.excluded is not None and other.excluded is not None:
            excluded = tuple(sorted(set(self.excluded + other.excluded)))
        return replace(
            self,
            above=max(self.above, other.above),
            up_to=min(self.up_to, other.up_to),
            codes=tuple(sorted(self._filter_codes(other._filter_codes(listed_codes)))),
            excluded=excluded,
            missing_fraction=self.missing_fraction * other.missing_fraction,
            saw_missing=self.saw_missing or other.saw_missing,
        )

    def _filter_codes(self, codes: set[int]) -> set[int]:
        return codes & set(self.codes) if self.excluded is None else codes - set(self.excluded)

    def format_test(self, max_categories: int | None = None) -> str:
        """Format the condition without the feature's name, as on an edge of a plot."""
        if self.column.is_nominal:
            text = self._format_membership(max_categories)
        else:
            text = self._format_interval()
        if self.missing_fraction == 1 and (self.saw_missing or not text):
            return f"{text} or missing" if text else "is missing"
        return text or "is impossible"

    def to_text(self, max_categories: int | None = None) -> str:
        """Format the condition, such as `age <= 9.5 or missing`."""
        return f"{escape_control_characters(self.column.name)} {self.format_test(max_categories)}"

    def _format_interval(self) -> str:
        """Format the numerical values that pass; an empty string if there are none."""
        if self.above >= self.up_to:
            return ""
        comparisons = []
        if self.above != MISSING:
            comparisons.append(f"> {format_value(self.column, self.above)}")
        if self.up_to != HIGHEST:
            comparisons.append(f"<= {format_value(self.column, self.up_to)}")
        return " and ".join(comparisons) or "is known"

    def _format_membership(self, max_categories: int | None) -> str:
        """Format the categories that pass; an empty string if there are none."""
        has_unlisted = False
        if self.excluded is not None:
            if len(self.excluded) == 1 and len(self.codes) > 1:
                return f"!= {format_value(self.column, self.excluded[0])}"
            has_unlisted = len(self.excluded) + len(self.codes) < len(self.column.categories)
        if not self.codes:
            return "is any other" if has_unlisted else ""
        if len(self.codes) == 1:
            text = f"= {format_value(self.column, self.codes[0])}"
        else:
            text = f"in {{{_format_categories(self.column, self.codes, max_categories)}}}"
        return f"{text} or other" if has_unlisted else text


def _format_categories(column: Column, codes: Sequence[int], max_categories: int | None) -> str:
    # "… 1 more" would be no shorter than the category that it omits.
    if max_categories is None or len(codes) <= max_categories + 1:
        max_categories = len(codes)
    names = [format_value(column, code) for code in codes[:max_categories]]
    names = [f'"{name}"' if "," in name else name for name in names]
    if len(names) < len(codes):
        names.append(f"… {len(codes) - len(names):,} more")
    return ", ".join(names)


def build_branch_conditions(tree: Tree, schema: Schema, node: int) -> list[Condition]:
    """Return the condition of each branch of the split at `node`."""
    threshold, feature, branch_count, missing_branch, saw_missing = tree.nodes[node].item()
    column = schema.columns[feature]
    if missing_branch == ALL_BRANCHES:
        weights = tree.summary.weight
        missing_fractions = (weights[tree.get_children(node)] / (weights[node] or 1.0)).tolist()
    else:
        missing_fractions = [0.0] * branch_count
        missing_fractions[missing_branch] = 1.0

    if column.kind is not Kind.CATEGORY:  # the common case, which needs no routes
        left_fraction, right_fraction = missing_fractions
        return [
            Condition(feature, column, MISSING, threshold, (), None, left_fraction, saw_missing),
            Condition(feature, column, threshold, HIGHEST, (), None, right_fraction, saw_missing),
        ]
    if column.is_nominal:
        intervals = [(MISSING, HIGHEST)] * branch_count
        routes = tree.get_routes(node).tolist()
    else:
        intervals = [(MISSING, threshold), (threshold, HIGHEST)]
        routes = [(code, int(code > threshold)) for code in range(len(column.categories))]
    codes_by_branch: list[list[int]] = [[] for _ in range(branch_count)]
    for code, branch in routes:
        codes_by_branch[branch].append(code)
    # A category without a route follows the missing values, so that branch is a complement.
    excluded = tuple(code for code, branch in routes if branch != missing_branch)

    return [
        Condition(
            feature,
            column,
            above,
            up_to,
            tuple(codes_by_branch[branch]),
            excluded if branch == missing_branch else None,
            missing_fractions[branch],
            saw_missing,
        )
        for branch, (above, up_to) in enumerate(intervals)
    ]


def list_branches(tree: Tree, schema: Schema, node: int) -> list[tuple[int, Condition]]:
    """Return each child of `node`, with the condition that leads to it."""
    conditions = build_branch_conditions(tree, schema, node)
    return list(zip(tree.get_children(node), conditions, strict=True))


def find_incoming_conditions(
    tree: Tree, schema: Schema, nodes: Sequence[int]
) -> dict[int, Condition]:
    """Map `nodes` and their siblings, other than the root, to the condition that leads to each."""
    parents = set(tree.topology.parent[list(nodes)].tolist()) - {-1}
    return dict(branch for parent in parents for branch in list_branches(tree, schema, parent))
