"""Open text files, and detect a conflict with the training file's encoding."""

import codecs
from pathlib import Path
from typing import TextIO

from sapwood.files.options import TableError

_BLOCK_BYTES = 1 << 20


def open_text(path: Path, encoding: str | None) -> TextIO:
    """Open `path` with universal newlines. The default is UTF-8, with or without a BOM."""
    return path.open(encoding=_resolve_codec(encoding))


def check_inherited_encoding(path: Path, training_encoding: str) -> None:
    """Raise TableError if the file may be UTF-8, which `training_encoding` would garble.

    Single-byte encodings decode almost any bytes, so decoding alone would not detect this.
    """
    if _resolve_codec(training_encoding) != "utf-8-sig" and _is_non_ascii_utf8(path):
        raise TableError(
            f"The training file's encoding was {training_encoding}, but this file is valid UTF-8, "
            "and the two decode it differently. "
            f"Use --encoding utf-8 or --encoding {training_encoding}."
        )


def _resolve_codec(encoding: str | None) -> str:
    codec = codecs.lookup(encoding or "utf-8").name
    return "utf-8-sig" if codec == "utf-8" else codec


def _is_non_ascii_utf8(path: Path) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    is_ascii = True
    try:
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                decoder.decode(block)
                is_ascii = is_ascii and block.isascii()
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return not is_ascii
