"""Export time against model size. Linear time shows as a constant cost per node.

Run: python benchmarks/export.py
"""

from functools import partial

import numpy as np
from timing import print_table, time_call

import sapwood
from sapwood import export

MODEL_EXPORTERS = {
    "json": export.to_json,
    "python": export.to_python,
    "sql": export.to_sql,
    "onnx": lambda model: export.to_onnx(model).SerializeToString(),
    "sklearn": export.to_sklearn,
}
TREE_EXPORTERS = {
    "text": export.to_text,
    "rules": lambda model: str(export.to_rules(model)),
    "dot": export.to_dot,
}


def fit_degenerate_tree(depth: int):
    """Fit alternating classes, which need one split for each row."""
    rows = np.arange(depth + 1)
    return sapwood.DecisionTreeClassifier().fit(rows[:, None], rows % 2)


def fit_forest(tree_count: int):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 10)).round(3)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=len(X)) > 0
    return sapwood.RandomForestClassifier(tree_count, random_state=0).fit(X, y)


def time_exporters(title: str, estimators_by_size: dict, exporters: dict) -> None:
    for exporter in exporters.values():  # exclude imports and compilation
        exporter(fit_degenerate_tree(4))
    rows = []
    for size, estimator in estimators_by_size.items():
        node_count = sum(len(tree.nodes) for tree in estimator.model_.trees)
        row = {"size": f"{size:,}", "nodes": f"{node_count:,}"}
        for name, exporter in exporters.items():
            seconds = time_call(partial(exporter, estimator), 0.1).seconds
            row[name] = f"{seconds:.3f} ({seconds / node_count * 1e6:.1f})"
        rows.append(row)
    print_table(f"{title}: seconds (µs per node)", rows)


def main() -> None:
    trees = {depth: fit_degenerate_tree(depth) for depth in (375, 750, 1500)}
    time_exporters("One tree, by depth", trees, TREE_EXPORTERS | MODEL_EXPORTERS)
    forests = {tree_count: fit_forest(tree_count) for tree_count in (25, 50, 100)}
    time_exporters("A forest, by trees", forests, MODEL_EXPORTERS)


if __name__ == "__main__":
    main()
