"""The summary of how a training file was read."""

from dataclasses import asdict, dataclass
from typing import Any

_MAX_PLAIN_COLUMNS_LISTED = 40


@dataclass(frozen=True)
class ColumnSummary:
    """The inferred type of one column.

    Attributes
    ----------
    name : str
        The column's name in the file.
    kind : {"number", "date", "category"}
        The column's type.
    n_missing : int
        The number of missing values.
    n_categories : int or None
        The number of distinct categories, or None for numbers and dates.
    notes : list of str
        Decisions about the column, such as its unit or merged spellings.

    Examples
    --------
    >>> from sapwood.files import read_training_table
    >>> read_training_table("examples/penguins.csv", "species").account.features[5].describe()
    'category (2); 11 missing'
    """

    name: str
    kind: str
    n_missing: int
    n_categories: int | None
    notes: list[str]

    def describe(self) -> str:
        """Return the type, counts and notes as one line."""
        phrases = [self.kind if self.n_categories is None else f"category ({self.n_categories:,})"]
        if self.n_missing:
            phrases.append(f"{self.n_missing:,} missing")
        return "; ".join(phrases + self.notes)


@dataclass(frozen=True)
class ReadSummary:
    """How a training file was read. `str()` formats it as the commands print it.

    Attributes
    ----------
    n_rows : int
        The number of rows that have a target.
    n_rows_without_target : int
        The number of rows dropped because their target is missing.
    target : ColumnSummary
        The target column.
    task : {"classification", "regression"}
        The requested or inferred task.
    task_reason : str
        Why the task was chosen.
    features : list of ColumnSummary
        The feature columns, in order.
    left_out : dict of str to str
        The reason for each excluded column.
    notes : list of str
        Decisions about the whole file, such as the sheet that was read.

    Examples
    --------
    >>> from sapwood.files import read_training_table
    >>> summary = read_training_table("examples/penguins.csv", "sex").account
    >>> summary.task, summary.n_rows, summary.n_rows_without_target
    ('classification', 333, 11)
    """

    n_rows: int
    n_rows_without_target: int
    target: ColumnSummary
    task: str
    task_reason: str
    features: list[ColumnSummary]
    left_out: dict[str, str]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as JSON-serializable data."""
        return asdict(self)

    def __str__(self) -> str:
        row_line = f"Rows: {self.n_rows:,}"
        if self.n_rows_without_target:
            row_line += f" (dropped {self.n_rows_without_target:,} without a target)"
        lines = [
            *self.notes,
            row_line,
            f"Target {self.target.name!r}: {self.target.describe()}",
            f"Task: {self.task}, since {self.task_reason}",
            f"Features: {len(self.features):,}",
            *self._format_features(),
            *(f"Left out {name!r}: {reason}" for name, reason in self.left_out.items()),
        ]
        return "\n".join(lines)

    def _format_features(self) -> list[str]:
        listed_columns = [
            column
            for index, column in enumerate(self.features)
            if index < _MAX_PLAIN_COLUMNS_LISTED or column.notes or column.kind != "number"
        ]
        name_width = max(len(column.name) for column in listed_columns)
        lines = []
        for column in listed_columns:
            name = column.name if column.name.isprintable() else repr(column.name)
            lines.append(f"  {name:<{name_width}}  {column.describe()}")
        if omitted_count := len(self.features) - len(listed_columns):
            lines.append(f"  and {omitted_count:,} more, all numbers")
        return lines
