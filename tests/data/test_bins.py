"""The exact engine's bins and keys, which must restore every value."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood.data.bins import bin_table
from sapwood.data.inputs import infer_table

pytestmark = pytest.mark.kernels

UNSAMPLED_ROW = 1  # the edges come from every few rows, starting with the first


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32 - 1),
    low=st.sampled_from([0.0, 17.0, -5.0, 0.5, 2.0**52 - 3, -(2.0**60)]),
    width=st.sampled_from([1, 2, 16, 150, 400]),
    rare_offset=st.sampled_from([-3.0, -1.0, 1e-20, 0.25, 20.0, 1e9, np.nan]),
    n_threads=st.sampled_from([1, 3]),
    feature_count=st.sampled_from([2, 8, 11]),
    order=st.sampled_from("CF"),
)
def test_bins_and_keys_restore_each_value(
    seed, low, width, rare_offset, n_threads, feature_count, order
):
    rng = np.random.default_rng(seed)
    shape = (140_000 // feature_count + 1, feature_count)
    X = np.asarray(low + rng.integers(width, size=shape), order=order)
    X[UNSAMPLED_ROW, rng.integers(feature_count)] = low + rare_offset
    table = infer_table(X)
    data = bin_table(table, n_threads)
    keys = table.read_keys(slice(None)).as_matrix()
    for feature, info in enumerate(data.columns):
        bins = data.bins[:, feature]
        assert bins.max() == info["n_bins"]
        np.testing.assert_array_equal(bins, np.searchsorted(data.edges[feature], keys[:, feature]))
        key_column = info["key_column"]
        restored = data.edges[feature, bins] if key_column < 0 else data.keys[:, key_column]
        np.testing.assert_array_equal(restored, keys[:, feature])


@pytest.mark.parametrize("rare_value", [0, 7, 13])
def test_an_unsampled_integer_near_the_others_needs_no_keys(rare_value):
    X = np.random.default_rng(0).choice([1.0, 2, 3, 4, 5, 6, 8, 9], size=(5000, 1))
    X[UNSAMPLED_ROW] = rare_value
    assert bin_table(infer_table(X)).keys.size == 0
