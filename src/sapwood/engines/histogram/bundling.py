"""Lossless feature bundling: several features share one byte code while their combinations fit.

A row then costs one addition for each bundle, and a feature's histogram is its bundle's, summed
over the other features. Unlike LightGBM's exclusive bundles, this also merges correlated features
and those with few values. No result depends on the bundles, so each shard chooses its own.
"""

from typing import NamedTuple

import numpy as np

from sapwood.jit.decorators import kernel
from sapwood.jit.intrinsics import to_signed, to_unsigned

MAX_CODES = 256
OPEN_BUNDLES = 12  # a feature tries to join only the latest bundles, so that time is linear
SAMPLE_ROWS = 512  # evenly spaced, on which the bundles are ranked
MAX_FULL_SCANS = 4  # for each feature, of bundles that fit it in the sample
UNSEEN = -1


class Bundle(NamedTuple):
    """Features and their joint codes. A single feature's codes are its bins."""

    feature_indices: list[int]
    codes: np.ndarray  # by row
    bins: np.ndarray  # [member, code]


@kernel
def _assign_joint_codes(
    codes: np.ndarray,
    column: np.ndarray,
    row_step: int,
    joint_codes: np.ndarray,
    combinations: np.ndarray,
    lookup: np.ndarray,
) -> int:
    """Number the combinations of `codes` and `column` in every `row_step`-th row.

    Returns their count, or stops with a count above the size of `combinations`. `lookup` is indexed
    by a combination, `code * MAX_CODES + bin`, and is UNSEEN before and after.
    """
    count = 0
    is_full = False
    for index in range((len(codes) + row_step - 1) // row_step):
        row = to_unsigned(index * row_step)
        combination = to_unsigned(to_signed(codes[row]) * MAX_CODES + column[row])
        if lookup[combination] == UNSEEN:
            is_full = count == len(combinations)
            if is_full:
                break
            lookup[combination] = count
            combinations[count] = combination
            count += 1
        joint_codes[to_unsigned(index)] = lookup[combination]
    for code in range(count):
        lookup[combinations[code]] = UNSEEN
    return count + is_full


class _Packer:
    """The bundles so far, and buffers for adding a feature to one."""

    def __init__(self, row_count: int, max_codes: int) -> None:
        self.bundles: list[Bundle] = []
        self.sampled_counts: list[int] = []  # by bundle: of the codes that occur in the sample
        self.sample_step = max(1, row_count // SAMPLE_ROWS)
        self.joint_codes = np.empty(row_count, np.uint8)
        self.combinations = np.empty(max_codes, np.int64)
        self.lookup = np.full(MAX_CODES * MAX_CODES, UNSEEN, np.int16)

    def _count_codes(self, codes: np.ndarray, column: np.ndarray, row_step: int) -> int:
        return _assign_joint_codes(
            codes, column, row_step, self.joint_codes, self.combinations, self.lookup
        )

    def add_bundle(self, feature_index: int, column: np.ndarray, bin_count: int) -> None:
        """Give a feature a bundle of its own."""
        self.bundles.append(Bundle([feature_index], column, np.arange(bin_count + 1)[None, :]))
        self.sampled_counts.append(self._count_codes(column, column, self.sample_step))

    def add_to_best_bundle(self, feature_index: int, column: np.ndarray) -> bool:
        """Add a feature to the bundle whose codes it multiplies least; return whether any fits."""
        max_codes = len(self.combinations)
        candidates = []
        for index in range(max(0, len(self.bundles) - OPEN_BUNDLES), len(self.bundles)):
            bundle = self.bundles[index]
            sampled_count = self._count_codes(bundle.codes, column, self.sample_step)
            factor = sampled_count / max(self.sampled_counts[index], 1)
            if sampled_count <= max_codes and factor * (bundle.bins.shape[1] - 1) <= max_codes:
                candidates.append((factor, index, sampled_count))
        for _, index, sampled_count in sorted(candidates)[:MAX_FULL_SCANS]:
            bundle = self.bundles[index]
            count = self._count_codes(bundle.codes, column, 1)
            if count <= max_codes:
                old_codes, new_bins = np.divmod(self.combinations[:count], MAX_CODES)
                self.bundles[index] = Bundle(
                    [*bundle.feature_indices, feature_index],
                    self.joint_codes.copy(),
                    np.concatenate([bundle.bins.take(old_codes, axis=1), new_bins[None, :]]),
                )
                self.sampled_counts[index] = sampled_count
                return True
        return False


def bundle_features(
    columns: np.ndarray,
    bin_counts: np.ndarray,
    feature_indices: np.ndarray,
    max_codes: int,
    max_bundles: int,
) -> list[Bundle] | None:
    """Pack features into bundles by best-fit decreasing; None if that takes over `max_bundles`.

    `columns` and `bin_counts` are indexed by feature. A bundle of several has at most `max_codes`.
    """
    packer = _Packer(columns.shape[1], max_codes)
    order = np.argsort(-bin_counts[feature_indices], kind="stable")
    for feature_index in feature_indices[order].tolist():
        column = columns[feature_index]
        if packer.add_to_best_bundle(feature_index, column):
            continue
        if len(packer.bundles) == max_bundles:
            return None
        packer.add_bundle(feature_index, column, bin_counts[feature_index])
    return packer.bundles
