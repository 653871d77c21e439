"""The structural difference between two fitted trees."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sapwood.compare.agreement import Agreement, compute_agreements
from sapwood.compare.divergences import ComparedTree, Divergence, find_divergences
from sapwood.explain.result import Block, Heading, Paragraph, Result, TextTable, to_json_types
from sapwood.model.model import Model
from sapwood.tree.base_tree import BaseTree
from sapwood.utils.formatting import format_number
from sapwood.utils.typing import MatrixLike, TargetLike

# These limit the text only. `to_frame` and `to_dict` are complete.
MAX_PRINTED_DIVERGENCES = 8
MAX_PRINTED_CATEGORIES = 8


@dataclass(frozen=True, repr=False)
class TreeDiff(Result):
    """The comparison of two trees. Each tree's nodes are numbered in its own preorder.

    Attributes
    ----------
    names : (str, str)
        The display names of the trees.
    n_nodes : (int, int)
        The number of nodes in each tree.
    n_rows : int
        The number of training rows of the first tree.
    is_classifier : bool
        Whether the trees are classifiers.
    shared : list of (int, int)
        The pairs of nodes that match, and whose ancestors all match.
    divergences : list of Divergence
        The topmost pairs of nodes that do not match, shallowest first. `to_dict` has them under
        the key "partings".
    agreement : Agreement or None
        The agreement of the predictions on all rows, if `X` was passed.
    divergence_agreements : sequence of Agreement
        The agreement on the rows that reach each divergence, if `X` was passed.
    """

    names: tuple[str, str]
    n_nodes: tuple[int, int]
    n_rows: int
    is_classifier: bool
    shared: list[tuple[int, int]]
    divergences: list[Divergence]
    agreement: Agreement | None = None
    divergence_agreements: Sequence[Agreement] = ()

    @property
    def first(self) -> Divergence | None:
        """The divergence nearest the root, or None if the trees have the same splits."""
        return self.divergences[0] if self.divergences else None

    @property
    def summary(self) -> str:
        """A description of the first divergence and its cause."""
        first = self.first
        if first is None:
            return f"The trees have the same splits: all {self.n_nodes[0]:,} nodes match."
        location = "The trees part at the root"
        if first.depth:
            location = (
                f"The trees share {len(self.shared):,} of their {self.n_nodes[0]:,} and "
                f"{self.n_nodes[1]:,} nodes. They first part at depth {first.depth}, where "
                f"{' and '.join(first.path)}, on {first.n_rows:,} of {self.n_rows:,} training rows"
            )
        splits = f"{self.names[0]} has {first.split_a} and {self.names[1]} has {first.split_b}"
        if first.moved:
            splits += f", which moves {', '.join(first.moved[:MAX_PRINTED_CATEGORIES])}"
        if len(first.moved) > MAX_PRINTED_CATEGORIES:
            splits += ", …"
        return f"{location}: {splits}. {_describe_cause(first)}"

    def _describe_agreement(self, agreement: Agreement) -> str:
        text = f"They predict the same for {agreement.share:.1%} of {agreement.n_rows:,} rows"
        if agreement.mean_gap is not None:
            text += f", and differ by {format_number(agreement.mean_gap)} on average"
        if agreement.scores is not None:
            metric = "Accuracy" if self.is_classifier else "Mean absolute error"
            scores = ", ".join(
                f"{name} {format_number(score)}"
                for name, score in zip(self.names, agreement.scores, strict=True)
            )
            text += f". {metric}: {scores}"
        return text + "."

    def _build_divergence_table(self) -> TextTable:
        header = ["nodes", *self.names, "cause", "depth", "training rows"]
        rows = [
            [
                f"{divergence.node_a}, {divergence.node_b}",
                divergence.split_a,
                divergence.split_b,
                divergence.cause,
                str(divergence.depth),
                f"{divergence.n_rows:,}",
            ]
            for divergence in self.divergences[:MAX_PRINTED_DIVERGENCES]
        ]
        if self.divergence_agreements:
            header.append("same prediction")
        for row, agreement in zip(rows, self.divergence_agreements, strict=False):
            n_rows = agreement.n_rows
            row.append(f"{agreement.share:.1%} of {n_rows:,}" if n_rows else "–")
        return TextTable(header, rows, 4)

    def iter_blocks(self) -> Iterator[Block]:
        """Yield the summary, the agreement and the table of divergences."""
        yield Heading(f"Trees: {self.names[0]} and {self.names[1]}")
        yield Paragraph(self.summary)
        if self.agreement is not None:
            yield Paragraph(self._describe_agreement(self.agreement))
        if len(self.divergences) > 1:
            cause_counts = Counter(divergence.cause for divergence in self.divergences)
            causes = ", ".join(f"{cause}: {count:,}" for cause, count in cause_counts.most_common())
            caption = f"They part in {len(self.divergences):,} places ({causes})."
            if len(self.divergences) > MAX_PRINTED_DIVERGENCES:
                caption += f" The {MAX_PRINTED_DIVERGENCES} nearest the root:"
            yield Paragraph(caption)
            yield self._build_divergence_table()

    def to_records(self) -> list[dict[str, Any]]:
        """Return one record for each divergence."""
        records = [to_json_types(asdict(divergence)) for divergence in self.divergences]
        for record, agreement in zip(records, self.divergence_agreements, strict=False):
            record["agreement"] = to_json_types(agreement._asdict())
        return records

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as JSON types."""
        agreement = None if self.agreement is None else to_json_types(self.agreement._asdict())
        return {
            "names": list(self.names),
            "summary": self.summary,
            "n_nodes": list(self.n_nodes),
            "n_rows": self.n_rows,
            "shared": to_json_types(self.shared),
            "partings": self.to_records(),
            "agreement": agreement,
        }


