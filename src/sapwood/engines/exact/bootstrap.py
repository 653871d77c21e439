"""The bootstrap samples of a forest's trees."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from sapwood.engines.exact.random_draws import draw_index
from sapwood.engines.exact.row_hash import hash_rows
from sapwood.engines.exact.trainer import TreeTrainer, WeightedSubset
from sapwood.jit.decorators import kernel
from sapwood.jit.intrinsics import to_unsigned

HEAVY_ROW_DRAWS = 2  # a row that expects more draws than this is seldom out of bag by chance
HOLDOUT_PERIOD = 20  # so it is held out of one tree in this many, by the tree's seed


@kernel
def _draw_and_compact(
    order: np.ndarray, draw_count: int, seed: int, counts: np.ndarray, indices: np.ndarray
) -> int:
    """Add `draw_count` uniform draws from `order` to `counts`, and return how many rows have any.

    Those rows are written to the front of `indices`, and their counts to the front of `counts`.
    """
    for draw in range(draw_count):
        counts[order[to_unsigned(draw_index(~seed, draw, len(order)))]] += 1
    drawn_count = 0
    for row in range(len(counts)):  # branch-free, because the branch would be unpredictable
        count = counts[row]
        indices[to_unsigned(drawn_count)] = row
        counts[to_unsigned(drawn_count)] = count
        drawn_count += count > 0
    return drawn_count


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Draws rows in proportion to their weights, by default with replacement.

    A heavy row would be drawn for every tree and never be scored out of bag. So heavy rows are
    held out in rotation, and drawn more often for the other trees to compensate.

    The fields' names are keys of the model file.
    """

    order: np.ndarray  # the rows with nonzero weight, sorted by a hash of their contents
    n_rows: int
    n_draws: int
    shares: np.ndarray | None = None  # the probabilities of the rows in `order`; None if uniform
    checksum: int = 0  # of those rows and their weights
    by_rank: bool = False  # whether the hash is of the targets' ranks instead of their values
    with_replacement: bool = True

    @classmethod
    def from_subset(
        cls, trainer: TreeTrainer, subset: WeightedSubset, n_draws: int, by_rank: bool = True
    ) -> Self:
        """Build the bootstrap that makes `n_draws` draws from `subset` for each tree."""
        hashes = hash_rows(trainer, subset._replace(weights=None), by_rank)
        weights = subset.weights
        if weights is None or weights.min() == weights.max():
            permutation = np.argsort(hashes)
            probabilities = None
        else:
            permutation = np.lexsort((weights, hashes))
            probabilities = weights[permutation] / weights[permutation].sum()
        order = subset.indices[permutation]
        checksum = zlib.crc32(hashes[permutation].data)
        if probabilities is not None:
            checksum = zlib.crc32(probabilities.data, checksum)
        if by_rank:  # different targets can have the same ranks
            values = trainer.config.targets.values[:, order] + 0.0  # turns -0.0 into 0.0
            checksum = zlib.crc32(values.tobytes(), checksum)
        return cls(order, trainer.table.n_rows, n_draws, probabilities, checksum, by_rank)

    def draw_subset(self, seed: int) -> WeightedSubset:
        """Return one tree's rows, weighted by how often each was drawn."""
        if not self.with_replacement:
            return WeightedSubset(self._draw_distinct_rows(seed), None, seed)
        counts = np.zeros(self.n_rows, np.uint32)
        indices = np.empty(self.n_rows, np.uint32)
        uniform_draw_count = self.n_draws
        if self.shares is not None:
            counts[self.order] = self._draw_weighted_counts(self.shares, seed)
            uniform_draw_count = 0
        drawn_count = _draw_and_compact(self.order, uniform_draw_count, seed, counts, indices)
        return WeightedSubset(indices[:drawn_count], counts[:drawn_count].astype(np.float64), seed)

    def _draw_distinct_rows(self, seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        draws = rng.choice(len(self.order), self.n_draws, False, self.shares, shuffle=False)
        return np.sort(self.order[draws])

    def _draw_weighted_counts(self, probabilities: np.ndarray, seed: int) -> np.ndarray:
        heavy_rows = np.flatnonzero(probabilities * self.n_draws > HEAVY_ROW_DRAWS)
        is_held_out = (np.arange(len(heavy_rows)) + seed) % HOLDOUT_PERIOD == 0
        weights = probabilities.copy()
        weights[heavy_rows] *= np.where(is_held_out, 0.0, HOLDOUT_PERIOD / (HOLDOUT_PERIOD - 1))
        return np.random.default_rng(seed).multinomial(self.n_draws, weights / weights.sum())

    def draw_indices(self, seed: int) -> np.ndarray:
        """Return one tree's row indices, each repeated as often as it was drawn."""
        indices, counts, _ = self.draw_subset(seed)
        return np.repeat(indices, 1 if counts is None else counts.astype(np.intp)).astype(np.int32)

    def get_out_of_bag_indices(self, seed: int) -> np.ndarray:
        """Return the rows of `order` that a tree did not draw."""
        is_drawn = np.zeros(self.n_rows, np.bool_)
        is_drawn[self.draw_subset(seed).indices] = True
        return self.order[~is_drawn[self.order]]
