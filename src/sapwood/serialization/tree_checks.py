"""The checks that make stored trees safe to traverse.

Kernels have no bounds checks, so every index that one will follow is checked here.
"""

from itertools import pairwise

import numpy as np

from sapwood.data.keys import HIGHEST, MISSING, key_to_float
from sapwood.data.schema import Schema
from sapwood.model.nodes import ALL_BRANCHES
from sapwood.model.topology import counts_to_offsets
from sapwood.serialization.checks import MAX_MAGNITUDE, check_elements, check_value


def check_topology(node_counts: np.ndarray, child_counts: np.ndarray) -> None:
    """Check that `child_counts`, in preorder, describes whole trees of `node_counts` nodes."""
    is_size = (node_counts > 0) & (node_counts <= len(child_counts))
    check_elements("n_nodes", node_counts, is_size, "describe whole trees")
    is_child_count = (child_counts == 0) | (child_counts > 1)
    check_elements("n_children", child_counts, is_child_count, "describe whole trees")
    # A tree ends at the first node that leaves no branch open.
    finished_counts = np.maximum.accumulate(np.cumsum(1 - child_counts, dtype=np.int64))
    ends = np.searchsorted(finished_counts, np.arange(len(node_counts)), "right") + 1
    expected_ends = counts_to_offsets(node_counts)[1:]
    check_elements("n_nodes", node_counts, ends == expected_ends, "describe whole trees")
    total = len(child_counts)
    check_value("the node count", total, expected_ends[-1] == total, "describe whole trees")


def check_splits(splits: dict[str, np.ndarray], child_counts: np.ndarray, schema: Schema) -> None:
    """Check the fields of the split nodes."""
    features = splits["feature"]
    cuts = splits["cut"]
    missing_branches = splits["missing_branch"]
    is_feature = (features >= 0) & (features < len(schema))
    check_elements("feature", features, is_feature, "be the index of a column")
    is_branch = (missing_branches >= ALL_BRANCHES) & (missing_branches < child_counts)
    check_elements("missing_branch", missing_branches, is_branch, "be a branch of its split")

    category_counts = schema.n_categories[features]
    is_threshold = category_counts < 0
    is_binary = child_counts == 2
    check_elements("n_children", child_counts, ~is_threshold | is_binary, "be 2 at a threshold")
    is_finite = np.isfinite(key_to_float(cuts)) | (cuts == HIGHEST) | ~schema.is_float[features]
    check_elements("cut", cuts, is_finite & (cuts > MISSING), "be a finite threshold")
    is_route_count = (cuts > 0) & (cuts <= category_counts)
    check_elements("cut", cuts, is_threshold | is_route_count, "count its feature's categories")
    # A fractional row goes down as many branches as there are routes.
    has_every_route = (missing_branches != ALL_BRANCHES) | (cuts == child_counts)
    check_elements("cut", cuts, is_threshold | has_every_route, "give each branch a route")

    for index, column in enumerate(schema.columns):
        if column.is_redacted:
            check_elements("feature", features, features != index, "not be a redacted column")
        elif column.is_ordered:
            codes = cuts[(features == index) & (cuts != HIGHEST)]
            is_code = (codes >= 0) & (codes < len(column.categories))
            check_elements("cut", codes, is_code, f"be a category of {column.name!r}")


def check_routes(
    routes: np.ndarray,
    route_counts: np.ndarray,
    category_counts: np.ndarray,
    child_counts: np.ndarray,
) -> None:
    """Check the category-to-child mappings. The other arguments have an element for each split."""
    split_indices = np.repeat(np.arange(len(route_counts)), route_counts)
    codes = routes["code"]
    branches = routes["branch"]
    is_code = (codes >= 0) & (codes < category_counts[split_indices])
    check_elements("route_code", codes, is_code, "be a category of its feature")
    is_branch = (branches >= 0) & (branches < child_counts[split_indices])
    check_elements("route_branch", branches, is_branch, "be a branch of its split")
    is_ascending = (np.diff(codes) > 0) | (np.diff(split_indices) > 0)
    check_elements("route_code", codes[1:], is_ascending, "ascend within a split")


def check_class_entries(
    entry_counts: np.ndarray, labels: np.ndarray, class_starts: tuple[int, ...]
) -> None:
    """Check the classes that the leaves list."""
    label_count = class_starts[-1]
    is_count = (entry_counts >= 0) & (entry_counts <= label_count)
    check_elements("n_entries", entry_counts, is_count, "be at most the number of classes")
    check_elements("label", labels, labels < label_count, "be the index of a class")
    if len(class_starts) == 2:
        return
    offsets = counts_to_offsets(entry_counts)
    for start, stop in pairwise(class_starts):
        output_counts = np.diff(counts_to_offsets((labels >= start) & (labels < stop))[offsets])
        is_complete = (output_counts > 0) | (entry_counts == 0)
        check_elements("n_entries", entry_counts, is_complete, "cover every output")


def check_bounds(bounds: np.ndarray, class_starts: tuple[int, ...], output_count: int) -> None:
    """Check the monotonic bounds of the nodes that have them."""
    if not len(bounds):
        return
    is_scalar = class_starts in ((0, 1), (0, 2)) or (class_starts == (0,) and output_count == 1)
    check_value("has_bounds", True, is_scalar, "be false unless there is one value or two classes")
    lower_bounds, upper_bounds = bounds.T
    check_elements("bounds", lower_bounds, lower_bounds < MAX_MAGNITUDE, "be numbers")
    check_elements("bounds", upper_bounds, upper_bounds > -MAX_MAGNITUDE, "be numbers")
