"""The records and buffers that a split search reads and writes.

Every search fills one table, `sums[statistic, accumulator]`. An accumulator holds the sums of one
set of rows: a histogram bin, a category, or the left child of a candidate split. Its statistics
are the set's weight, then its row count if `min_samples_leaf` needs it, then the *target
statistics*: the weight of each class present at the node, or the weighted sum of each output.

A statistic is contiguous, so one vector load reads it for eight accumulators.
"""

from typing import NamedTuple

import numpy as np

from sapwood.data.bins import BinnedData
from sapwood.data.edges import MAX_BINS
from sapwood.data.target_arrays import TargetArrays
from sapwood.engines.params import GrowthParams
from sapwood.jit.decorators import Record
from sapwood.jit.simd import VECTOR_WIDTH
from sapwood.jit.sorting import SortBuffers

NO_GAIN = -np.inf
NO_FEATURE = -1
NO_POSITION = -1
NO_MISSING_BRANCH = -1  # of a candidate split whose feature has no missing values at the node

# Statistic indices.
WEIGHT = 0
ROW_COUNT = 1  # only if `min_samples_leaf` is set

# Accumulator indices. Each region is aligned to a vector and follows one spare accumulator, which
# holds the initial value of the region's prefix sum.
EMPTY = 0  # all zeros
NODE_TOTAL = 1
NON_MISSING_TOTAL = 2  # the node's rows that have a value in the current feature
MISSING_TOTAL = 3
IMPLICIT_ZEROS = 4  # the node's rows that a sparse feature does not store
SCRATCH = VECTOR_WIDTH  # one vector of temporary sums
LEFT_SUMS = 3 * VECTOR_WIDTH  # the left children of candidate splits
LEFT_SUMS_SIZE = 512
HISTOGRAMS = LEFT_SUMS + LEFT_SUMS_SIZE + VECTOR_WIDTH  # up to `SplitterState.first_category`

MAX_HISTOGRAM_SIZE = MAX_BINS + 1 + VECTOR_WIDTH  # in accumulators, with padding
MAX_BATCH_SUMS = 1 << 15  # in one batch of histograms; more would not stay in the cache
MIN_SORTED_LEVELS = 4  # below a node; fewer do not repay the sorting of attribute lists
MAX_PAIRWISE_ROWS = 96  # in a list whose keys are sorted by comparing all pairs
MAX_SMALL_NODE_ROWS = 32  # in a node that builds no histogram

NODE_STATE = np.dtype(
    [
        ("start", np.int64),  # in the sample index buffer
        ("row_count", np.int64),
        ("seed", np.int64),
        ("contribution_count", np.int64),  # of each row; see `RowBuffers`
        ("statistic_count", np.int64),
        ("first_target", np.int64),  # the index of the first target statistic
        ("independent_stop", np.int64),  # ends the target statistics that the others do not imply
        ("first_output_stop", np.int64),  # ends the classes of the first output; 0 in regression
        ("gathered_feature", np.int64),  # the feature whose bins `RowBuffers.bins` holds
        ("histogram_stack_size", np.int64),  # of `ClassHistograms`
        ("active_feature_count", np.int64),  # of `ClassHistograms`
        ("list_side", np.int64),  # see `attribute_lists`
        ("list_cost", np.int64),  # compared with `LIST_INFO.max_cost`
        ("candidate_count", np.int64),  # in `FeatureLanes`
        ("integer_weight", np.int64),  # see `list_bounds`
        ("weight_unit", np.float64),  # sums are scaled to about 1; these restore the user's units
        ("value_unit", np.float64),
        ("quantization_step", np.float64),
        ("min_child_weight", np.float64),
        ("lower_bound", np.float64),  # on the children's values, from monotonic constraints
        ("upper_bound", np.float64),
        ("best_gain_so_far", np.float64),  # over all features, after any penalty
        ("variance", np.float64),  # these two are cached by `penalty`
        ("observation_weight", np.float64),
        ("inherits_lists", np.bool_),
        ("has_tie_chain", np.bool_),  # see `gain.is_better_split`
        ("has_class_histograms", np.bool_),  # whether the top of `ClassHistograms` is this node's
        ("is_ranked", np.bool_),  # whether `MedianBuffers` describes this node
        ("is_binary", np.bool_),  # two classes, so that the first one's weight implies the other's
    ],
    align=True,
)
STATISTIC_INFO = np.dtype(
    [
        ("label", np.int64),  # classification only
        ("contribution", np.int64),  # the one of a row that may add to this statistic
        ("offset", np.float64),  # subtracted from each target before it is summed
        ("low", np.float64),  # the range of a row's contribution per unit of weight
        ("high", np.float64),
        ("bound_scale", np.float64),  # see `bounds.set_bound_scales`
        ("median", np.float64),  # these two are for absolute error; see `bands.Bands`
        ("top_band_unit", np.float64),
    ]
)
SPLIT_INFO = np.dtype(
    [
        ("gain", np.float64),
        ("max_gain", np.float64),  # over all splits of the feature; `gain` ties with it
        ("penalty_fraction", np.float64),  # of the gain, subtracted when features are compared
        # Orders a feature's tied splits. For a numerical feature it is the threshold: the highest
        # key of the left child. For a categorical one it is the subset's index in the search.
        ("split_key", np.int64),
        ("left_weight", np.float64),
        ("split_information", np.float64),  # times the node's weight; negative if not computed
        ("branch_count", np.int32),
        ("route_count", np.int32),
        ("missing_branch", np.int32),
        ("list_position", np.int32),  # of the threshold's row in an attribute list, or NO_POSITION
        ("is_constant", np.bool_),
    ],
    align=True,
)
HISTOGRAM_INFO = np.dtype(
    [
        ("feature", np.uint32),
        ("start", np.uint32),  # its accumulators; the missing rows are in `start - 1`
        ("stop", np.uint32),
        ("max_gain_bound", np.float64),  # no split of the feature gains more
    ],
    align=True,
)
LIST_INFO = np.dtype(
    [
        ("start", np.int64),  # the span of the node that sorted it; empty unless it is inherited
        ("stop", np.int64),
        ("offset", np.int64),  # from an index of that span to an index of `AttributeLists.entries`
        ("first_entry", np.int32),  # of those that are reserved for the feature
        ("max_cost", np.int32),  # of a node that sorts the feature; 0 if none does
    ]
)
RANKED_ROW = np.dtype(
    [
        ("value", np.float64),  # its target
        ("weight", np.float64),
        ("weighted_deviation", np.float64),  # from the node's median, in its band's unit
        ("row", np.int32),
        ("previous", np.int32),  # the neighbouring ranks in a doubly linked list
        ("next", np.int32),
    ],
    align=True,
)
CHILD_SUMMARY = np.dtype([("cost", np.float64), ("weight", np.float64), ("median", np.float64)])
CATEGORY_MEDIAN = np.dtype([("median", np.float64), ("remaining_weight", np.float64)])


