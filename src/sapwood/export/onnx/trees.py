"""Tree traversal with standard ONNX operators.

The TreeEnsemble operator has no int64 thresholds, multiway splits or fractional instances, and does
not fix the order in which trees are added. Instead, as in Hummingbird's tree traversal strategy,
the nodes are tensors, and all rows descend one level of all trees per loop iteration.
"""

import numpy as np

from sapwood.data.keys import MISSING
from sapwood.export.onnx.graph import GraphBuilder
from sapwood.export.onnx.inputs import FeatureTensors
from sapwood.export.onnx.node_table import NO_CHILD, NodeTable
from sapwood.export.structure import compute_dense_leaf_values, has_fractional_instances
from sapwood.model.model import Model


class EnsembleCompiler:
    """Adds the operators that traverse a model's trees and sum their leaf values."""

    def __init__(
        self, graph: GraphBuilder, model: Model, row_count: str, features: FeatureTensors
    ) -> None:
        self._graph = graph
        self._model = model
        self._row_count = row_count
        self._table = NodeTable(model, features.floats, features.integers)
        self._float_matrix = self._build_matrix(features.floats, 0.0)
        self._integer_matrix = self._build_matrix(features.integers, 0)

    def sum_trees(self) -> str:
        """Return the baseline plus the trees' leaf values, added in order, as [row, output]."""
        if self._model.kind == "sum":
            return self._sum_scalar_leaves()
        sums = self._broadcast_to_rows(self._model.baseline)
        if not any(map(has_fractional_instances, self._model.trees)):
            return self._sum_vector_leaves(sums)
        for tree_index in range(len(self._model.trees)):
            sums = self._graph.add_op("Add", sums, self._compute_fractional_value(tree_index))
        return sums

    def _broadcast_to_rows(self, values: np.ndarray) -> str:
        shape = self._graph.add_op("Concat", self._row_count, [len(values)], axis=0)
        return self._graph.add_op("Expand", values, shape)

    def _build_matrix(self, columns: dict[int, str], zero: float) -> str | None:
        if not columns:
            return None
        zeros = self._broadcast_to_rows(np.array([zero]))
        return self._graph.add_op("Concat", zeros, *columns.values(), axis=1)

    def _select_children(self, nodes: str) -> str:
        """Return the child that each row takes at `nodes`, a tensor with one row per row of X."""
        add_op = self._graph.add_op
        table = self._table

        def gather_field(field: np.ndarray) -> str:
            return add_op("Gather", field, nodes)

        def combine_with_or(masks: list[str]) -> str:
            return add_op("Or", *masks) if len(masks) > 1 else masks[0]

        right_masks = []
        missing_masks = []
        if self._float_matrix:
            columns = gather_field(table.float_columns)
            values = add_op("GatherElements", self._float_matrix, columns, axis=1)
            right_masks.append(add_op("Greater", values, gather_field(table.float_thresholds)))
            missing_masks.append(add_op("IsNaN", values))
        if self._integer_matrix:
            columns = gather_field(table.integer_columns)
            keys = add_op("GatherElements", self._integer_matrix, columns, axis=1)
            right_masks.append(add_op("Greater", keys, gather_field(table.integer_thresholds)))
            missing_masks.append(add_op("Equal", keys, MISSING))
        goes_right = combine_with_or(right_masks)
        right_children = gather_field(table.right_children)
        children = add_op("Where", goes_right, right_children, gather_field(table.left_children))
        is_missing = combine_with_or(missing_masks)
        children = add_op("Where", is_missing, gather_field(table.missing_children), children)
        if not table.category_children:
            return children
        category_children = self._select_category_children(nodes, keys)
        has_no_branch = add_op("Equal", category_children, NO_CHILD)
        return add_op("Where", has_no_branch, children, category_children)

    def _select_category_children(self, nodes: str, keys: str) -> str:
        """Return the child for each category code in `keys`, or NO_CHILD."""
        add_op = self._graph.add_op
        stride = self._table.category_stride
        # A key that is out of range must not alias a category of another node.
        is_code = add_op("And", add_op("GreaterOrEqual", keys, 0), add_op("Less", keys, stride))
        codes = add_op("Where", is_code, keys, stride - 1)
        lookup_keys = add_op("Add", add_op("Mul", nodes, stride), codes)
        table_keys, children = np.array(list(self._table.category_children.items())).T
        return self._graph.add_lookup(lookup_keys, table_keys, children, NO_CHILD)

    def _find_leaves(self) -> str:
        """Return the leaf that each row reaches in each tree, as [row, tree]."""
        graph = self._graph
        roots = self._broadcast_to_rows(self._table.tree_offsets[:-1])
        max_depth = max(int(tree.topology.depth.max()) for tree in self._model.trees)
        if not max_depth:
            return roots
        shape = ("rows", len(self._model.trees))
        with graph.open_subgraph():
            iteration = graph.generate_name()
            condition = graph.generate_name()
            nodes = graph.generate_name()
            children = self._select_children(nodes)
            # In preorder a child follows its parent, so the loop ends when no index increases.
            has_moved = graph.add_cast(graph.add_op("Greater", children, nodes), np.int32)
            has_any_moved = graph.add_op("ReduceMax", has_moved, keepdims=0)
            next_condition = graph.add_op("Greater", has_any_moved, np.int32(0))
            body = graph.build_subgraph(
                "step",
                inputs=[
                    graph.describe_tensor(iteration, np.int64, []),
                    graph.describe_tensor(condition, bool, []),
                    graph.describe_tensor(nodes, np.int64, shape),
                ],
                outputs=[
                    graph.describe_tensor(next_condition, bool, []),
                    graph.describe_tensor(children, np.int64, shape),
                ],
            )
        return graph.add_op("Loop", max_depth, True, roots, body=body)

    def _compute_fractional_value(self, tree_index: int) -> str:
        """Return a C4.5 tree's leaf values, weighted by the fraction of a row in each leaf."""
        add_op = self._graph.add_op
        tree = self._model.trees[tree_index]
        root = int(self._table.tree_offsets[tree_index])
        nodes = root + np.arange(len(tree.nodes))
        ancestors = np.maximum(tree.topology.parent, 0)  # the root is its own ancestor
        parents = self._broadcast_to_rows(root + ancestors.astype(np.int64))
        selected_children = self._select_children(parents)
        is_selected = add_op("Or", add_op("Equal", selected_children, nodes), nodes == root)
        indicators = self._graph.add_cast(is_selected, np.float64)
        is_divided = add_op("Equal", selected_children, NO_CHILD)
        fractions = add_op("Where", is_divided, self._table.missing_fractions[nodes], indicators)
        # Pointer jumping: each iteration doubles the length of the path that a product covers.
        for _ in range(int(tree.topology.depth.max()).bit_length()):
            fractions = add_op("Mul", fractions, add_op("Gather", fractions, ancestors, axis=1))
            ancestors = ancestors[ancestors]
        leaf_fractions = add_op("Gather", fractions, np.flatnonzero(tree.is_leaf), axis=1)
        return add_op("MatMul", leaf_fractions, compute_dense_leaf_values(self._model, tree_index))

    def _gather_at_leaves(self, node_values: np.ndarray) -> list[str]:
        """Return, for each tree, the entry of `node_values` at the leaf that each row reaches."""
        values = self._graph.add_op("Gather", node_values, self._find_leaves())
        return [
            self._graph.add_op("Gather", values, tree_index, axis=1)
            for tree_index in range(len(self._model.trees))
        ]

    def _sum_scalar_leaves(self) -> str:
        """Sum boosted trees, each of which adds to only one raw prediction."""
        add_op = self._graph.add_op
        model = self._model
        node_values = np.zeros(len(self._table.is_leaf))
        node_values[self._table.is_leaf] = np.concatenate(
            [model.compute_leaf_values(index).values for index in range(len(model.trees))]
        )
        sums = [add_op("Expand", value, self._row_count) for value in model.baseline.tolist()]
        for tree_index, leaf_values in enumerate(self._gather_at_leaves(node_values)):
            output_index = tree_index % len(sums)
            sums[output_index] = add_op("Add", sums[output_index], leaf_values)
        return add_op("Concat", *(add_op("Unsqueeze", total, [1]) for total in sums), axis=1)

    def _sum_vector_leaves(self, sums: str) -> str:
        """Add leaf vectors to `sums`. They are deduplicated, as most leaves are pure."""
        graph = self._graph
        vector_indices: dict[bytes, int] = {}
        node_vector_indices = np.zeros(len(self._table.is_leaf), np.int64)
        node_vector_indices[self._table.is_leaf] = [
            vector_indices.setdefault(vector.tobytes(), len(vector_indices))
            for tree_index in range(len(self._model.trees))
            for vector in compute_dense_leaf_values(self._model, tree_index)
        ]
        distinct_vectors = np.frombuffer(b"".join(vector_indices)).reshape(len(vector_indices), -1)
        vectors = graph.add_constant(distinct_vectors)
        for indices in self._gather_at_leaves(node_vector_indices):
            sums = graph.add_op("Add", sums, graph.add_op("Gather", vectors, indices))
        return sums
