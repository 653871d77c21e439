"""Time reading a large CSV against the bare library calls, and measure prediction's memory.

Run: python benchmarks/reading.py [--rows 1000000]
"""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import polars as pl
from timing import time_call

from sapwood.files import read_table, read_training_table

# A separate process, so that the peak memory is only that of reading and writing.
STREAMING_PROGRAM = """
import os, re, sys
from sapwood.data.schema import Column, Kind, Schema
from sapwood.files import PredictionReader, write_csv
columns = [Column(f"x{i}") for i in range(4)] + [Column("day", Kind.DATE, unit="us")]
columns.append(Column("region", Kind.CATEGORY, ("east", "north", "south", "west")))
reader = PredictionReader(sys.argv[1], Schema(tuple(columns), True), carry=["label"])
write_csv((batch.ids for batch in reader), os.devnull)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def make_table(row_count: int) -> pl.DataFrame:
    """Generate ten columns of floats, integers, dates and categories, one with missing values."""
    rng = np.random.default_rng(0)
    columns = {f"x{i}": rng.normal(50, 20, row_count).round(4) for i in range(4)}
    columns |= {f"n{i}": rng.integers(0, 10**5, row_count) for i in range(3)}
    columns["day"] = np.datetime64("2020-01-01") + rng.integers(0, 2000, row_count)
    columns["region"] = rng.choice(["north", "south", "east", "west"], row_count)
    columns["label"] = rng.choice(["yes", "no"], row_count)
    return pl.DataFrame(columns).with_columns(pl.when(pl.col("x0") > 20).then("x1"))


def main() -> None:
    """Print the times, their ratios and the peak memory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    row_count = parser.parse_args().rows
    table = make_table(row_count)
    with TemporaryDirectory() as directory:
        path = Path(directory) / "table.csv"
        table.write_csv(path)
        calls = {
            "duckdb.read_csv to a frame": lambda: pl.DataFrame(duckdb.read_csv(str(path))),
            "polars.read_csv": lambda: pl.read_csv(path, try_parse_dates=True),
            "read_table": lambda: read_table(path),
            "read_training_table": lambda: read_training_table(path, "label"),
        }
        times = {name: time_call(call, 2.0).seconds for name, call in calls.items()}
        duckdb_seconds = times["duckdb.read_csv to a frame"]
        print(f"{row_count:,} rows, {table.width} columns")
        for name, seconds in times.items():
            print(f"{name:<28}{seconds:7.3f} s{seconds / duckdb_seconds:7.2f} x DuckDB")
        if sys.platform != "linux":
            return
        for copy_count, appended_count in ((1, 0), (10, 9)):
            with path.open("ab") as file:
                for _ in range(appended_count):
                    table.write_csv(file, include_header=False)
            command = [sys.executable, "-c", STREAMING_PROGRAM, path]
            max_mebibytes = int(subprocess.check_output(command)) / 1024
            print(f"streaming {copy_count * row_count:,} rows: peak {max_mebibytes:,.0f} MiB")


if __name__ == "__main__":
    main()