class RowBuffers(NamedTuple):
    """The rows of the node being searched. In the splitter, a `row` is an index into these arrays.

    Each row makes a few contributions, and each of those adds a value to one statistic. The first
    contribution is always the row's scaled weight.
    """

    sample_indices: np.ndarray  # into the training data; ascending
    weights: np.ndarray  # in the user's units; empty if all are 1
    statistic_indices: np.ndarray  # [contribution, row]
    contributions: np.ndarray  # [contribution, row]
    bins: np.ndarray  # of `node.gathered_feature`
    row_of_sample: np.ndarray  # sparse data only: the inverse of `sample_indices`, stale elsewhere


class FeatureLanes(NamedTuple):
    """Up to eight candidate thresholds, whose left children are the vector at LEFT_SUMS."""

    features: np.ndarray
    monotonic_constraints: np.ndarray
    thresholds: np.ndarray  # drawn by `random_search`
    list_positions: np.ndarray  # chosen by `list_search`
    missing_branches: np.ndarray


class AttributeLists(NamedTuple):
    """The rows of pending nodes in the order of each feature. See `attribute_lists`."""

    entries: np.ndarray  # [side, index]
    infos: np.ndarray  # by feature, of LIST_INFO
    is_inherited: bool  # whether lists are partitioned, instead of sorted again at each node
    row_map: np.ndarray  # by row: its row in its child
    unsorted_entries: np.ndarray  # these two are for `list_sorting`
    positions: np.ndarray
    residual_pairs: np.ndarray  # [pair, row], flattened; this and the rest are for `list_bounds`
    numerators: np.ndarray  # these two are by position in one list
    bounds: np.ndarray
    features: np.ndarray  # those being searched
    max_bounds: np.ndarray  # by index in `features`


class MedianBuffers(NamedTuple):
    """The buffers of the search for absolute error."""

    ranks: np.ndarray  # [output, row], counted from 1 in order of the target
    ranked_rows: np.ndarray  # [output, rank], of RANKED_ROW
    children: np.ndarray  # [LEFT or RIGHT, the left child's row count], of CHILD_SUMMARY
    row_categories: np.ndarray  # by row: its category's index among those of the node
    category_ranks: np.ndarray  # by that index: the category's sort key in the order being tried
    category_medians: np.ndarray  # by that index, of CATEGORY_MEDIAN
    band_sums: np.ndarray  # see `bands`


class ClassHistograms(NamedTuple):
    """A stack of class counts by bin, for `histogram_subtraction`."""

    counts: np.ndarray  # [stack index, label, feature's start + bin]
    spans: np.ndarray  # [stack index, start or stop], in the sample index buffer
    feature_starts: np.ndarray
    active_features: np.ndarray  # those not known to be constant
    active_starts: np.ndarray  # their `feature_starts`
    min_row_count: int  # of a node that gets an entry on the stack


class SplitterState(NamedTuple):
    """One thread's view of the training data, with its buffers. See `allocation`."""

    data: BinnedData
    targets: TargetArrays
    params: GrowthParams
    node: Record  # NODE_STATE
    rows: RowBuffers
    lanes: FeatureLanes
    lists: AttributeLists
    medians: MedianBuffers
    class_histograms: ClassHistograms
    sorter: SortBuffers
    statistics: np.ndarray  # of STATISTIC_INFO
    statistic_of_label: np.ndarray  # stale for a class that is absent from the node
    label_flags: np.ndarray  # all 0, except while a node is loaded
    sums: np.ndarray  # [statistic, accumulator]
    counts: np.ndarray  # [statistic, lane × bin] of `class_counts`; zeros, or empty if unused
    accumulator_keys: np.ndarray  # the threshold or category that each accumulator stands for
    gain_bounds: np.ndarray  # by histogram accumulator: no threshold in it gains more
    first_category: int  # the accumulator at which the current feature's categories start
    category_branches: np.ndarray  # by index among the node's categories, before routes are made
    histograms: np.ndarray  # the current batch, of HISTOGRAM_INFO
    constant_spans: np.ndarray  # [feature, start or stop]: the last node known to be constant in it
    feature_order: np.ndarray  # a permutation in which the features to search are contiguous
    splits: np.ndarray  # each feature's best split, of SPLIT_INFO
    routes: np.ndarray  # of ROUTE: each categorical feature's category-to-child mapping
    route_starts: np.ndarray  # by feature, into `routes`
