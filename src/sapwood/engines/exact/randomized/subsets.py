"""Drawing a random subset of the categories that a node has."""

from sapwood.data.keys import MISSING
from sapwood.engines.exact.randomized.state import RandomState
from sapwood.engines.exact.splitter.categories import (
    assign_prefix_routes,
    get_first_known_category,
)
from sapwood.engines.exact.splitter.random_search import shuffle_categories
from sapwood.engines.exact.splitter.state import NO_MISSING_BRANCH, SplitterState
from sapwood.jit.arithmetic import round_to_int52
from sapwood.jit.decorators import Record, inline, routine
from sapwood.jit.gather import gather
from sapwood.jit.intrinsics import count_trailing_zeros, to_unsigned
from sapwood.jit.simd import VECTOR_WIDTH, broadcast, load, maximum, reduce_or, store, where

WORD_BITS = 64
BRANCH_THRESHOLD = 0.5  # separates the values of `branch_values`


@inline
def _list_categories(
    state: SplitterState, random: RandomState, max_code: int, block_count: int
) -> int:
    """Fill `code_indices`, number the categories as `sum_categories` does, and count them."""
    values = random.values
    code_indices = random.code_indices
    count = 0
    for first_index in range(0, max_code + 2, WORD_BITS):
        words = broadcast(0)
        for block in range(block_count):
            indices = round_to_int52(maximum(load(values, block * VECTOR_WIDTH), -1.0)) + 1
            store(indices, code_indices, block * VECTOR_WIDTH)
            is_in_word = indices & -WORD_BITS == first_index
            words |= where(is_in_word, 1 << (indices & (WORD_BITS - 1)), 0)
        word = reduce_or(words)
        while word:
            code = first_index + count_trailing_zeros(word) - 1
            word &= word - 1
            accumulator = to_unsigned(state.first_category + count)
            state.accumulator_keys[accumulator] = where(code < 0, MISSING, code)
            count += 1
    return count


@routine
def draw_subset(
    state: SplitterState, random: RandomState, candidate: Record, max_code: int, block_count: int
) -> bool:
    """Set the routes, and replace the gathered codes by branches. Return whether they vary."""
    category_count = _list_categories(state, random, max_code, block_count)
    if category_count < 2:
        return False
    length = shuffle_categories(state, candidate.feature, category_count)
    assign_prefix_routes(state, candidate.feature, category_count, length)
    branch_values = random.branch_values
    for category in range(category_count):
        code = maximum(state.accumulator_keys[to_unsigned(state.first_category + category)], -1)
        branch_values[to_unsigned(code + 1)] = state.category_branches[category]
    values = random.values
    code_indices = random.code_indices
    for block in range(block_count):
        row = block * VECTOR_WIDTH
        store(gather(branch_values, code_indices, row), values, row)
    has_missing = get_first_known_category(state) > 0
    candidate.missing_branch = where(has_missing, state.category_branches[0], NO_MISSING_BRANCH)
    return True
