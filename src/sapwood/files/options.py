"""The options that resolve an ambiguous file, and the errors that name them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from sapwood.utils.typing import FilePath
from sapwood.utils.validation import check_choice

type Source = FilePath | BinaryIO  # "-" is standard input

MAX_FILE_COLUMNS = 25_000
FORMATS = ("csv", "parquet", "xlsx", "jsonl", "arff")
COLUMN_KINDS = ("number", "date", "category")
DECIMAL_MARKS = ("point", "comma")
DATE_ORDERS = ("dmy", "mdy", "ymd")
_DELIMITER_ALIASES = {"tab": "\t", r"\t": "\t", "space": " "}


class TableError(ValueError):
    """Raised when a table is damaged or ambiguous. The message names the option that resolves it.

    Examples
    --------
    >>> import io
    >>> from sapwood.files import TableError, read_table
    >>> try:
    ...     read_table(io.BytesIO(b"day,sales\\n03/04/2026,5\\n"))
    ... except TableError as error:
    ...     print("--date-order" in str(error))
    True
    """


class TableNotice(UserWarning):
    """Warns that the reader changed or skipped part of a table.

    Examples
    --------
    >>> import warnings
    >>> from sapwood.files import TableNotice
    >>> with warnings.catch_warnings(action="ignore", category=TableNotice):
    ...     warnings.warn("Skipped 1 row above the header.", TableNotice)
    """


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Each field is also a flag: `date_order` is `--date-order`.

    Parameters
    ----------
    format : {"csv", "parquet", "xlsx", "jsonl", "arff"}, optional
        The file format. By default it is inferred from the file's name or first bytes.
    encoding : str, optional
        The text encoding. By default UTF-8, or at prediction that of the training file.
    delimiter : str, optional
        One character, "tab" or "space". Inferred by default.
    sheet : str, optional
        The sheet of a workbook. By default, the one whose header has the required columns.
    header_row : int, optional
        The header's position among the non-empty rows, from 1; 0 means no header.
    rename_duplicates : bool, default=False
        Whether to number columns that have the same name, instead of raising an error.
    drop_row : sequence of int, default=()
        Data rows to skip, counted from 1.
    keep_last_row : bool, default=False
        Whether to keep a last row that looks like a totals row.
    decimal : {"point", "comma"}, optional
        The decimal mark. Inferred by default.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year. Inferred by default.
    missing : sequence of str, default=()
        Additional spellings of a missing value.
    not_missing : sequence of str, default=()
        Default spellings of a missing value that are to be read as data.
    case : {"merge", "keep"}, optional
        Whether spellings that differ by letter case are one category. Inferred by default.

    Raises
    ------
    TableError
        If a value is invalid.

    Examples
    --------
    >>> from sapwood.files import ReadOptions
    >>> ReadOptions(delimiter="tab", missing=["-999"]).delimiter
    '\\t'
    """

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    rename_duplicates: bool = False
    drop_row: Sequence[int] = ()
    keep_last_row: bool = False
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()
    case: str | None = None

    def __post_init__(self) -> None:
        check_option("--format", self.format, FORMATS)
        check_option("--decimal", self.decimal, DECIMAL_MARKS)
        check_option("--date-order", self.date_order, DATE_ORDERS)
        check_option("--case", self.case, ("merge", "keep"))
        for name in ("drop_row", "missing", "not_missing"):
            value = getattr(self, name) or ()
            values = (value,) if isinstance(value, str | int) else tuple(value)
            object.__setattr__(self, name, values)
        if self.delimiter in _DELIMITER_ALIASES:
            object.__setattr__(self, "delimiter", _DELIMITER_ALIASES[self.delimiter])
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise TableError(
                f"--delimiter takes one character, 'tab' or 'space', not {self.delimiter!r}."
            )
        if (self.header_row or 0) < 0:
            raise TableError(f"--header-row must be 0 or more; got {self.header_row}.")
        if min(self.drop_row, default=1) < 1:
            raise TableError(f"--drop-row counts rows from 1; got {min(self.drop_row)}.")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise TableError(
                f"--encoding {self.encoding!r} is unknown. Common encodings are utf-8, cp1252, "
                "latin-1, utf-16, shift_jis and gb18030."
            ) from None


@dataclass(frozen=True)
class TrainingLayout:
    """How a model's training file was opened: the defaults for a file to predict.

    The field names are stored in model files.
    """

    format: str | None = None
    suffix: str = ""
    encoding: str | None = None
    delimiter: str = ""
    sheet: str | None = None
    header_row: int | None = None  # as in `ReadOptions`
    rename_duplicates: bool = False
    cell_count: int = 0  # in the first row of a file without a header
    target: str = ""


def check_option(option: str, value: str | None, choices: Collection[str]) -> None:
    """Raise TableError unless `value` is None or one of `choices`."""
    if value is not None:
        check_choice(option, value, choices, TableError)


def check_column_count(column_count: int) -> None:
    """Raise TableError if a table has too many columns."""
    if column_count > MAX_FILE_COLUMNS:
        raise TableError(
            f"The table has {column_count:,} columns and the limit is {MAX_FILE_COLUMNS:,}. "
            "Is it transposed, or are its line endings missing?"
        )
