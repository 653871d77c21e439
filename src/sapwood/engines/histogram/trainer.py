"""Preparing a fit: from a source of rows to shards that trees can be grown on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from sapwood.criteria.impurities import EntropyCriterion
from sapwood.criteria.losses import (
    HUBER,
    INDICATOR,
    PINBALL,
    POISSON,
    SOFTMAX,
    TWEEDIE,
    Loss,
    SecondOrderGain,
)
from sapwood.data.keys import key_to_float
from sapwood.data.schema import Schema
from sapwood.engines.histogram.binning import (
    ChunkBinner,
    DatasetStatistics,
    RowSample,
    choose_layout,
    compute_statistics,
    sample_rows,
)
from sapwood.engines.histogram.config import MAX_ROWS, GainCriterion, HistogramConfig
from sapwood.engines.histogram.layout import Layout
from sapwood.engines.histogram.leaf_rows import RADIX_BITS, SIGN_BIT
from sapwood.engines.histogram.penalty import compute_category_penalties, compute_entropy_ratio
from sapwood.engines.histogram.shard import Shard, ShardConfig
from sapwood.engines.histogram.sources import Shards, Source
from sapwood.engines.histogram.state import GrowerCapacity
from sapwood.engines.params import GrowthParams
from sapwood.jit.arithmetic import EPSILON, SMALLEST_NORMAL, find_power_of_two_above
from sapwood.model.model import Model

MAX_BATCH_BINS = 1 << 21  # in the histograms of one batch of split tasks
MAX_SCALED_WEIGHT = 2.0**64  # keeps squared gradient sums finite
MIN_WEIGHT_FRACTION = 0.01  # of the mean weight; lighter rows do not lower `min_weight_leaf`
TWEEDIE_HESSIAN_FRACTION = 0.5  # of that of `min_samples_leaf` average rows; a leaf's minimum
RESIDUAL_SMOOTHING = 0.01  # as a fraction of the median non-zero deviation of y


class HistogramTrainer(NamedTuple):
    """A fit in progress. What it computes does not depend on how the rows are sharded."""

    config: HistogramConfig
    statistics: DatasetStatistics
    layout: Layout
    shards: Shards
    weight_scale: float  # the shards hold the sample weights divided by this
    set_weights: np.ndarray  # of the training set and any validation set, as the shards hold them

    @property
    def weight_step(self) -> float:
        """The quantization step at which the shards' weights add exactly."""
        max_weight = self.statistics.max_weight / self.weight_scale
        return float(find_power_of_two_above(max_weight * self.statistics.n_rows)) * EPSILON

    def compute_target_means(self) -> np.ndarray:
        """Return each class's fraction of the training weight, or the weighted mean of y."""
        weight_step = self.weight_step
        n_classes = self.config.n_classes
        if n_classes:
            weights = self.shards.call_and_sum(Shard.sum_class_weights, n_classes, weight_step)
            return np.asarray(weights / weights.sum())
        min_y = self.statistics.min_y
        y_range = max(self.statistics.max_y - min_y, 1e-100)
        target_step = weight_step * float(find_power_of_two_above(y_range))
        weight, target_sum = self.shards.call_and_sum(
            Shard.sum_targets, min_y, weight_step, target_step
        )
        return np.array([min_y + target_sum / weight])

    def compute_residual_quantiles(self, leaves: np.ndarray, quantile: float) -> np.ndarray:
        """Return each leaf's exact weighted quantile of the residuals.

        This is a radix select on the residuals' order keys, so shards only report sums.
        """
        weight_step = self.weight_step
        prefixes = np.zeros(len(leaves), np.int64)
        ranks = None  # by leaf: the quantile's cumulative weight among the keys with its prefix
        for shift in range(64 - RADIX_BITS, -1, -RADIX_BITS):
            weights = self.shards.call_and_sum(
                Shard.sum_digit_weights, leaves, prefixes, shift, weight_step
            )
            cumulative_weights = np.cumsum(weights, axis=1)
            if ranks is None:
                ranks = cumulative_weights[:, -1] * quantile
            digits = (cumulative_weights < ranks[:, None]).sum(axis=1)
            ranks = ranks - (cumulative_weights - weights)[np.arange(len(leaves)), digits]
            prefixes |= digits << shift
        return np.nan_to_num(key_to_float(prefixes ^ SIGN_BIT))


def _choose_weight_scale(weights: np.ndarray, max_weight: float, is_boosting: bool) -> float:
    """Return the weight of a typical row, so that no threshold depends on the weights' unit."""
    median = float(np.median(weights))
    scale = max(median, max_weight / MAX_SCALED_WEIGHT)
    # A single tree reports class weights, which only a power of two leaves exact.
    return scale if is_boosting else float(find_power_of_two_above(scale)) / 2


