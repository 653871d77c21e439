"""C4.5's error-based pruning, with subtree replacement and subtree raising.

From the leaves up, a node becomes a leaf, is replaced by its heaviest child, or stays, whichever
has the fewest estimated errors. Rows are routed again as the tree changes, since a raised subtree
receives its siblings' rows. The traversal has an explicit stack, because trees can be very deep.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.data.bins import BinnedData, get_key
from sapwood.data.keys import MISSING
from sapwood.engines.exact.splitter.c45 import C45_TOLERANCE
from sapwood.engines.exact.trainer import TreeTrainer, WeightedSubset
from sapwood.jit.arithmetic import EPSILON, find_power_of_two_above, quantize_to_step
from sapwood.jit.decorators import Record, inline, kernel, routine
from sapwood.jit.intrinsics import to_reference
from sapwood.model.nodes import ALL_BRANCHES, CLASS_WEIGHT
from sapwood.model.topology import counts_to_offsets
from sapwood.model.tree import Tree
from sapwood.predict.route import find_branch
from sapwood.prune.error_estimate import (
    PRUNE_TOLERANCE,
    estimate_errors,
    normalize_costs,
    resolve_confidence,
)

PRUNE, EVALUATE, RECORD = range(3)  # the modes of a traversal
ENTERING, CHILDREN_DONE, RAISING_EVALUATED = range(3)  # the stages of a stack frame
# Untouched memory pages cost nothing, whereas a full buffer means starting again.
INITIAL_BUFFER_FACTOR = 16

STACK_FRAME = np.dtype(
    [
        ("link", np.int64),  # the index in `links` of the link to its node
        ("start", np.int64),  # its range of `instances`
        ("stop", np.int64),
        ("free_offset", np.int64),  # `instances` is unused from here
        ("caller", np.int64),  # the frame that receives its estimated errors
        ("mode", np.int64),
        ("stage", np.int64),
        ("heaviest_link", np.int64),  # to the child with the most weight
        ("callee_errors", np.float64),  # summed over the frames that it has pushed
        ("subtree_errors", np.float64),  # if the node stays as it is
    ]
)
BRANCH = np.dtype(
    [
        ("start", np.int64),  # its range of `instances`
        ("stop", np.int64),
        ("known_count", np.int64),  # of the instances that take only this branch
        ("weight", np.float64),
        ("fraction", np.float64),  # that it gets of an instance whose value is missing
    ]
)
# A row, or the fraction of one that reaches a node.
INSTANCE = np.dtype([("sample_index", np.int32), ("branch", np.int32), ("weight", np.float64)])
OUTPUT_COUNTS = np.dtype([("nodes", np.int64), ("leaves", np.int64), ("entries", np.int64)])


class PrunerState(NamedTuple):
    """A tree whose links can change, its training rows, and the buffers for the result."""

    data: BinnedData
    labels: np.ndarray
    normalized_costs: np.ndarray  # [true class, predicted class]; empty for zero-one loss
    nodes: np.ndarray
    routes: np.ndarray
    route_starts: np.ndarray
    links: np.ndarray  # node indices: the root, then each node's children
    link_offsets: np.ndarray  # by node: where its children start in `links`
    confidence: float
    z_score: float
    weight_step: float  # weights are quantized to this, so that their sums are exact
    allows_raising: bool
    instances: np.ndarray  # of INSTANCE
    stack: np.ndarray  # of STACK_FRAME
    branches: np.ndarray  # of BRANCH, for the latest partition
    class_weights: np.ndarray  # of the latest leaf estimate
    remaining_nodes: np.ndarray  # in preorder
    leaf_row_counts: np.ndarray
    leaf_entry_counts: np.ndarray
    entries: np.ndarray  # of CLASS_WEIGHT
    output_counts: Record  # of OUTPUT_COUNTS


@routine
def _estimate_leaf_errors(pruner: PrunerState, frame: Record) -> float:
    """Sum the frame's instances into `class_weights`, and return their estimated errors."""
    class_weights = pruner.class_weights
    instances = pruner.instances
    labels = pruner.labels
    for label in range(len(class_weights)):
        class_weights[label] = 0.0
    for position in range(frame.start, frame.stop):
        class_weights[labels[instances[position].sample_index]] += instances[position].weight
    weight = 0.0
    majority_weight = 0.0
    for label in range(len(class_weights)):
        weight += class_weights[label]
        majority_weight = max(majority_weight, class_weights[label])
    errors = np.inf if len(pruner.normalized_costs) else weight - majority_weight
    for predicted_label in range(len(pruner.normalized_costs)):
        cost = 0.0
        for label in range(len(class_weights)):
            cost += class_weights[label] * pruner.normalized_costs[label, predicted_label]
        errors = min(errors, cost)
    return estimate_errors(weight, errors, pruner.confidence, pruner.z_score)


