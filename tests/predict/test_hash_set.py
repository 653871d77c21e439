"""The hash sets of categorical splits, against Python's."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sapwood.predict import hash_set

pytestmark = pytest.mark.kernels


@numba.njit
def fill_set(slots, start, members):
    handle, stop = hash_set.create_set(slots, start, len(members))
    for member in members:
        stop = hash_set.insert_member(slots, handle, stop, member)
    return handle, stop


@numba.njit
def list_members(slots, handle, limit):
    return [number for number in range(limit) if hash_set.has_member(slots, handle, number)]


@given(st.lists(st.sets(st.integers(0, 60)), max_size=4), st.sampled_from([1, 89, 610]))
def test_each_set_holds_only_its_own_members(sets, multiplier):
    """Multiples of a Fibonacci number collide under Fibonacci hashing."""
    member_arrays = [np.array(sorted(members), np.int64) * multiplier for members in sets]
    slots = hash_set.allocate_slots(sum(len(members) + 1 for members in member_arrays))
    stop = hash_set.BUCKET_SIZE
    handles = []
    for members in member_arrays:
        handle, stop = fill_set(slots, stop, members)
        handles.append(handle)
    for handle, members in zip([hash_set.EMPTY_SET, *handles], [[], *member_arrays], strict=True):
        assert list_members(slots, handle, 61 * multiplier) == list(members)
