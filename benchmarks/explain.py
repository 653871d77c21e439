"""Explaining every node of a depth-5 tree on flights, against fitting it. The target is 3 fits.

Run: python benchmarks/explain.py
"""

from tables import load_public_datasets
from timing import time_call

from sapwood import DecisionTreeClassifier, explain_splits


def time_explanations(criterion: str, X, y) -> None:
    tree = DecisionTreeClassifier(criterion=criterion, max_depth=5, n_jobs=1)
    fit_seconds = time_call(lambda: tree.fit(X, y), warm_up=True).seconds
    operations = {
        "every node": lambda: explain_splits(tree, X, y, other_criteria=False).nodes,
        "with the other criteria": lambda: explain_splits(tree, X, y).nodes,
        "and printed in full": lambda: str(explain_splits(tree, X, y, max_nodes=None)),
    }
    print(f"{criterion}: fit on one thread {fit_seconds * 1000:.1f} ms")
    for name, operation in operations.items():
        seconds = time_call(operation, warm_up=True).seconds
        print(f"  {name:<24} {seconds * 1000:7.1f} ms  {seconds / fit_seconds:4.1f} fits")


def main() -> None:
    dataset = next(load_public_datasets(["flights"]), None)
    if dataset is None:
        raise SystemExit("../shared/data/flights.parquet is absent.")
    for criterion in ("gini", "entropy", "gain_ratio"):
        time_explanations(criterion, dataset.frame[dataset.train], dataset.y[dataset.train])


if __name__ == "__main__":
    main()
