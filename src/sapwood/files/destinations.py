"""Check an output path before any work, so that no input or unrelated file is overwritten."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sapwood.files.dialect import has_table_shape
from sapwood.files.options import Source, TableError
from sapwood.utils.atomic import check_replaceable
from sapwood.utils.typing import FilePath

TABLE_SUFFIXES = frozenset(
    {".csv", ".tsv", ".gz", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".arff"}
    | {".parquet", ".parq", ".pq", ".jsonl", ".ndjson"}
)
_OUTPUT_SUFFIXES = {
    "predictions": {".csv"},
    "sql": {".sql"},
    "python": {".py"},
    "onnx": {".onnx"},
    "dot": {".dot", ".gv"},
    "json": {".json"},
}
_RESERVED_SUFFIXES = TABLE_SUFFIXES.union(*_OUTPUT_SUFFIXES.values(), {".html", ".svg", ".ipynb"})
_HEAD_BYTES = 1 << 16
_PREDICTIONS_HEADER = re.compile(r"(?:.*,)?prediction(?:_0)?(?:,|\r?\n)")
_JSON_LINES_OR_ARFF = re.compile(r'\A\{".*\}\s*\n\{"|^@attribute\s', re.IGNORECASE | re.MULTILINE)


def check_destination(
    destination: FilePath, inputs: Iterable[Source], content: str | None = None
) -> None:
    """Reject a path that cannot be written, or whose file must not be overwritten.

    Parameters
    ----------
    destination : path
        The output file.
    inputs : iterable of paths or binary files
        Rejected as the destination under any name, link or redirection.
    content : str, optional
        What will be written: "model", "predictions" or an export format. An existing file of
        another type is rejected. Omit it where the caller has checked the suffix.

    Raises
    ------
    TableError
        If `destination` is a directory, is in a missing directory, or is one of `inputs`.
    OSError
        If it is read-only, or is a file of another type.

    Examples
    --------
    >>> from sapwood.files import TableError, check_destination
    >>> try:
    ...     check_destination("examples/penguins.csv", ["examples/penguins.csv"])
    ... except TableError as error:
    ...     print(error)
    examples/penguins.csv is also an input. Choose another name for the output.
    """
    path = Path(destination).expanduser()
    if path.is_dir():
        raise TableError(f"Cannot write {path}: it is a directory. Name a file in it.")
    if not path.parent.is_dir():
        raise TableError(f"Cannot write {path}: the directory {path.parent} does not exist.")
    if not path.is_file():
        return
    if any(_is_same_file(source, path) for source in inputs):
        raise TableError(f"{destination} is also an input. Choose another name for the output.")
    check_replaceable(path, is_model=content == "model")
    if content in (None, "model"):
        return
    if description := _describe_unrelated_file(path, content):
        raise FileExistsError(
            f"Writing to {path} would overwrite {description}. "
            "Choose another name, or delete it first."
        )


def _is_same_file(source: Source, path: Path) -> bool:
    with suppress(OSError):  # a missing file, or a stream with no file behind it
        if source == "-":
            status = os.fstat(sys.stdin.fileno())
        elif isinstance(source, str | os.PathLike):
            status = Path(source).expanduser().stat()
        else:
            status = os.fstat(source.fileno())
        return os.path.samestat(status, path.stat())
    return False


def _describe_unrelated_file(path: Path, content: str) -> str | None:
    """Describe the file at `path`, or return None if it could be an earlier output of `content`."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).decode(errors="replace")
    if not head or (content == "predictions" and _PREDICTIONS_HEADER.match(head)):
        return None
    suffix = path.suffix.lower()
    has_own_suffix = suffix in _OUTPUT_SUFFIXES.get(content, ())
    if suffix in _RESERVED_SUFFIXES and not has_own_suffix:
        return f"a {suffix} file"
    if has_own_suffix and content not in ("predictions", "json"):  # tables also end in these two
        return None
    if "\0" in head:
        return None if content == "onnx" and "sapwood" in head else "a binary file"
    is_table = _JSON_LINES_OR_ARFF.search(head) or has_table_shape(head)
    return "a table" if is_table else None
