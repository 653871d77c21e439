"""Validate the target column of a training file, and choose its task."""

import polars as pl

from sapwood.data.limits import MAX_CLASSES
from sapwood.files.options import ReadOptions, TableError
from sapwood.files.roles import infer_task
from sapwood.files.series import get_column_kind
from sapwood.files.spelling import BLANKS, normalize_categories
from sapwood.utils.formatting import format_list


def choose_task(target: pl.Series, requested_task: str | None) -> tuple[str, str]:
    """Return the task for a parsed target without nulls, and the reason for it."""
    kind = get_column_kind(target)
    if kind == "date":
        raise TableError(
            f"The target {target.name!r} holds dates. Use --retype {target.name + '=category'!r} "
            "to take each as a class, or convert them to a number of days."
        )
    if requested_task is not None:
        return requested_task, "--task says so"
    task, reason = infer_task(target)
    if kind == "number":
        other_task = "regression" if task == "classification" else "classification"
        reason += f" (--task {other_task} overrides this)"
    return task, reason


def check_regression_target(raw_target: pl.Series, options: ReadOptions) -> None:
    """Raise TableError if an unparsed target has words and no digits."""
    if raw_target.dtype != pl.String or raw_target.str.contains(r"\d").any():
        return
    categories, _ = normalize_categories(raw_target, options)
    if words := categories.drop_nulls().unique(maintain_order=True).to_list():
        raise TableError(
            f"--task regression needs numbers, but the target {raw_target.name!r} holds "
            f"{format_list(words, 3)}."
        )


def convert_class_labels(target: pl.Series, raw_target: pl.Series) -> pl.Series:
    """Return numeric labels as integers if they are written so, and otherwise as text."""
    is_numeric = get_column_kind(target) == "number"
    class_count = target.n_unique()
    if class_count > MAX_CLASSES:
        hint = "Is it an ID or free text?"
        if is_numeric:
            hint = "It looks like an amount, which needs --task regression."
        raise TableError(
            f"The target {target.name!r} has {class_count:,} classes and the limit is "
            f"{MAX_CLASSES:,}. {hint}"
        )
    if not is_numeric:
        return target
    integers = target.cast(pl.Int64, strict=False)
    are_integers = not integers.has_nulls() and (integers == target).all()
    if raw_target.dtype == pl.String:
        spellings = raw_target.unique().str.strip_chars(BLANKS)
        are_plain_integers = are_integers and spellings.str.contains(r"^-?\d+([.,]0*)?$").all()
        if not are_plain_integers and spellings.n_unique() == class_count:
            return raw_target.str.strip_chars(BLANKS)
    return integers if are_integers else target.cast(pl.String)