def _scale_loss(loss: Loss, sample: RowSample) -> Loss:
    """Set the parameters that are in the unit of y, robustly to both ties and outliers."""
    if loss.kind not in (PINBALL, HUBER):
        return loss
    residuals = sample.y - sample.offset
    deviations = np.abs(residuals - np.median(residuals))
    deviations = deviations[deviations > 0]
    typical_deviation = float(np.median(deviations)) if len(deviations) else 0.0
    return loss._replace(
        residual_smoothing=max(RESIDUAL_SMOOTHING * typical_deviation, SMALLEST_NORMAL),
        delta=loss.delta or typical_deviation or 1.0,
    )


def _adapt_growth_params(
    config: HistogramConfig,
    criterion: GainCriterion | None,
    schema: Schema,
    statistics: DatasetStatistics,
    sample: RowSample,
    weight_scale: float,
) -> GrowthParams:
    """Convert the parameters to scaled weights, and add the categorical penalties."""
    params = config.growth_params
    sample = sample._replace(weights=sample.weights / weight_scale)
    penalties = compute_category_penalties(schema, sample, config.n_classes)
    if isinstance(criterion, EntropyCriterion):
        penalties *= compute_entropy_ratio(sample)
    min_row_weight = max(
        statistics.min_weight / weight_scale, MIN_WEIGHT_FRACTION * float(sample.weights.mean())
    )
    min_weight_leaf = params.min_weight_leaf * min_row_weight
    smoothing = params.category_smoothing
    if config.loss.kind in (POISSON, TWEEDIE):  # their hessians are in a power of the unit of y
        exponent = 2 - config.loss.power if config.loss.kind == TWEEDIE else 1
        hessian = max(float(sample.y.mean()), statistics.max_y / statistics.n_rows) ** exponent
        smoothing *= hessian
        if config.loss.kind == TWEEDIE:
            # Otherwise leaves of zeros drive their raw predictions towards minus infinity.
            leaf_weight = params.min_samples_leaf * float(sample.weights.mean())
            min_weight_leaf = TWEEDIE_HESSIAN_FRACTION * leaf_weight * hessian
    return params._replace(
        l2_regularization=params.l2_regularization / weight_scale,
        min_weight_leaf=min_weight_leaf,
        category_smoothing=smoothing,
        feature_penalties=penalties,
    )


@contextmanager
def open_trainer(
    source: Source,
    config: HistogramConfig,
    criterion: GainCriterion | None = None,
    initial_model: Model | None = None,
) -> Iterator[HistogramTrainer]:
    """Bin the source's rows, and hold them for the duration of a `with` block.

    `criterion` is a single tree's impurity, or None for boosting's second-order gain. The raw
    predictions start from the rows' offset plus those of `initial_model`.
    """
    statistics, offsets = compute_statistics(source, config.n_classes)
    n_rows = int(statistics.stratum_counts.sum())
    if not 0 < n_rows <= MAX_ROWS:
        raise ValueError(
            f"X has {n_rows:,} rows with weight; histogram trees need 1 to {MAX_ROWS:,}."
        )

    sample = sample_rows(source, statistics, offsets, config.seed)
    weight_scale = _choose_weight_scale(sample.weights, statistics.max_weight, criterion is None)
    params = _adapt_growth_params(
        config, criterion, source.schema, statistics, sample, weight_scale
    )
    loss = _scale_loss(config.loss, sample)
    config = config._replace(loss=loss)
    # Last, because it sorts each feature of the sample in place.
    layout = choose_layout(
        source.schema,
        statistics,
        sample.keys,
        config.max_bins,
        params.min_samples_leaf,
        source.n_threads,
    )
    del sample  # up to 128 MB, which this generator would hold for the whole fit

    n_channels = config.n_classes if loss.kind == INDICATOR else 1
    max_batch_size = MAX_BATCH_BINS // (layout.histogram_size * n_channels)
    batch_size = max(1, min(source.batch_size, max_batch_size))
    shard_config = ShardConfig(
        loss,
        SecondOrderGain(params.l2_regularization) if criterion is None else criterion,
        GrowerCapacity(layout, params, n_rows, n_channels, batch_size),
        n_outputs=config.n_classes if loss.kind == SOFTMAX else 1,
        subsample=config.subsample,
        reorders_rows=config.reorders_rows,
    )
    validation_fraction = config.validation_fraction
    if validation_fraction >= 1:  # a row count
        validation_fraction /= n_rows
    binner = ChunkBinner(
        layout,
        validation_fraction,
        config.has_validation_set,
        config.seed,
        initial_model,
        source.n_threads,
        weight_scale,
    )
    with source.open_shards(binner, offsets, shard_config) as shards:
        set_weights = shards.call_and_sum(Shard.sum_set_weights)
        if not set_weights.all():
            raise ValueError(
                f"{n_rows:,} rows are too few for a training set and a validation set for early "
                "stopping; change validation_fraction or set early_stopping=False."
            )
        yield HistogramTrainer(config, statistics, layout, shards, weight_scale, set_weights)
