"""The commands from start to exit, against the minimal script that does the same with a peer.

Run: python benchmarks/commands.py [first] [small] [sizes] [report]

A ratio is the script's time over the command's.
"""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from shapes import make_classification
from tables import DATA_DIRECTORY
from timing import print_table, time_call

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
READ_CSV = """
import pickle, sys
import pandas as pd
frame = pd.read_csv(sys.argv[1])
X, y = pd.get_dummies(frame.drop(columns=sys.argv[2])), frame[sys.argv[2]]
"""
IMPORT_TREE = "from sklearn.tree import DecisionTreeClassifier as Model, export_text\n"
IMPORT_VALIDATION = "from sklearn.model_selection import cross_val_score\n"
SAVE_MODEL = "pickle.dump(model, open(sys.argv[3], 'wb'))\n"
LOAD_MODEL = "import pickle, sys\nmodel = pickle.load(open(sys.argv[3], 'rb'))\n"
MODELS = {  # Sapwood's options, and the peer's source
    "tree": (["--prune", "none"], IMPORT_TREE + "model = Model(max_depth=8)"),
    "forest": (
        ["--trees", "4"],
        "from sklearn.ensemble import RandomForestClassifier as Model\n"
        "model = Model(4, max_depth=8, n_jobs=2)",
    ),
    "boosting": (
        ["--trees", "10"],
        "from lightgbm import LGBMClassifier as Model\n"
        "model = Model(n_estimators=10, max_depth=8, verbose=-1)",
    ),
}
CLASSIFICATION_OPTIONS = (
    *("--model tree", "--criterion entropy", "--model id3", "--model c45", "--model forest"),
    *("--model extra-trees", "--model adaboost", "--model boosting"),
)
REGRESSION_OPTIONS = ("--model tree", "--criterion absolute_error", "--model boosting")


def time_python(*arguments, budget_seconds: float = 3.0, **environment) -> float:
    """Return the seconds that a Python process takes."""
    command = [sys.executable, *map(str, arguments)]
    options = {"env": os.environ | environment, "check": True, "capture_output": True}
    return time_call(partial(subprocess.run, command, **options), budget_seconds).seconds


def time_command(*arguments) -> float:
    time_python("-m", "sapwood", *arguments, budget_seconds=0)  # compile the kernels
    return time_python("-m", "sapwood", *arguments)


def time_first_fits(directory: Path) -> None:
    """Time each model's fit, validation and prediction with an empty kernel cache."""
    options_by_target = {"species": CLASSIFICATION_OPTIONS, "body_mass_g": REGRESSION_OPTIONS}
    rows = []
    for target, option_strings in options_by_target.items():
        for options in option_strings:
            command = ["-m", "sapwood", "fit", PENGUINS, "--target", target, *options.split()]
            cache_directory = str(directory / f"cache {len(rows)}")
            seconds = time_python(*command, budget_seconds=0, SAPWOOD_CACHE_DIR=cache_directory)
            rows.append({"target": target, "options": options, "seconds": seconds})
    print_table("`sapwood fit` with an empty cache", rows)


def time_small_fit(directory: Path) -> None:
    """Time the default fit, which prunes, against a script that prints a tree and its CV score."""
    script = (
        f"{READ_CSV}{IMPORT_TREE}{IMPORT_VALIDATION}model = Model().fit(X, y)\n{SAVE_MODEL}"
        "print(export_text(model), cross_val_score(model, X, y, cv=10).mean())"
    )
    seconds = time_command("fit", PENGUINS, "--target", "species", "-o", directory / "model")
    ratio = time_python("-c", script, PENGUINS, "species", directory / "pickle") / seconds
    print(f"fit {seconds:.2f} s, {ratio:.2f}×; --help {time_command('--help'):.2f} s")


def measure_ratios(model: str, table: Path, directory: Path, is_huge: bool) -> dict:
    options, peer_source = MODELS[model]
    model_path = directory / "model"
    output_path = directory / "out.csv"
    training_arguments = [table, "--target", "y", "--max-depth", 8]
    write_csv = f"to_csv({str(output_path)!r}, index=False)"
    jobs = {
        "fit": (
            ["fit", *training_arguments, "--model", model, *options, "--no-cv", "-o", model_path],
            f"{READ_CSV}{peer_source}.fit(X, y)\n{SAVE_MODEL}",
        ),
        "predict": (
            ["predict", model_path, table, "-o", output_path],
            f"{READ_CSV}{LOAD_MODEL}pd.Series(model.predict(X)).{write_csv}",
        ),
        "proba": (
            ["predict", model_path, table, "--proba", "-o", output_path],
            f"{READ_CSV}{LOAD_MODEL}pd.DataFrame(model.predict_proba(X)).{write_csv}",
        ),
    }
    ratios = dict.fromkeys([*jobs, "explain", "compare", "export"], "–")
    if model == "tree":
        jobs["export"] = (
            ["export", model_path, "--to", "dot"],
            f"{LOAD_MODEL}from sklearn.tree import export_graphviz\nprint(export_graphviz(model))",
        )
    if model == "tree" and not is_huge:
        jobs["explain"] = (
            ["explain", *training_arguments, *options],
            f"{READ_CSV}{peer_source}.fit(X, y)\nprint(export_text(model))",
        )
        jobs["compare"] = (
            ["compare", *training_arguments, "--folds", 2, "--repeats", 1],
            f"{READ_CSV}{IMPORT_TREE}{IMPORT_VALIDATION}for name in ('gini', 'entropy'):\n"
            "    print(cross_val_score(Model(criterion=name, max_depth=8), X, y, cv=2))",
        )
    for job, (command, script) in jobs.items():
        peer_seconds = time_python("-c", script, table, "y", directory / "pickle")
        ratios[job] = peer_seconds / time_command(*command)
    return ratios


def time_table_sizes(directory: Path) -> None:
    """Time each command with trees of depth 8, on a CSV file of four features."""
    table = directory / "table.csv"
    rows = []
    for row_count in (100, 100_000, 5_000_000):
        X, y = make_classification(row_count, 4)
        pl.DataFrame(X.round(5)).with_columns(y=y).write_csv(table)
        for model in MODELS:
            ratios = measure_ratios(model, table, directory, is_huge=row_count > 100_000)
            rows.append({"rows": f"{row_count:,}", "model": model, **ratios})
    print_table("Commands", rows)


def time_report(directory: Path) -> None:
    """Time the HTML report of the adult table."""
    table = DATA_DIRECTORY / "adult.parquet"
    report_path = directory / "adult.html"
    seconds = time_command("report", table, "--target", "income", "-o", report_path)
    print(f"report {seconds:.1f} s, {report_path.stat().st_size / 1e6:.2f} MB")


def main() -> None:
    sections = {
        "first": time_first_fits,
        "small": time_small_fit,
        "sizes": time_table_sizes,
        "report": time_report,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=sections, help="default: all")
    for name in parser.parse_args().sections or sections:
        with TemporaryDirectory() as directory:
            sections[name](Path(directory))


if __name__ == "__main__":
    main()