def _describe_cause(divergence: Divergence) -> str:
    scores = "; ".join(
        f"{criterion} scores them {_format_score_pair(*pair)}"
        for criterion, pair in divergence.scores.items()
    )
    descriptions = {
        "tie": f"That is a tie, which a tie rule broke: {scores}.",
        "disagreement": f"That is a real disagreement: {scores}.",
        "stopped": "One of them stopped or was pruned there.",
        "different rows": "They were trained on different rows or weights there.",
        "undetermined": "Medians and means cannot be scored against each other from the trees.",
    }
    return descriptions[divergence.cause]


def _format_score_pair(first: float, second: float) -> str:
    """Format two scores with enough digits to distinguish them, unless they are tied."""
    for digits in (4, 6, 8):
        if format_number(first, digits) != format_number(second, digits):
            return f"{format_number(first, digits)} and {format_number(second, digits)}"
    return f"both {format_number(first)}"


def _count_outputs(model: Model) -> int:
    return len(model.classes) or len(model.baseline)


def diff_trees(
    a: BaseTree | Model,
    b: BaseTree | Model,
    X: MatrixLike | None = None,
    y: TargetLike | None = None,
    *,
    names: tuple[str, str] | None = None,
) -> TreeDiff:
    """Find the nodes that two fitted trees share, where they diverge, and why.

    Features are matched by name and categories by value.

    Parameters
    ----------
    a, b : fitted single trees
        Two classifiers or two regressors, with the same number of outputs.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features), default=None
        Rows on which to measure the agreement of the predictions, overall and at each divergence.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        The targets of `X`, to add each tree's accuracy or mean absolute error.
    names : (str, str), default=None
        The display names of the trees. The default is their criteria, if those differ.

    Returns
    -------
    TreeDiff
        The shared nodes and the divergences.

    Raises
    ------
    ValueError
        If the trees are not comparable, or `y` is passed without `X`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sapwood import DecisionTreeClassifier, diff_trees
    >>> X, y = load_iris(return_X_y=True)
    >>> stump = DecisionTreeClassifier(max_depth=1).fit(X, y)
    >>> full_tree = DecisionTreeClassifier().fit(X, y)
    >>> diff = diff_trees(stump, full_tree)
    >>> diff.first.cause, diff.first.depth, diff.first.n_rows
    ('stopped', 1, 100)
    """
    first = ComparedTree.from_estimator(a)
    second = ComparedTree.from_estimator(b)
    if first.tree.is_classifier != second.tree.is_classifier:
        raise ValueError("A classification tree cannot be compared with a regression tree.")
    n_outputs_a = _count_outputs(first.model)
    n_outputs_b = _count_outputs(second.model)
    if n_outputs_a != n_outputs_b:
        raise ValueError(f"The trees a and b predict {n_outputs_a} and {n_outputs_b} outputs.")
    if X is None and y is not None:
        raise ValueError("y was given without X.")
    if names is None:
        names = (first.criterion.name, second.criterion.name)
        if names[0] == names[1]:
            names = ("tree A", "tree B")
    shared_nodes, divergences = find_divergences(first, second)
    agreement = None
    divergence_agreements: list[Agreement] = []
    if X is not None:
        nodes = [0, *(divergence.node_a for divergence in divergences)]
        agreement, *divergence_agreements = compute_agreements(
            first.model, second.model, X, y, nodes
        )
    return TreeDiff(
        names=names,
        n_nodes=(len(first.tree.nodes), len(second.tree.nodes)),
        n_rows=int(first.tree.summary.n_rows[0]),
        is_classifier=first.tree.is_classifier,
        shared=shared_nodes,
        divergences=divergences,
        agreement=agreement,
        divergence_agreements=divergence_agreements,
    )
