"""Read table files with type inference, and write predictions as CSV."""

from sapwood.files.destinations import TABLE_SUFFIXES, check_destination
from sapwood.files.options import ReadOptions, TableError, TableNotice
from sapwood.files.prediction import Batch, PredictionReader
from sapwood.files.summary import ColumnSummary, ReadSummary
from sapwood.files.table import read_table
from sapwood.files.training import TrainingTable, read_training_table
from sapwood.files.writing import write_csv

__all__ = [
    "TABLE_SUFFIXES",
    "Batch",
    "ColumnSummary",
    "PredictionReader",
    "ReadOptions",
    "ReadSummary",
    "TableError",
    "TableNotice",
    "TrainingTable",
    "check_destination",
    "read_table",
    "read_training_table",
    "write_csv",
]
