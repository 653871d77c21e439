"""Atomic file writes, which never replace a protected file."""

import errno
import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sapwood.utils.typing import FilePath

if sys.platform != "win32":
    import fcntl

MODEL_MAGIC = b"\x89SAPWOOD"
MODEL_SUFFIX = ".sapwood"
_TEMPORARY_NAME = ".sapwood-{}.part"
_LOCK_TIMEOUT_SECONDS = 60
_DESCRIPTOR_DIRECTORY = Path("/proc/self/fd")


@contextmanager
def write_atomically(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` once the block ends without error.

    Raises the errors of `check_replaceable`, and then leaves `path` as it was.
    """
    path = Path(path)
    if path.exists() and not path.is_file():  # a pipe or device must not be replaced
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the directory {path.parent} does not exist.")
    temporary_path = target.with_name(_TEMPORARY_NAME.format(secrets.token_hex(8)))
    try:
        anonymous_file = _open_anonymous_file(target.parent)
        with anonymous_file or _open_named_file(temporary_path) as file:
            if target.exists():
                os.fchmod(file.fileno(), target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
            file.seek(0)
            magic = file.read(len(MODEL_MAGIC))
            check_replaceable(path, is_model=magic == MODEL_MAGIC)
            if anonymous_file:
                os.link(
                    _DESCRIPTOR_DIRECTORY / str(file.fileno()), temporary_path, follow_symlinks=True
                )
            if sys.platform == "win32":  # cannot rename an open file; elsewhere, keep the lock
                file.close()
            temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def check_replaceable(path: Path, *, is_model: bool) -> None:
    """Refuse to replace a read-only file, a model by other content, or other content by a model.

    `is_model` describes the new content. Raises PermissionError or FileExistsError.
    """
    if not path.is_file():
        return
    # A rename ignores the file's mode, and `os.access` ignores it for root.
    if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "the file is read-only", str(path))
    with path.open("rb") as file:
        magic = file.read(len(MODEL_MAGIC))
    is_old_model = magic == MODEL_MAGIC or path.suffix.lower() == MODEL_SUFFIX
    if magic and is_old_model != is_model:
        content = "a Sapwood model" if is_old_model else "a file that is not a Sapwood model"
        raise FileExistsError(
            f"Writing to {path} would overwrite {content}. Choose another name, or delete it first."
        )


def _open_anonymous_file(directory: Path) -> BinaryIO | None:
    """Open a file that the kernel deletes if the process is killed; None without O_TMPFILE."""
    if hasattr(os, "O_TMPFILE") and _DESCRIPTOR_DIRECTORY.is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(directory, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    return None


def _open_named_file(temporary_path: Path) -> BinaryIO:
    """Create and lock `temporary_path`, after deleting the temporary files of killed processes."""
    for other_path in temporary_path.parent.glob(_TEMPORARY_NAME.format("[0-9a-f]" * 16)):
        with suppress(OSError):  # its writer holds the lock, or has renamed it
            _delete_stale_file(other_path)
    file = temporary_path.open("x+b")
    with suppress(OSError):  # without locks, no other process deletes it either
        _acquire_lock(file)
    return file


def _delete_stale_file(temporary_path: Path) -> None:
    status = temporary_path.stat()
    # A new, empty file may belong to a writer that is about to lock it.
    if status.st_size or time.time() - status.st_mtime > _LOCK_TIMEOUT_SECONDS:
        with temporary_path.open("r+b") as file:
            _acquire_lock(file)
        temporary_path.unlink()


def _acquire_lock(file: BinaryIO) -> None:
    if sys.platform != "win32":  # Windows refuses to delete an open file
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
