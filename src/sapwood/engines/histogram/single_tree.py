"""Growing one decision tree with the histogram engine."""

import numpy as np

from sapwood.engines.histogram.config import MAX_LEAVES, GainCriterion, HistogramConfig
from sapwood.engines.histogram.shard import Shard
from sapwood.engines.histogram.sources import Source
from sapwood.engines.histogram.trainer import open_trainer
from sapwood.engines.histogram.trees import build_classification_tree, build_regression_tree
from sapwood.model.tree import Task, Tree


def grow_single_tree(
    source: Source, config: HistogramConfig, criterion: GainCriterion, task: Task
) -> Tree:
    """Grow a classification or regression tree whose thresholds are bin edges.

    It is one full boosting step on the class indicators, or on y minus its mean.
    """
    with open_trainer(source, config, criterion) as trainer:
        baseline = np.zeros(1) if config.n_classes else trainer.compute_target_means()
        trainer.shards.call_method(Shard.add_baseline, baseline)
        tree = trainer.shards.grow_tree(0, config.seed, 1.0)
        if len(tree.leaves) == MAX_LEAVES:
            raise ValueError(
                f"The tree reached the limit of {MAX_LEAVES:,} leaves; "
                "set max_depth or min_samples_leaf."
            )
        target_sums = tree.sum_negative_gradients[tree.is_leaf] * trainer.weight_scale
        if config.n_classes:
            return build_classification_tree(task, tree, trainer.layout, target_sums)
        squares = trainer.shards.call_and_sum(Shard.sum_squared_residuals, tree.leaves)
    weights = tree.get_leaf_field("sum_hessians") * trainer.weight_scale
    impurities = np.maximum(squares * trainer.weight_scale, 0) / weights
    values = baseline[0] + target_sums[:, 0] / weights
    return build_regression_tree(task, tree, trainer.layout, weights, impurities, values)
