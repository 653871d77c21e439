"""The branch that a key takes at a split."""

import numpy as np

from sapwood.data.keys import MISSING
from sapwood.jit.decorators import Record, inline
from sapwood.jit.intrinsics import to_signed


@inline
def find_route(routes: np.ndarray, start: int, stop: int, code: int, default_branch: int) -> int:
    """Return the branch of the category `code` in `routes[start:stop]`, or `default_branch`."""
    # If every smaller code has a route too, a direct lookup replaces the binary search.
    if 0 <= code < stop - start and routes[start + code].code == code:
        return to_signed(routes[start + code].branch)
    low = start
    high = stop
    while low < high:
        middle = (low + high) >> 1
        if routes[middle].code < code:
            low = middle + 1
        else:
            high = middle
    if low < stop and routes[low].code == code:
        return to_signed(routes[low].branch)
    return default_branch


@inline
def find_branch(node: Record, routes: np.ndarray, start: int, stop: int, key: int) -> int:
    """Return the branch of `key`, or ALL_BRANCHES, at a NODE that has `routes[start:stop]`."""
    if key == MISSING:
        return to_signed(node.missing_branch)
    if start == stop:
        return to_signed(key > node.cut)
    return find_route(routes, start, stop, key, to_signed(node.missing_branch))
