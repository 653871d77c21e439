"""Accuracy and size of prune="cv" against J48 and rpart at their defaults, on the same ten folds.

Run: python benchmarks/pruning.py [--repeats 3] [--weka-examples DIRECTORY]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from classic_peers import Job, has_j48, has_rpart, run_j48, run_rpart
from sklearn import datasets
from tables import load_public_datasets

from sapwood import DecisionTreeClassifier
from sapwood.files.arff import read_arff

UCI_TABLES = (
    *("breast-cancer", "credit-g", "diabetes", "glass", "ionosphere"),
    *("iris", "labor", "segment-challenge", "soybean", "vote"),
)
PUBLIC_TABLES = ["adult", "bank_marketing", "higgs_7k", "mushroom", "spam", "titanic"]
MAX_ROWS = 1500  # larger tables are sampled
FOLD_COUNT = 10

type Tables = Iterator[tuple[str, pd.DataFrame]]  # with the class last


def load_uci_tables(directory: Path) -> Tables:
    """Yield ten UCI tables, as Weka distributes them."""
    for name in UCI_TABLES:
        if (path := directory / f"{name}.arff").exists():
            yield name, read_arff(path.read_text().splitlines()).to_pandas()
        else:
            print(f"Skipping {name}: {path} does not exist.")


def load_other_tables() -> Tables:
    """Yield scikit-learn's bundled tables, and samples of those in ../shared/data."""
    for name in ("wine", "breast_cancer", "digits"):
        frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
        yield name, frame.astype({"target": "category"})
    for dataset in load_public_datasets(PUBLIC_TABLES):
        yield dataset.name, dataset.frame.assign(target=pd.Categorical(dataset.y))[:MAX_ROWS]


def make_folds(frame: pd.DataFrame, repeat_count: int) -> list[Job]:
    """Return a job for each stratified fold, reshuffled for each repeat."""
    labels = frame.iloc[:, -1].cat.codes
    jobs = []
    for seed in range(repeat_count):
        order = np.lexsort((np.random.default_rng(seed).random(len(frame)), labels))
        folds = order.argsort() % FOLD_COUNT
        jobs += [Job(frame[folds != fold], frame[folds == fold]) for fold in range(FOLD_COUNT)]
    return jobs


def run_sapwood(jobs: list[Job]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each job's leaf count and predicted class codes."""
    for job in jobs:
        tree = DecisionTreeClassifier(prune="cv")
        tree.fit(job.train.iloc[:, :-1], job.train.iloc[:, -1].cat.codes)
        yield tree.get_n_leaves(), tree.predict(job.test.iloc[:, :-1])


def compute_metrics(jobs: list[Job], peers: dict) -> dict[tuple[str, str], float]:
    """Return each library's accuracy over all held-out rows, and its mean leaf count."""
    results_by_library = {"Sapwood": list(run_sapwood(jobs))}
    for library, run_peer in peers.items():
        results_by_library[library] = [
            (result.leaf_count, result.probabilities.argmax(axis=1)) for result in run_peer(jobs)
        ]
    y_test = np.concatenate([job.test.iloc[:, -1].cat.codes for job in jobs])
    metrics = {}
    for library, results in results_by_library.items():
        leaf_counts, predictions = zip(*results, strict=True)
        metrics[library, "accuracy %"] = 100 * np.mean(np.concatenate(predictions) == y_test)
        metrics[library, "leaves"] = np.mean(leaf_counts)
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--weka-examples", type=Path, default="/usr/share/doc/weka/examples")
    arguments = parser.parse_args()
    peers = {}
    for name, run_peer, is_installed in (
        ("J48", run_j48, has_j48),
        ("rpart", run_rpart, has_rpart),
    ):
        if is_installed():
            peers[name] = run_peer
        else:
            print(f"Skipping {name}: it is not installed.")
    for tables in (load_uci_tables(arguments.weka_examples), load_other_tables()):
        rows = {
            name: compute_metrics(make_folds(frame, arguments.repeats), peers)
            for name, frame in tables
        }
        if rows:
            results = pd.DataFrame(rows).T
            results.loc["mean"] = results.mean()
            print(results.to_string(float_format="{:.2f}".format), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
