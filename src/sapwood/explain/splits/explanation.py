"""`explain_splits` and its result."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sapwood.data.table import Table
from sapwood.explain.result import Block, Paragraph, Result
from sapwood.explain.splits.candidate import Candidate
from sapwood.explain.splits.custom_split import evaluate_custom_split
from sapwood.explain.splits.node import NodeExplanation
from sapwood.explain.splits.reasons import describe_score
from sapwood.explain.splits.replay import FitReplay
from sapwood.explain.splits.thresholds import Thresholds, list_thresholds
from sapwood.explain.splits.verification import explain_node
from sapwood.explain.summary import list_class_names
from sapwood.tree.base_tree import BaseTree
from sapwood.utils.typing import MatrixLike, TargetLike, WeightLike
from sapwood.utils.validation import check_optional_integer


class SplitExplanation(Result):
    """The explained nodes of one tree. A node that is not printed is searched on first use.

    Attributes
    ----------
    criterion : str
        The criterion by which the tree chose its splits.
    numbers : list of int
        The indices of the selected nodes, in preorder.
    nodes : list of NodeExplanation
        The explanations of those nodes.

    Examples
    --------
    >>> import sapwood
    >>> X, y = {"weight": [7, 8, 15, 20]}, ["cat", "cat", "dog", "dog"]
    >>> splits = sapwood.explain_splits(sapwood.DecisionTreeClassifier().fit(X, y), X, y)
    >>> [node.outcome for node in splits.nodes]
    ['split', 'stopped', 'stopped']
    >>> round(splits.score("weight <= 7").score, 4)
    0.1667
    """

    def __init__(
        self,
        replay: FitReplay,
        node_indices: np.ndarray,
        max_nodes: int | None,
        max_candidates: int | None,
        compares_criteria: bool,
    ) -> None:
        self._replay = replay
        self._max_candidates = max_candidates
        self._compares_criteria = compares_criteria
        self._explanations: dict[int, NodeExplanation] = {}
        self.criterion: str = replay.criterion.name
        self.numbers: list[int] = node_indices.tolist()
        depths = replay.tree.topology.depth[node_indices]
        shallowest_nodes = node_indices[np.argsort(depths, kind="stable")[:max_nodes]]
        self._printed_nodes = [self.node(node) for node in sorted(shallowest_nodes.tolist())]

    def node(self, number: int) -> NodeExplanation:
        """Explain any node of the tree, whether or not it was selected.

        Parameters
        ----------
        number : int
            The node's index in preorder, as `apply` returns it.

        Returns
        -------
        NodeExplanation
            The node's rows, candidates and outcome.

        Raises
        ------
        ValueError
            If the tree has no such node, or the node's rows contradict the tree.
        """
        parents = self._replay.tree.topology.parent
        # A node's search needs the context from its parent's, so explain its ancestors first.
        unexplained_path = []
        node = self._replay.check_node(number)
        while node >= 0 and node not in self._explanations:
            unexplained_path.append(node)
            node = int(parents[node])
        for node in reversed(unexplained_path):
            parent = self._explanations.get(parents[node])
            explanation = explain_node(self._replay, node, parent, self._compares_criteria)
            explanation.max_candidates = self._max_candidates
            self._explanations[node] = explanation
        return self._explanations[number]

    @property
    def nodes(self) -> list[NodeExplanation]:
        """The explanations of the selected nodes, in preorder."""
        return [self.node(number) for number in self.numbers]

    def thresholds(self, feature: str | int, node: int | None = None) -> Thresholds:
        """Evaluate every threshold of a numerical or ordered feature at one node.

        Parameters
        ----------
        feature : str or int
            The feature's name or index.
        node : int, default=None
            The node's index. None is the first selected node.

        Returns
        -------
        Thresholds
            The metrics of each threshold, before branch limits and C4.5's penalty.

        Raises
        ------
        ValueError
            If the feature is categorical, is constant at the node, or has too many thresholds.
        """
        node = self._resolve_node(node)
        evaluator = self._replay.create_node_evaluator(node)
        return list_thresholds(self._replay, evaluator, node, feature)

    def score(self, split: str, node: int | None = None) -> Candidate:
        """Evaluate a custom split at one node.

        Parameters
        ----------
        split : str
            A condition such as "weight <= 10", "colour = red" or "colour in {red, blue}". The
            name of a categorical feature alone gives one branch for each category.
        node : int, default=None
            The node's index. None is the first selected node.

        Returns
        -------
        Candidate
            The split's branches and metrics, before branch limits and penalties.

        Raises
        ------
        ValueError
            If `split` cannot be parsed, or no training row reaches the node.
        """
        return evaluate_custom_split(self._replay, self._resolve_node(node), split)

    def _resolve_node(self, node: int | None) -> int:
        return self.numbers[0] if node is None else self._replay.check_node(node)

    def _format_introduction(self) -> str:
        model = self._replay.model
        text = f"Splits are chosen by {describe_score(self.criterion)}; * marks the tree's own."
        if len(model.classes) == 1 and len(model.classes[0]) == 2:
            text += f" In H(p) and G(p), p is the proportion of {model.classes[0][1]}."
        if self._replay.trainer.cost_class_weights is None:
            return text
        if model.decision.costs is None:
            return f"{text} Sample weights are scaled to a mean of 1, as in growing."
        return f"{text} Rows are weighted by the cost of missing their class, as in growing."

    def iter_blocks(self) -> Iterator[Block]:
        yield Paragraph(self._format_introduction())
        for node in self._printed_nodes:
            yield from node.iter_blocks()
        if len(self._printed_nodes) < len(self.numbers):
            yield Paragraph(
                f"These are the {len(self._printed_nodes):,} nodes nearest the root, of "
                f"{len(self.numbers):,}. Ask for a node by its number, or for more nodes."
            )

    def to_records(self) -> list[dict[str, Any]]:
        return [record for node in self.nodes for record in node.to_records()]

    def to_dict(self) -> dict[str, Any]:
        return {
            "criterion": self.criterion,
            "classes": list_class_names(self._replay.model),
            "nodes": [node.to_dict() for node in self.nodes],
        }


def _select_nodes(
    replay: FitReplay, node: int | Sequence[int] | None, depth: int | None
) -> np.ndarray:
    node_indices = np.arange(len(replay.tree.nodes))
    if node is not None:
        requested_nodes: Any = node if np.ndim(node) else [node]
        checked_nodes = [replay.check_node(index) for index in requested_nodes]
        node_indices = np.unique(np.array(checked_nodes, np.intp))
    if depth is not None:
        node_indices = node_indices[replay.tree.topology.depth[node_indices] <= depth]
    if not len(node_indices):
        raise ValueError(f"No node is left to explain with node={node!r} and depth={depth!r}.")
    return node_indices


def explain_splits(
    model: BaseTree,
    X: MatrixLike | Table,
    y: TargetLike,
    sample_weight: WeightLike | None = None,
    *,
    node: int | Sequence[int] | None = None,
    depth: int | None = None,
    max_nodes: int | None = 15,
    max_candidates: int | None = 10,
    other_criteria: bool = True,
) -> SplitExplanation:
    """Search a fitted tree's nodes again on its training data, and show the calculations.

    Parameters
    ----------
    model : DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier or C45Classifier
        A fitted tree, with its parameters unchanged since `fit`.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The features that were passed to `fit`.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The targets that were passed to `fit`.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that were passed to `fit`.
    node : int or sequence of int, default=None
        The nodes to explain, numbered in preorder from 0. None selects all.
    depth : int, default=None
        The maximum depth of the nodes to explain. The root's depth is 0.
    max_nodes : int or None, default=15
        The number of nodes to print, nearest the root first. None prints all. Frames and plain
        data always hold every selected node.
    max_candidates : int or None, default=10
        The number of candidates to print for each node. None prints all.
    other_criteria : bool, default=True
        Whether to search each node under the other criteria too.

    Returns
    -------
    SplitExplanation
        Each node's impurity, each feature's best split, and the reason for the tree's decision.

    Raises
    ------
    ValueError
        If `model` is not a single Sapwood tree, or was not fitted on this data.
    sklearn.exceptions.NotFittedError
        If `model` is not fitted.

    Examples
    --------
    >>> import sapwood
    >>> X, y = {"weight": [7, 8, 15, 20]}, ["cat", "cat", "dog", "dog"]
    >>> model = sapwood.DecisionTreeClassifier().fit(X, y)
    >>> sapwood.explain_splits(model, X, y).node(0).reasons
    ['weight <= 11.5 is the only candidate; its Gini gain is 0.5000.']
    """
    depth = check_optional_integer("depth", depth)
    max_nodes = check_optional_integer("max_nodes", max_nodes, minimum=1)
    max_candidates = check_optional_integer("max_candidates", max_candidates, minimum=1)
    if not isinstance(model, BaseTree):
        raise ValueError(
            "model must be a single Sapwood tree (DecisionTreeClassifier, DecisionTreeRegressor, "
            f"ID3Classifier or C45Classifier); got {type(model).__name__}. For an ensemble, use "
            "explain_prediction."
        )
    replay = FitReplay(model, X, y, sample_weight)
    node_indices = _select_nodes(replay, node, depth)
    return SplitExplanation(replay, node_indices, max_nodes, max_candidates, other_criteria)
