"""The outer layer of the model format: a version, a JSON header, arrays and a checksum."""

import hashlib
import json
import struct
from typing import Any, BinaryIO

from sapwood.serialization.arrays import ArrayStore
from sapwood.utils.atomic import MODEL_MAGIC

VERSION = 1
PREFIX = struct.Struct("<8sIQQ")  # the magic, the version, and the sizes of header and arrays
CHECKSUM_SIZE = hashlib.sha256().digest_size


class ModelFileError(ValueError):
    """A file is not a model, is damaged, or is in a newer format.

    Examples
    --------
    >>> import sapwood
    >>> try:
    ...     sapwood.load("examples/penguins.csv")
    ... except sapwood.storage.ModelFileError as error:
    ...     print("not a Sapwood model" in str(error))
    True
    """


def write_container(file: BinaryIO, header: dict[str, Any], arrays: ArrayStore) -> None:
    """Write `header` and `arrays` to `file`."""
    header_bytes = json.dumps(header, allow_nan=False, separators=(",", ":")).encode()
    prefix = PREFIX.pack(MODEL_MAGIC, VERSION, len(header_bytes), len(arrays.content))
    checksum = hashlib.sha256()
    for section in (prefix, header_bytes, arrays.content):
        checksum.update(section)
        file.write(section)
    file.write(checksum.digest())


def read_container(file: BinaryIO, name: str) -> tuple[dict[str, Any], ArrayStore]:
    """Return the header and arrays of `file`, which errors call `name`."""
    prefix = file.read(PREFIX.size)
    if not prefix or not MODEL_MAGIC.startswith(prefix[: len(MODEL_MAGIC)]):
        raise ModelFileError(
            f"{name} is {'not a Sapwood model' if prefix else 'empty'}. "
            "Models are written by `sapwood fit -o` and `sapwood.save`."
        )
    if len(prefix) < PREFIX.size:
        raise ModelFileError(f"{name} is truncated: it has only {len(prefix)} bytes.")
    _, version, header_size, arrays_size = PREFIX.unpack(prefix)
    if version > VERSION:
        raise ModelFileError(
            f"{name} is in format version {version}, which is newer than this Sapwood's "
            f"({VERSION}). Upgrade Sapwood to open it."
        )
    body = memoryview(file.read())
    checksum_offset = header_size + arrays_size
    if len(body) < checksum_offset + CHECKSUM_SIZE:
        raise ModelFileError(
            f"{name} is truncated or damaged: it has {PREFIX.size + len(body):,} bytes "
            f"and should have {PREFIX.size + checksum_offset + CHECKSUM_SIZE:,}."
        )
    checksum = hashlib.sha256(prefix)
    checksum.update(body[:checksum_offset])
    if checksum.digest() != body[checksum_offset:] or version < 1:
        raise ModelFileError(f"{name} is damaged or was altered: its checksum does not match.")
    header = json.loads(bytes(body[:header_size]))
    return header, ArrayStore(body[header_size:checksum_offset])