@inline
def _record_leaf(pruner: PrunerState, frame: Record) -> None:
    counts = pruner.output_counts
    first_entry = counts.entries
    for label in range(len(pruner.class_weights)):
        if pruner.class_weights[label]:
            entry = pruner.entries[counts.entries]
            entry.label = label
            entry.weight = pruner.class_weights[label]
            counts.entries += 1
    pruner.leaf_row_counts[counts.leaves] = frame.stop - frame.start
    pruner.leaf_entry_counts[counts.leaves] = counts.entries - first_entry
    counts.leaves += 1


@inline
def _assign_branches(pruner: PrunerState, frame: Record, node: int) -> tuple[int, float]:
    """Set each instance's branch, and each branch's `known_count` and weight.

    Returns the number of instances that take every branch, and the weight of the others.
    """
    split = pruner.nodes[node]
    instances = pruner.instances
    branches = pruner.branches
    data = pruner.data
    route_start, route_stop = pruner.route_starts[node], pruner.route_starts[node + 1]
    for branch_index in range(split.n_children):
        branches[branch_index].known_count = 0
        branches[branch_index].weight = 0.0
    fractional_count = 0
    known_weight = 0.0
    saw_missing = False
    for position in range(frame.start, frame.stop):
        instance = instances[position]
        key = get_key(data, instance.sample_index, split.feature)
        instance.branch = find_branch(split, pruner.routes, route_start, route_stop, key)
        saw_missing |= key == MISSING
        if instance.branch == ALL_BRANCHES:
            fractional_count += 1
        else:
            known_weight += instance.weight
            branch = branches[instance.branch]
            branch.known_count += 1
            branch.weight += instance.weight
    split.saw_missing = saw_missing  # the RECORD traversal writes the final value
    return fractional_count, known_weight


@inline
def _partition_instances(pruner: PrunerState, frame: Record, node: int) -> int:
    """Distribute the frame's instances to `branches`, by counting sort into the free space.

    Returns the new free offset, or -1 if the buffer is full.
    """
    branch_count = pruner.nodes[node].n_children
    instances = pruner.instances
    branches = pruner.branches
    fractional_count, known_weight = _assign_branches(pruner, frame, node)
    free_offset = frame.free_offset
    for branch_index in range(branch_count):
        branch = branches[branch_index]
        has_known_weight = known_weight >= C45_TOLERANCE
        branch.fraction = branch.weight / known_weight if has_known_weight else 1 / branch_count
        branch.start = branch.stop = free_offset
        free_offset += branch.known_count
        if branch.fraction > C45_TOLERANCE:
            free_offset += fractional_count
    if free_offset > len(instances):
        return -1

    for position in range(frame.start, frame.stop):
        instance = instances[position]
        if instance.branch != ALL_BRANCHES:
            instances[branches[instance.branch].stop] = instance
            branches[instance.branch].stop += 1
            continue
        for branch_index in range(branch_count):
            branch = branches[branch_index]
            if branch.fraction > C45_TOLERANCE:
                weight = quantize_to_step(instance.weight * branch.fraction, pruner.weight_step)
                instances[branch.stop].sample_index = instance.sample_index
                instances[branch.stop].weight = weight
                branch.stop += 1
                branch.weight += weight
    if fractional_count:
        return free_offset

    # The result is a permutation of the frame's instances, so it can overwrite them.
    distance = frame.free_offset - frame.start
    for position in range(frame.start, frame.stop):
        instances[position] = instances[position + distance]
    for branch_index in range(branch_count):
        branches[branch_index].start -= distance
        branches[branch_index].stop -= distance
    return frame.free_offset


