"""The array section of the model format: each array in its narrowest exact type, end to end."""

import math
import sys
from collections.abc import Buffer
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sapwood.serialization.checks import check_elements, check_value

INTEGER_RANGES = [
    (np.dtype(name), np.iinfo(name).min, np.iinfo(name).max)
    for name in ("u1", "i1", "u2", "i2", "u4", "i4")
]
PROBE_SIZE = 1000  # floats that are tried before a whole array is narrowed
ARRAY_KINDS = "biufMSU"
NARROWER_KINDS = {"i": "iu", "u": "iu", "f": "iuf"}  # by the kind that they are widened to

type ArrayReference = dict[str, Any]


def narrow_array(values: np.ndarray) -> np.ndarray:
    """Return `values` in the smallest dtype from which widening restores every bit."""
    if values.dtype.kind not in "iuf" or not values.size:
        return values
    if values.dtype.kind == "f" and values.size > PROBE_SIZE:
        probe = values.flat[:PROBE_SIZE]
        if narrow_array(probe) is probe:
            return values
    min_value = values.min().item()
    max_value = values.max().item()
    integer_dtypes = [
        dtype for dtype, low, high in INTEGER_RANGES if low <= min_value and max_value <= high
    ]
    if values.dtype.kind != "f":
        return values.astype(integer_dtypes[0]) if integer_dtypes else values
    for dtype in (*integer_dtypes[:1], np.dtype("f4")):
        with np.errstate(over="ignore"):
            narrowed = values.astype(dtype)
        is_smaller = narrowed.itemsize < values.itemsize
        if is_smaller and narrowed.astype(values.dtype).tobytes() == values.tobytes():
            return narrowed
    return values


class ArrayStore:
    """The bytes of a model's arrays. The header refers to each array by a small dict."""

    def __init__(self, content: Buffer | None = None) -> None:
        self.content: Any = bytearray() if content is None else content
        self._bytes_read = 0

    def add_array(self, values: np.ndarray) -> ArrayReference:
        """Append `values`, and return the reference to it."""
        narrowed = narrow_array(values)
        stored_dtype = narrowed.dtype.newbyteorder("<")
        offset = len(self.content)
        self.content += narrowed.astype(stored_dtype, copy=False).tobytes()
        return {
            "dtype": values.dtype.newbyteorder("<").str,
            "stored": stored_dtype.str,
            "shape": values.shape,
            "offset": offset,
        }

    def read_array(self, reference: ArrayReference) -> np.ndarray:
        """Return a writable copy of the array that `reference` describes."""
        dtype = np.dtype(str(reference["dtype"]))
        stored_dtype = np.dtype(str(reference["stored"]))
        is_widened = stored_dtype.kind in NARROWER_KINDS.get(dtype.kind, "")
        is_supported = dtype.kind in ARRAY_KINDS and (is_widened or stored_dtype == dtype)
        check_value("an array", reference, is_supported, "have supported types")
        values = np.frombuffer(self._read_bytes(reference, stored_dtype.itemsize), stored_dtype)
        if dtype.kind == "U":
            code_points = values.view("<u4")
            check_elements("text", code_points, code_points <= sys.maxunicode, "be Unicode")
        if dtype.kind == "b":
            values = values.view(np.uint8)
        if stored_dtype.kind != "f":  # only floats can warn, and `errstate` is slow
            return values.astype(dtype.newbyteorder("=")).reshape(reference["shape"])
        with np.errstate(invalid="ignore", over="ignore"):
            return values.astype(dtype.newbyteorder("=")).reshape(reference["shape"])

    def read_field(
        self, fields: dict[str, Any], name: str, dtype: DTypeLike, *shape: int | None
    ) -> np.ndarray:
        """Return the array `fields[name]`, checking its dtype and shape. None is any length."""
        values = self.read_array(fields[name])
        has_shape = values.shape == shape or (shape == (None,) and values.ndim == 1)
        if not has_shape or values.dtype != dtype:
            raise ValueError(
                f"{name} must have dtype {np.dtype(dtype)} and shape {shape}, "
                f"got {values.dtype} and {values.shape}"
            )
        return values

    def _read_bytes(self, reference: ArrayReference, item_size: int) -> Buffer:
        offset = reference["offset"]
        are_counts = all(type(n) is int and n >= 0 for n in (offset, *reference["shape"]))
        check_value("an array", reference, are_counts, "have a valid shape and offset")
        size = math.prod(reference["shape"]) * item_size
        check_value("an array", reference, offset + size <= len(self.content), "end in the file")
        # If arrays could overlap, a small file could ask for any amount of memory.
        self._bytes_read += size
        check_value("an array", reference, self._bytes_read <= len(self.content), "not overlap")
        return self.content[offset : offset + size]
