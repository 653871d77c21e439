"""The splits that the other criteria would choose at a node."""

from sapwood.criteria.registry import CriterionInfo, list_criteria
from sapwood.engines.exact.branch_statistics import NodeRows, Split
from sapwood.engines.exact.node_search import NodeContext, NodeSearcher

MAX_MEDIAN_ROWS = 10_000  # in larger nodes, a search for medians is too slow for a comparison


class AlternativeCriteria:
    """Searches nodes under the criteria that the model does not use, with the model's limits."""

    def __init__(self, model_searcher: NodeSearcher, model_criterion: CriterionInfo) -> None:
        self._model_searcher = model_searcher
        self._model_criterion = model_criterion
        self._criteria = list_criteria(model_criterion.task)
        # Criteria with the same impurity differ only in how they compare features.
        self._searchers_by_impurity: dict[str, NodeSearcher] = {}
        if model_searcher.is_exhaustive:
            self._searchers_by_impurity[model_criterion.impurity_name] = model_searcher

    def find_splits(self, rows: NodeRows, context: NodeContext) -> dict[str, Split]:
        """Return the best split by criterion name, for the node that the model last searched."""
        splits = {}
        current_searchers = [self._model_searcher]  # those whose last search was of this node
        for criterion in self._criteria:
            if criterion is self._model_criterion or not self._is_applicable(criterion, rows):
                continue
            searcher = self._get_searcher(criterion.impurity_name)
            if searcher not in current_searchers:
                searcher.score_node(rows.indices, rows.weights, context)
                current_searchers.append(searcher)
            split = searcher.select_split(criterion.uses_gain_ratio)
            if split is not None:
                splits[criterion.name] = split
        return splits

    def _is_applicable(self, criterion: CriterionInfo, rows: NodeRows) -> bool:
        if criterion.uses_median and len(rows.indices) > MAX_MEDIAN_ROWS:
            return False
        if criterion.requires_nonnegative_targets:
            values = self._model_searcher.config.targets.values
            return bool(values.take(rows.indices, axis=1).min() >= 0)
        return True

    def _get_searcher(self, impurity_name: str) -> NodeSearcher:
        searchers = self._searchers_by_impurity
        if impurity_name not in searchers:
            searchers[impurity_name] = self._model_searcher.with_criterion(impurity_name)
        return searchers[impurity_name]