@inline
def _init_frame(
    frame: Record, caller: int, link: int, instance_range: Record, free_offset: int, mode: int
) -> None:
    """Set up a stack frame for the instances of `instance_range`, a BRANCH or a STACK_FRAME."""
    frame.link = link
    frame.start = instance_range.start
    frame.stop = instance_range.stop
    frame.free_offset = free_offset
    frame.caller = caller
    frame.mode = mode
    frame.stage = ENTERING


@inline
def _push_children(pruner: PrunerState, stack_size: int, node: int, free_offset: int) -> int:
    """Push a frame for each child of the top frame, the first on top; return the new stack size."""
    frame = pruner.stack[stack_size - 1]
    branch_count = pruner.nodes[node].n_children
    max_weight = 0.0
    for branch_index in range(branch_count):
        branch = pruner.branches[branch_index]
        link = pruner.link_offsets[node] + branch_index
        child_frame = pruner.stack[stack_size + branch_count - 1 - branch_index]
        _init_frame(child_frame, stack_size - 1, link, branch, free_offset, frame.mode)
        if branch.weight > max_weight - C45_TOLERANCE:
            frame.heaviest_link = link
            max_weight = branch.weight
    frame.stage = CHILDREN_DONE
    frame.callee_errors = 0.0
    return stack_size + branch_count


@kernel
def _traverse_tree(pruner_by_value: PrunerState, n_rows: int, mode: int) -> bool:
    """Route the rows through the tree in post-order. Return False if `instances` is too small."""
    pruner = to_reference(pruner_by_value)
    stack = pruner.stack
    stack[0].start = 0
    stack[0].stop = n_rows
    _init_frame(stack[0], 0, 0, stack[0], n_rows, mode)
    stack_size = 1
    while stack_size:
        frame = stack[stack_size - 1]
        node = pruner.links[frame.link]
        if frame.stage == ENTERING and frame.mode == RECORD:
            pruner.remaining_nodes[pruner.output_counts.nodes] = node
            pruner.output_counts.nodes += 1

        if not pruner.nodes[node].n_children:
            errors = _estimate_leaf_errors(pruner, frame)
            if frame.mode == RECORD:
                _record_leaf(pruner, frame)
        elif frame.stage == ENTERING:
            free_offset = _partition_instances(pruner, frame, node)
            if free_offset < 0:
                return False
            stack_size = _push_children(pruner, stack_size, node, free_offset)
            continue
        elif frame.mode != PRUNE:
            errors = frame.callee_errors
        elif frame.stage == CHILDREN_DONE:
            frame.stage = RAISING_EVALUATED
            frame.subtree_errors = frame.callee_errors
            frame.callee_errors = np.inf
            link = frame.heaviest_link
            # Raising a leaf would be the same as becoming one.
            if pruner.allows_raising and pruner.nodes[pruner.links[link]].n_children:
                callee = stack[stack_size]
                _init_frame(callee, stack_size - 1, link, frame, frame.free_offset, EVALUATE)
                frame.callee_errors = 0.0
                stack_size += 1
            continue
        else:
            errors = _estimate_leaf_errors(pruner, frame)
            raised_errors = frame.callee_errors
            tolerance = PRUNE_TOLERANCE + C45_TOLERANCE
            if errors <= min(frame.subtree_errors, raised_errors) + tolerance:
                pruner.nodes[node].n_children = 0
            elif raised_errors <= frame.subtree_errors + tolerance:
                pruner.links[frame.link] = pruner.links[frame.heaviest_link]
                frame.stage = ENTERING  # the raised subtree has new rows, so it is pruned again
                continue
            else:
                errors = frame.subtree_errors
        stack_size -= 1
        stack[frame.caller].callee_errors += errors
    return True


