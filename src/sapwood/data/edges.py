"""The bin edge table that all engines share, and the search for a key's bin.

`edges[feature, bin]` is the inclusive upper bound of a bin. `exact_edges` and `histogram_edges`
choose the edges for their engines.
"""

from typing import NamedTuple

import numpy as np

from sapwood.data.keys import HIGHEST, MISSING
from sapwood.jit.decorators import inline
from sapwood.jit.intrinsics import popcount, to_unsigned
from sapwood.jit.simd import VECTOR_WIDTH, load, to_bitmask

MAX_BINS = 255  # in addition to MISSING_BIN
MISSING_BIN = 0
BINS_PER_GROUP = 16
MAX_MEMOIZED_BINS = 160  # of a feature that is binned through a cache; more keys collide often


class Edges(NamedTuple):
    """A two-level, 16-ary search tree over each feature's bin edges."""

    bin_edges: np.ndarray  # (n_features, MAX_BINS + 1)
    group_edges: np.ndarray  # the last edge of each group of BINS_PER_GROUP bins


def create_empty_edges(n_features: int) -> np.ndarray:
    """Return an edge table in which only the missing-value bin is set."""
    edges = np.full((n_features, MAX_BINS + 1), HIGHEST)
    edges[:, MISSING_BIN] = MISSING
    return edges


def build_edge_index(edges: np.ndarray) -> Edges:
    """Build the search tree of an edge table, for `find_bin_group` and `find_bin`."""
    group_edges = edges[:, BINS_PER_GROUP - 1 :: BINS_PER_GROUP].copy()
    group_edges[:, -1] = HIGHEST
    return Edges(edges, group_edges)


@inline
def find_bin_group(edges: Edges, feature: int, key: int) -> int:
    """Return the first bin of the group that contains `key`."""
    lower_mask = to_bitmask(load(edges.group_edges, feature, 0) < key)
    upper_mask = to_bitmask(load(edges.group_edges, feature, VECTOR_WIDTH) < key)
    return BINS_PER_GROUP * popcount(lower_mask | (upper_mask << VECTOR_WIDTH))


@inline
def find_bin(edges: Edges, feature: int, key: int, group_start: int) -> int:
    """Return the first bin whose edge is at least `key`; `group_start` is from `find_bin_group`.

    The two steps form a dependency chain. With many keys, run each step in its own loop, so that
    the processor overlaps the searches of different keys.
    """
    middle_edge = edges.bin_edges[feature, to_unsigned(group_start + VECTOR_WIDTH - 1)]
    start = group_start + VECTOR_WIDTH * (middle_edge < key)
    return start + popcount(to_bitmask(load(edges.bin_edges, feature, start) < key))
