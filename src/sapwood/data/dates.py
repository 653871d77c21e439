"""Conversions between datetime64 units that saturate where NumPy's casts overflow."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from sapwood.data.keys import HIGHEST, MISSING

SUBMICROSECOND_UNITS = ("ns", "ps", "fs", "as")
LAST_TICK = HIGHEST - 1  # HIGHEST, which is also pd.Timestamp.max, is a reserved key
UTC_OFFSET = re.compile(r":\d\d(\.\d*)? ?(Z|[+-]\d\d(:?\d\d)?)$")


def convert_to_ticks(dates: np.ndarray, unit: str) -> np.ndarray:
    """Return `dates` as int64 ticks of `unit`, saturating on overflow. NaT becomes MISSING.

    Rounding up keeps `date <= threshold` correct for dates finer than `unit`.
    """
    if np.datetime_data(dates.dtype)[0] in ("Y", "M", "generic"):  # no fixed length
        dates = dates.astype("M8[D]")
    source_unit, multiplier = np.datetime_data(dates.dtype)
    source_tick = np.array(multiplier, f"m8[{source_unit}]")
    target_tick = np.array(1, f"m8[{unit}]")
    ticks = dates.astype(np.int64)
    if source_tick == target_tick:
        return np.minimum(ticks, LAST_TICK, out=ticks)
    if source_tick < target_tick:
        converted = -(-ticks // int(target_tick // source_tick))
    else:
        factor = int(source_tick // target_tick)
        limit = LAST_TICK // factor
        converted = ticks * factor
        converted[ticks > limit] = LAST_TICK
        converted[ticks < -limit] = MISSING + 1
    converted[ticks == MISSING] = MISSING
    return converted


def choose_unit(dates: np.ndarray) -> str:
    """Return "ns" if any of `dates` has a fractional microsecond, and otherwise "us"."""
    if np.datetime_data(dates.dtype)[0] not in SUBMICROSECOND_UNITS:
        return "us"
    ticks = convert_to_ticks(dates, "ns")
    return "ns" if ((ticks % 1000 != 0) & (ticks != MISSING)).any() else "us"


def _is_outside_nanosecond_range(microseconds: np.ndarray) -> bool:
    """Return whether any tick lies outside the years 1677 to 2262 that nanoseconds cover."""
    present_ticks = microseconds[microseconds != MISSING]
    return bool((np.abs(present_ticks) > HIGHEST // 1000 + 1).any())


def combine_timestamps(timestamps: Sequence[np.datetime64]) -> np.ndarray:
    """Return scalars of mixed units as one array, in nanoseconds if needed and in range."""
    indices_by_dtype: dict[np.dtype, list[int]] = {}
    for index, timestamp in enumerate(timestamps):
        indices_by_dtype.setdefault(timestamp.dtype, []).append(index)

    def convert_all(unit: str) -> np.ndarray:
        ticks = np.empty(len(timestamps), np.int64)
        for dtype, indices in indices_by_dtype.items():
            dates = np.array([timestamps[index] for index in indices], dtype)
            ticks[indices] = convert_to_ticks(dates, unit)
        return ticks

    microseconds = convert_all("us")
    units = {np.datetime_data(dtype)[0] for dtype in indices_by_dtype}
    if units.isdisjoint(SUBMICROSECOND_UNITS) or _is_outside_nanosecond_range(microseconds):
        return microseconds.view("M8[us]")
    return convert_all("ns").view("M8[ns]")


def parse_timestamps(texts: Sequence[str]) -> np.ndarray:
    """Parse ISO 8601 strings as datetime64, converting those with an offset to UTC."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "no explicit representation of timezones")
        microseconds = np.array(texts, "M8[us]")
        if _is_outside_nanosecond_range(microseconds.view(np.int64)):
            return microseconds
        return np.array(texts, "M8[ns]")
