"""The timer that all benchmarks use, and their Markdown tables."""

import math
import time
from collections.abc import Callable, Iterable
from statistics import geometric_mean
from typing import NamedTuple

MAX_REPEATED_SECONDS = 2  # a longer call is not repeated once the budget is spent


class Timing[Result](NamedTuple):
    """The shortest time of repeated calls, and the result of the last."""

    seconds: float
    result: Result


def time_call[Result](
    function: Callable[[], Result], budget_seconds: float = 0.5, *, warm_up: bool = False
) -> Timing[Result]:
    """Call `function` repeatedly for `budget_seconds`; exactly once if that is 0.

    `warm_up` first makes an untimed call, which compiles kernels and fills caches.
    """
    if warm_up:
        function()
    deadline = time.perf_counter() + budget_seconds
    min_seconds = math.inf
    call_count = 0
    while True:
        start = time.perf_counter()
        result = function()
        min_seconds = min(min_seconds, time.perf_counter() - start)
        call_count += 1
        min_call_count = 2 if budget_seconds and min_seconds < MAX_REPEATED_SECONDS else 1
        if call_count >= min_call_count and time.perf_counter() >= deadline:
            return Timing(min_seconds, result)


def print_row(cells: Iterable[object]) -> None:
    """Print one row of a Markdown table."""
    texts = [f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def print_header(columns: Iterable[str]) -> None:
    """Print the header of a Markdown table."""
    names = list(columns)
    print_row(names)
    print_row("---" for _ in names)


def print_table(title: str, rows: list[dict]) -> None:
    """Print a Markdown table. Columns whose names end in × are ratios, and get a geometric mean."""
    print(f"\n### {title}\n")
    print_header(rows[0])
    for row in rows:
        print_row(row.values())
    means = {
        name: geometric_mean(row[name] for row in rows) for name in rows[0] if name.endswith("×")
    }
    if means:
        summary = dict.fromkeys(rows[0], "") | means | {"table": "geometric mean"}
        print_row(summary.values())
