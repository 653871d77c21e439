"""Growing and pruning the subtrees below a forced split, with the limits of the whole tree."""

from dataclasses import replace

import numpy as np

from sapwood.engines.exact.branch_statistics import NodeRows, Split, partition_node_rows
from sapwood.engines.exact.grower_state import STACK_RECORD
from sapwood.engines.exact.node_search import NodeContext
from sapwood.engines.exact.partition import SampleIndexBuffer
from sapwood.engines.exact.scheduler import grow_roots
from sapwood.engines.exact.trainer import WeightedSubset
from sapwood.explain.splits.candidate import Candidate
from sapwood.explain.splits.departures import create_forced_contexts, get_node_bounds
from sapwood.explain.splits.replay import FitReplay
from sapwood.model.topology import concatenate_records
from sapwood.model.tree import Tree, split_concatenated_trees
from sapwood.prune.cost_complexity import compute_pruning_path, prune_at_alpha
from sapwood.prune.cross_validation import SubtreeSequence
from sapwood.prune.scoring import Scorer, build_classification_scorer, build_regression_scorer
from sapwood.tree.base_cart import prune_by_error_estimate
from sapwood.tree.base_tree import choose_thread_count


def _get_weights(subset: WeightedSubset) -> np.ndarray:
    return np.ones(len(subset.indices)) if subset.weights is None else subset.weights


def build_subtree_sequence(
    replay: FitReplay, tree: Tree, subset: WeightedSubset
) -> SubtreeSequence:
    """Rank the subtrees of `tree`, which was grown on `subset`, as `prune="cv"` does."""
    scorer: Scorer
    if tree.is_classifier:
        scoring = replay.parameters.get("prune_scoring")
        scorer = build_classification_scorer(tree, replay.setup.decision, scoring)
    else:
        all_rows = replay.setup.subset
        scorer = build_regression_scorer(
            replay.trainer, replay.tree, all_rows.indices, _get_weights(all_rows)
        )
        scorer = replace(scorer, discounts_outliers=replay.edits.min_samples_leaf is not None)
    risk = scorer.compute_risk(tree, subset.indices, _get_weights(subset))
    path = compute_pruning_path(tree, risk.as_leaf, risk.decreases)
    return SubtreeSequence(tree, path.node_alphas)


def _compute_child_bounds(replay: FitReplay, node: int, candidate: Candidate) -> np.ndarray:
    """Return the monotonic bounds of each branch, by the grower's rule."""
    bounds = get_node_bounds(replay, [node] * candidate.split.n_children)
    constraint = replay.searcher.config.params.monotonic_constraints[candidate.split.feature]
    if constraint:
        values = [
            branch.totals[0] / (branch.weight if replay.tree.is_classifier else 1.0)
            for branch in candidate.branches
        ]
        lesser, greater = (0, 1) if constraint > 0 else (1, 0)
        bounds[lesser, 1] = bounds[greater, 0] = np.clip(np.mean(values), *bounds[0])
    return bounds


def _grow_children(
    replay: FitReplay, node: int, child_rows: list[NodeRows], contexts: list[NodeContext]
) -> list[Tree]:
    config = replay.searcher.config
    if max_leaf_nodes := config.params.max_leaf_nodes:
        is_leaf = replay.tree.is_leaf
        other_leaf_count = is_leaf.sum() - is_leaf[node : replay.tree.topology.end[node]].sum()
        # The grower counts its roots as one leaf.
        remaining_count = max(1, int(max_leaf_nodes - other_leaf_count - len(child_rows) + 1))
        config = config._replace(params=config.params._replace(max_leaf_nodes=remaining_count))

    # The first branch goes on top of the stack, and last in the index buffer.
    child_rows = child_rows[::-1]
    roots = np.zeros(len(child_rows), STACK_RECORD)
    row_counts = [len(rows.indices) for rows in child_rows]
    roots["stop"] = np.cumsum(row_counts)
    roots["start"] = roots["stop"] - row_counts
    roots["sibling_count"] = 1
    roots[list(NodeContext._fields)] = list(map(tuple, reversed(contexts)))
    index_buffer = SampleIndexBuffer(*map(np.concatenate, zip(*child_rows, strict=True)))
    trainer = replay.trainer
    n_threads = choose_thread_count(trainer.table, replay.estimator.n_jobs)
    concatenated = trainer.assemble_tree(grow_roots(config, index_buffer, roots, n_threads))
    return split_concatenated_trees(trainer.remove_cost_weights(concatenated))


def _prune_child(replay: FitReplay, child: Tree, rows: NodeRows) -> Tree:
    all_rows = replay.setup.subset
    subset = all_rows.select_rows(np.isin(all_rows.indices, rows.indices))
    # An alpha is a risk per unit of the whole tree's weight.
    alpha_scale = all_rows.total_weight / subset.total_weight
    child = prune_at_alpha(child, replay.parameters.get("ccp_alpha", 0.0) * alpha_scale)
    if replay.edits.alpha is not None:
        return build_subtree_sequence(replay, child, subset).build_subtree(
            replay.edits.alpha * alpha_scale
        )
    if replay.parameters.get("prune") == "pessimistic":
        return prune_by_error_estimate(replay.setup, subset, child)
    return child


def _split_leaf(tree: Tree, leaf: int, split: Split, children: list[Tree]) -> Tree:
    """Return `tree` with `split` at `leaf`, and `children` below it."""

    def replace_slice(name: str, start: int, stop: int, *inserted: np.ndarray) -> np.ndarray:
        array = getattr(tree, name)
        child_arrays = [getattr(child, name) for child in children]
        return concatenate_records([array[:start], *inserted, *child_arrays, array[stop:]])

    if tree.criterion_info.uses_median:  # every node has statistics, so the leaf's own remain
        start = stop = leaf + 1
    else:
        start = int(tree.is_leaf[:leaf].sum())
        stop = start + 1
    route_start = tree.route_starts[leaf]
    return Tree(
        tree.task,
        nodes=replace_slice("nodes", leaf, leaf + 1, np.array([split[:-1]], tree.nodes.dtype)),
        routes=replace_slice("routes", route_start, route_start, split.routes),
        n_rows=replace_slice("n_rows", start, stop),
        n_entries=replace_slice("n_entries", start, stop),
        entries=replace_slice("entries", tree.n_entries[:start].sum(), tree.n_entries[:stop].sum()),
        moments=replace_slice("moments", start, stop),
        bounds=replace_slice("bounds", leaf + 1, leaf + 1),
    )


def grow_forced_subtree(replay: FitReplay, node: int, candidate: Candidate) -> Tree:
    """Return the tree with the split of `candidate` at `node`, and new subtrees below it."""
    tree = replay.tree
    split = candidate.split
    child_rows = partition_node_rows(replay.trainer.config.data, split, replay.find_node_rows(node))
    contexts = create_forced_contexts(
        replay.searcher.root_context.seed,
        int(tree.topology.depth[node]) + 1,
        _compute_child_bounds(replay, node, candidate),
    )
    children = _grow_children(replay, node, child_rows, contexts)
    children = [
        _prune_child(replay, child, rows) for child, rows in zip(children, child_rows, strict=True)
    ]
    collapsed = tree.collapse_nodes(np.arange(len(tree.nodes)) == node)
    return _split_leaf(collapsed, node, split, children)
