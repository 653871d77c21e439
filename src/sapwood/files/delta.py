"""List the current files of a Delta Lake table from its transaction log."""

import json
from pathlib import Path
from urllib.parse import unquote

from sapwood.files.options import TableError

DELTA_LOG = "_delta_log"


def list_delta_files(directory: Path) -> list[Path]:
    """Replay the JSON commits of the table in `directory`, and list the files that remain."""
    commits = sorted((directory / DELTA_LOG).glob("[0-9]" * 20 + ".json"))
    if not commits or int(commits[-1].stem) != len(commits) - 1:
        raise _make_error(directory, "lacks some of its JSON commits")
    added_files: dict[str, dict[str, object]] = {}
    configuration = {}
    for commit in commits:
        try:
            actions = [json.loads(line) for line in commit.read_bytes().splitlines() if line]
            # A commit may remove a file and add it again with a deletion vector, in either order.
            for action in sorted(actions, key=lambda action: "add" in action):
                if removed := action.get("remove"):
                    added_files.pop(unquote(removed["path"]), None)
                if added := action.get("add"):
                    added_files[unquote(added["path"])] = added
                if metadata := action.get("metaData"):
                    configuration = metadata.get("configuration", {})
        except ValueError, KeyError, TypeError, AttributeError:
            raise _make_error(directory, f"has a damaged commit, {commit.name}") from None
    if configuration.get("delta.columnMapping.mode", "none") != "none":
        raise _make_error(directory, "uses column mapping")
    for name, added in added_files.items():
        if added.get("deletionVector"):
            raise _make_error(directory, "uses deletion vectors")
        if added.get("partitionValues"):
            raise _make_error(directory, "is partitioned")
        if not (directory / name).resolve().is_relative_to(directory.resolve()) or ":" in name:
            raise _make_error(directory, "refers to files outside its directory")
    return [directory / name for name in added_files]


def _make_error(directory: Path, cause: str) -> TableError:
    return TableError(
        f"The Delta table {directory} {cause}. Export its current rows to Parquet, as with "
        "polars.scan_delta(path).sink_parquet(output)."
    )
