"""Checks on stored data, with errors that name the key and the value."""

from typing import Any

import numpy as np

MAX_MAGNITUDE = 1e200  # of a weight or value: far above any that fitting gives; sums stay finite


def check_value(name: str, value: Any, is_valid: bool | np.bool_, requirement: str) -> None:
    """Raise ValueError, saying that `name` must `requirement`, unless `is_valid`."""
    if not is_valid:
        raise ValueError(f"{name} must {requirement}, got {value!r:.80}")


def check_elements(name: str, values: np.ndarray, is_valid: np.ndarray, requirement: str) -> None:
    """Raise ValueError for the first element of `values` at which `is_valid` is false."""
    # `np.all` would take a small model longer than everything else that loading does.
    if np.count_nonzero(is_valid) < is_valid.size:
        check_value(name, values[~is_valid][0].item(), False, requirement)


def is_vector(value: Any, dtype_kinds: str, length: int | None = None) -> bool:
    """Return whether `value` is a 1D array of one of `dtype_kinds`, and of `length` if given."""
    if not isinstance(value, np.ndarray) or value.ndim != 1:
        return False
    return value.dtype.kind in dtype_kinds and length in (None, len(value))
