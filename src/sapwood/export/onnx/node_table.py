"""The nodes of all trees as flat arrays, which an ONNX graph gathers from."""

from collections.abc import Iterable

import numpy as np

from sapwood.data.keys import HIGHEST
from sapwood.data.schema import Kind
from sapwood.export.structure import Split, build_splits
from sapwood.model.conditions import key_to_value
from sapwood.model.model import Model
from sapwood.model.topology import counts_to_offsets

NO_CHILD = -1  # the category has no branch, or C4.5 divides the row among the branches


class NodeTable:
    """A structure of arrays over the concatenated trees. A leaf is its own child.

    Features form a float matrix and an integer matrix, and every node compares one column of each.
    Column 0 holds zeros and is compared with the maximum threshold, so it never sends a row right.
    """

    def __init__(
        self, model: Model, float_features: Iterable[int], integer_features: Iterable[int]
    ) -> None:
        self.tree_offsets = counts_to_offsets(np.array([len(tree.nodes) for tree in model.trees]))
        node_count = int(self.tree_offsets[-1])
        self.is_leaf = np.concatenate([tree.is_leaf for tree in model.trees])
        self.left_children = np.arange(node_count)
        self.right_children = np.arange(node_count)
        self.missing_children = np.arange(node_count)
        self.float_columns = np.zeros(node_count, np.int64)
        self.float_thresholds = np.full(node_count, np.inf)
        self.integer_columns = np.zeros(node_count, np.int64)
        self.integer_thresholds = np.full(node_count, HIGHEST)
        self.missing_fractions = np.ones(node_count)  # of a row that the node's parent divides
        self.category_stride = max(len(column.categories) for column in model.schema.columns) + 2
        self.category_children: dict[int, int] = {}  # by `node * category_stride + code`
        self._matrix_columns = {
            feature: column
            for features in (float_features, integer_features)
            for column, feature in enumerate(features, start=1)
        }
        for tree, offset in zip(model.trees, self.tree_offsets[:-1].tolist(), strict=True):
            for node, split in build_splits(model, tree).items():
                self._set_split(offset + node, split, [offset + child for child in split.children])

    def _set_split(self, node: int, split: Split, children: list[int]) -> None:
        left = split.conditions[0]
        matrix_column = self._matrix_columns[left.feature]
        missing_child = NO_CHILD if split.missing_branch is None else children[split.missing_branch]
        self.missing_children[node] = missing_child
        self.missing_fractions[children] = [branch.missing_fraction for branch in split.conditions]
        if left.column.kind is Kind.CATEGORY:
            self.integer_columns[node] = matrix_column
            self.left_children[node] = missing_child  # for a category without a branch
            for child, condition in zip(children, split.conditions, strict=True):
                for code in condition.codes:
                    self.category_children[node * self.category_stride + code] = child
            return
        self.left_children[node], self.right_children[node] = children
        if left.column.kind is Kind.NUMBER:
            self.float_columns[node] = matrix_column
            if left.up_to != HIGHEST:
                self.float_thresholds[node] = key_to_value(left.column, left.up_to)
        else:
            self.integer_columns[node] = matrix_column
            self.integer_thresholds[node] = left.up_to
