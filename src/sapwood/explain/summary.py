"""The summary of a set of training rows, which explanations of splits and of predictions share."""

from typing import Any, NamedTuple

from sapwood.model.model import Model
from sapwood.utils.formatting import format_number, truncate_list

MAX_LISTED_CLASSES = 12


def format_weight(weight: float) -> str:
    """Format a count or a weight, without decimals if it is an integer."""
    if weight == round(weight):
        return f"{weight:.0f}"
    return f"{weight:.2f}" if weight >= 1 else f"{weight:.3f}"


def list_class_names(model: Model) -> list[str]:
    """Return the name of each class, prefixed by its output's index if there are several."""
    return [
        f"y{output}={label}" if len(model.classes) > 1 else str(label)
        for output, classes in enumerate(model.classes)
        for label in classes
    ]


class GroupSummary(NamedTuple):
    """The training rows of a node or of a branch.

    Attributes
    ----------
    weight : float
        The sum of the rows' weights.
    totals : list of float
        The weight of each class, or the mean or median of each output.
    impurity : dict of str to float
        The impurity by criterion name, averaged over the outputs.
    """

    weight: float
    totals: list[float]
    impurity: dict[str, float]

    def to_dict(self, model: Model) -> dict[str, Any]:
        """Convert the summary to plain data."""
        totals_key = "counts" if model.classes else "value"
        return {"weight": self.weight, totals_key: self.totals, **self.impurity}

    def format_totals(self, model: Model) -> str:
        """Format the nonzero class weights, or the value of each output."""
        if not model.classes:
            return ", ".join(map(format_number, self.totals)) if self.weight else "–"
        class_weights = zip(list_class_names(model), self.totals, strict=True)
        items = [f"{name} {format_weight(weight)}" for name, weight in class_weights if weight]
        return ", ".join(truncate_list(items, MAX_LISTED_CLASSES)) or "–"
