"""Tables that several test modules use."""

import json
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
PENGUINS = ROOT / "examples" / "penguins.csv"
C45_TABLES = [
    "breast-cancer",
    "contact-lenses",
    "diabetes",
    "iris",
    "labor",
    "vote",
    "weather.nominal",
    "weather.numeric",
]


def shared_path(name):
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return path


def shared_table(name):
    frame = pd.read_parquet(shared_path(f"data/{name}.parquet"))
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def c45_table(name):
    """Features and classes with their declared categories, and J48's results."""
    reference = json.loads(shared_path(f"reference/c45/{name}.json").read_text())
    path = shared_path(f"reference/c45/{name}.csv")
    frame = pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""])
    for column in reference["columns"]:
        is_nominal = column["type"] == "nominal"
        dtype = pd.CategoricalDtype(column["categories"]) if is_nominal else float
        frame[column["name"]] = frame[column["name"]].astype(dtype)
    return frame.drop(columns=reference["target"]), frame[reference["target"]], reference


def penguins(target="species"):
    frame = pd.read_csv(PENGUINS).dropna(subset=target)
    return frame.drop(columns=target), frame[target]


def cats():
    """Ten animals, after Andrew Ng's lecture example."""
    frame = pd.DataFrame(
        {
            "ear_shape": ["pointy" if mark == "p" else "floppy" for mark in "pffpppfpff"],
            "face_shape": ["round" if mark == "r" else "not round" for mark in "rnrnrrnrrr"],
            "whiskers": ["present" if mark == "p" else "absent" for mark in "ppappaaaaa"],
            "weight": [7.2, 8.8, 15, 9.2, 8.4, 7.6, 11, 10.2, 18, 20],
        }
    )
    return frame, pd.Series(["yes" if mark == "y" else "no" for mark in "yynnyynynn"], name="cat")