def scale_weights_to_rows(trainer: TreeTrainer, subset: WeightedSubset) -> TreeTrainer:
    """Return a trainer whose `cost_class_weights` turn the weights of `subset` into row counts.

    Integer weights are counts already. Any others are relative, and get a mean of 1.
    """
    if subset.weights is None or (subset.weights == np.rint(subset.weights)).all():
        return trainer
    factors = np.full(trainer.task.class_starts[-1], len(subset.indices) / subset.total_weight)
    if trainer.cost_class_weights is not None:
        factors *= trainer.cost_class_weights
    return replace(trainer, cost_class_weights=factors)


def _create_pruner(
    trainer: TreeTrainer,
    subset: WeightedSubset,
    tree: Tree,
    confidence: float,
    costs: np.ndarray | None,
    buffer_size: int,
) -> PrunerState:
    """Create a pruner whose `instances` start with the rows of `subset`."""
    weight_step = float(find_power_of_two_above(subset.total_weight)) * EPSILON
    instances = np.empty(buffer_size, INSTANCE)
    root_instances = instances[: len(subset.indices)]
    root_instances["sample_index"] = subset.indices
    if subset.weights is None:
        root_instances["weight"] = 1.0
    else:
        weights = quantize_to_step(subset.weights, weight_step)
        root_instances["weight"] = np.maximum(weights, weight_step)
    node_count = len(tree.nodes)
    class_count = tree.task.class_starts[-1]
    confidence, z_score = resolve_confidence(confidence)
    return PrunerState(
        data=trainer.config.data,
        labels=trainer.config.targets.labels[0],
        normalized_costs=normalize_costs(costs),
        nodes=tree.nodes.copy(),
        routes=tree.routes,
        route_starts=tree.route_starts,
        links=np.append(0, tree.list_all_children()),
        link_offsets=counts_to_offsets(tree.nodes["n_children"]) + 1,
        confidence=confidence,
        z_score=z_score,
        weight_step=weight_step,
        allows_raising=not len(tree.bounds),
        instances=instances,
        stack=np.empty(node_count + 2, STACK_FRAME),
        branches=np.empty(tree.nodes["n_children"].max(), BRANCH),
        class_weights=np.empty(class_count),
        remaining_nodes=np.empty(node_count, np.int64),
        leaf_row_counts=np.empty(node_count, np.int32),
        leaf_entry_counts=np.empty(node_count, np.int32),
        entries=np.empty(node_count * class_count, CLASS_WEIGHT),
        output_counts=np.zeros(1, OUTPUT_COUNTS)[0],
    )


def _extract_pruned_tree(pruner: PrunerState, tree: Tree) -> Tree:
    """Return the remaining nodes of `tree`, with the rows that its leaves now hold."""
    node_count, leaf_count, entry_count = pruner.output_counts.item()
    remaining = pruner.remaining_nodes[:node_count]
    pruned = tree.select_nodes(remaining, pruner.nodes["n_children"][remaining] == 0)
    pruned.nodes["saw_missing"] = pruner.nodes["saw_missing"][remaining] & ~pruned.is_leaf
    return replace(
        pruned,
        n_rows=pruner.leaf_row_counts[:leaf_count].copy(),
        n_entries=pruner.leaf_entry_counts[:leaf_count].copy(),
        entries=pruner.entries[:entry_count].copy(),
    )


def prune_pessimistically(
    trainer: TreeTrainer,
    subset: WeightedSubset,
    tree: Tree,
    confidence: float,
    costs: np.ndarray | None = None,
) -> Tree:
    """Return `tree` after C4.5's pruning. With monotonic constraints, no subtree is raised."""
    subset = trainer.apply_cost_weights(subset)
    n_rows = len(subset.indices)
    buffer_size = INITIAL_BUFFER_FACTOR * n_rows
    while True:
        pruner = _create_pruner(trainer, subset, tree, confidence, costs, buffer_size)
        if _traverse_tree(pruner, n_rows, PRUNE) and _traverse_tree(pruner, n_rows, RECORD):
            return trainer.remove_cost_weights(_extract_pruned_tree(pruner, tree))
        buffer_size *= 4
