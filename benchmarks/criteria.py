"""Which models do better with Gini and which with entropy, on samples of the public tables.

Prints Markdown. Nothing here is timed, so the results are the same on any machine.
"""

import numpy as np
from tables import load_public_datasets
from timing import print_table

from sapwood import (
    AdaBoostClassifier,
    DecisionTreeClassifier,
    RandomForestClassifier,
    compare_criteria,
)
from sapwood.evaluation.intervals import compute_mean_interval, format_difference
from sapwood.utils.formatting import format_signed

TABLES = [
    "adult",
    "bank_marketing",
    "covertype_93k",
    "flights",
    "higgs_7k",
    "letter",
    "spam",
    "titanic",
]
MAX_ROWS = 5_000
MODELS = {  # each with its maximum number of rows
    "tree, 300 rows": (DecisionTreeClassifier(), 300),
    "tree, depth 3": (DecisionTreeClassifier(max_depth=3), MAX_ROWS),
    "full tree": (DecisionTreeClassifier(), MAX_ROWS),
    "bagging": (RandomForestClassifier(30, max_features=None), MAX_ROWS),
    "AdaBoost, stumps": (AdaBoostClassifier(n_estimators=100), MAX_ROWS),
    "AdaBoost, depth 3": (AdaBoostClassifier(DecisionTreeClassifier(max_depth=3)), MAX_ROWS),
}


def compare_models(dataset) -> dict:
    """Return the comparison of entropy with Gini for each of MODELS."""
    return {
        name: compare_criteria(
            dataset.frame,
            dataset.y,
            estimator.set_params(n_jobs=1),
            criteria=("entropy", "gini"),
            max_rows=max_rows,
        )
        for name, (estimator, max_rows) in MODELS.items()
    }


def get_f_score_difference(comparison):
    return comparison.pairs[0].differences["f_score"]


def print_differences(results_by_table: dict) -> None:
    rows = []
    for table, results in results_by_table.items():
        row = {"table": table}
        for model, comparison in results.items():
            difference = get_f_score_difference(comparison)
            marker = " †" if difference.excludes_zero else ""
            row[model] = format_signed(difference.mean) + marker
        rows.append(row)
    print_table("Entropy's lead in F-score; † marks a 95% interval without zero", rows)


def print_mean_differences(results_by_table: dict) -> None:
    differences_by_model = {
        model: np.array(
            [get_f_score_difference(results[model]).mean for results in results_by_table.values()]
        )
        for model in MODELS
    }
    for model in ("AdaBoost, stumps", "AdaBoost, depth 3"):
        excess = differences_by_model[model] - differences_by_model["bagging"]
        differences_by_model[f"{model}, less bagging"] = excess
    rows = [
        {
            "model": model,
            "mean lead (95%)": format_difference(compute_mean_interval(differences, None)),
            "entropy / Gini ahead": f"{(differences > 0).sum()} / {(differences < 0).sum()}",
        }
        for model, differences in differences_by_model.items()
    ]
    print_table("Over all tables", rows)


def print_size_ratios(results_by_table: dict) -> None:
    all_means = [results["full tree"].means for results in results_by_table.values()]
    print()
    for size in ("leaves", "depth"):
        ratios = [means["entropy"][size] / means["gini"][size] for means in all_means]
        print(f"Full trees, entropy's {size} over Gini's: {min(ratios):.2f} to {max(ratios):.2f}")


def main() -> None:
    results_by_table = {
        dataset.name: compare_models(dataset) for dataset in load_public_datasets(TABLES)
    }
    if not results_by_table:
        raise SystemExit("The tables in ../shared/data are absent.")
    print_differences(results_by_table)
    print_mean_differences(results_by_table)
    print_size_ratios(results_by_table)


if __name__ == "__main__":
    main()
