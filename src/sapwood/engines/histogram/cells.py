"""Clearing and merging the cells of bundles, and marginalizing them to a feature's histogram.

Arrays of cells and histograms have shape [channel, 2 × cell] and [channel, 2 × bin]. An array of
cells may hold only some groups; `origin` is then the offset of its first cell among all.
"""

import numpy as np

from sapwood.engines.histogram.layout import pad_bin_count
from sapwood.engines.histogram.storage import EMPTY_CELL, ENTRY_BATCH_SIZE, BinStorage
from sapwood.jit.decorators import Record, inline, routine
from sapwood.jit.intrinsics import skip_elements, to_signed
from sapwood.jit.shuffles import select_middle_cells
from sapwood.jit.simd import VECTOR_WIDTH, Vector, load, load_half, load_pair, store


@inline
def is_bundle_needed(bins: BinStorage, bundle: Record, is_splittable: np.ndarray) -> bool:
    """Return whether a member of `bundle` can be split. Other bundles' cells hold garbage."""
    for member_index in range(bundle.member_start, bundle.member_stop):
        if is_splittable[bins.members[member_index].feature_index]:
            return True
    return False


@routine
def clear_cells(
    bins: BinStorage, groups: np.ndarray, is_splittable: np.ndarray, cells: np.ndarray
) -> bool:
    """Clear the needed bundles of `groups`, whose cells start `cells`; return whether any is."""
    has_needed_bundle = False
    for bundle in bins.bundles[groups[0].start : groups[len(groups) - 1].stop]:
        if not is_bundle_needed(bins, bundle, is_splittable):
            continue
        has_needed_bundle = True
        for channel in range(len(cells)):
            target = skip_elements(cells[channel], 2 * (bundle.cell_offset - groups[0].cell_offset))
            for offset in range(0, 2 * bundle.cell_count, VECTOR_WIDTH):
                store(0, target, offset)
            if bundle.member_stop - bundle.member_start > 1:
                store(0, target, 2 * EMPTY_CELL)
    return has_needed_bundle


@inline
def add_cells(bundle: Record, addend: np.ndarray, cells: np.ndarray, origin: int) -> None:
    """Add one bundle's cells in `addend`, which holds all groups, to those in `cells`."""
    for channel in range(len(cells)):
        source = skip_elements(addend[channel], 2 * bundle.cell_offset)
        target = skip_elements(cells[channel], 2 * (bundle.cell_offset - origin))
        for offset in range(0, 2 * bundle.cell_count, VECTOR_WIDTH):
            store(load(target, offset) + load(source, offset), target, offset)


@inline
def _accumulate_entry(
    running_sum: Vector, entry: Record, cells: np.ndarray, bins: np.ndarray
) -> Vector:
    running_sum += load_pair(cells, entry.cell_offset)
    store(running_sum, bins, entry.bin_offset)
    return running_sum


@inline
def _accumulate_entries(entries: np.ndarray, cells: np.ndarray, bins: np.ndarray) -> None:
    """Store the running sum after every entry, so that no branch depends on where a bin ends."""
    running_sum = load_pair(cells, 0) & 0
    for start in range(0, len(entries), ENTRY_BATCH_SIZE):
        batch = skip_elements(entries, start)
        running_sum = _accumulate_entry(running_sum, batch[0], cells, bins)
        running_sum = _accumulate_entry(running_sum, batch[1], cells, bins)
        running_sum = _accumulate_entry(running_sum, batch[2], cells, bins)
        running_sum = _accumulate_entry(running_sum, batch[3], cells, bins)


@inline
def _accumulate_cells(cell_count: int, cells: np.ndarray, bins: np.ndarray) -> None:
    """Write prefix sums two at a time: sum[i] = sum[i − 2] + cell[i − 1] + cell[i]."""
    previous = running_sums = load_half(cells, 0) & 0
    for offset in range(0, 2 * cell_count, VECTOR_WIDTH):
        first = load_half(cells, offset)
        second = load_half(cells, offset + VECTOR_WIDTH // 2)
        running_sums += first + select_middle_cells(previous, first)
        store(running_sums, bins, offset)
        running_sums += second + select_middle_cells(first, second)
        store(running_sums, bins, offset + VECTOR_WIDTH // 2)
        previous = second


@inline
def marginalize_cells(
    bins: BinStorage,
    member: Record,
    feature: Record,
    cells: np.ndarray,
    cell_offset: int,
    histogram: np.ndarray,
) -> None:
    """Write a member's cumulative histogram, which may lack its most frequent bin.

    Its bundle starts at `cell_offset` in `cells`.
    """
    for channel in range(len(cells)):
        source = skip_elements(cells[channel], 2 * cell_offset)
        target = skip_elements(histogram[channel], 2 * to_signed(feature.bin_offset))
        if member.entry_stop > member.entry_start:
            entries = skip_elements(bins.entries[: member.entry_stop], member.entry_start)
            _accumulate_entries(entries, source, target)
        else:
            _accumulate_cells(pad_bin_count(feature.n_bins), source, target)
