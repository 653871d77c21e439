"""Parse dates and times in ISO 8601 and in regional formats."""

from typing import Literal

import polars as pl

type TimeUnit = Literal["us", "ns"]

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTH_NAMES, 1)
    for length in (3, 4, 9)
}
_DATE_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<separator>[-/. 年]) ?"
    r"(?P<middle>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., 月] ?(?P<last>\d{1,4})日?"
    r"(?:(?:t|,? +)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d{1,9})?))?"
    r" ?(?P<meridiem>am|pm)? ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?$"
)
_DATE_GROUPS = ("first", "middle", "last")
_MICROSECOND_FIELD_LENGTH = len("59.123456")


def parse_iso_dates(text: pl.Series) -> pl.Series | None:
    """Parse plain ISO dates or times (the fast path); None if the column starts with neither.

    Cells that do not match are null.
    """
    times = text.head(100).str.extract(r"^\d{4}-\d\d-\d\d(|[T ]\d\d:\d\d:\d\d)$").drop_nulls()
    if times.is_empty():
        return None
    if time := times[0]:
        pattern = f"%Y-%m-%d{time[0]}%H:%M:%S"
        timestamps = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
        return downcast_to_dates(timestamps)
    dates = text.str.to_date("%Y-%m-%d", strict=False, cache=False)
    return dates.set(text.str.len_bytes() != 10, None)


def parse_dates_by_order(text: pl.Series, date_order: str | None = None) -> dict[str, pl.Series]:
    """Parse text in `date_order`, or in each plausible order. Cells that do not match are null.

    A leading four-digit year, or a month's name, gives the same date in every order.
    """
    lowercase = text.str.normalize("NFKC").str.to_lowercase()
    fields = lowercase.str.extract_groups(_DATE_PATTERN).struct.unnest()
    orders = [date_order] if date_order else _list_plausible_orders(fields)
    needs_nanoseconds = (fields["second"].str.len_bytes() > _MICROSECOND_FIELD_LENGTH).any()
    unit: TimeUnit = "ns" if needs_nanoseconds and _is_in_nanosecond_range(fields) else "us"
    zone = "UTC" if fields["zone"].is_not_null().any() else None

    def build_timestamp(order: str) -> pl.Expr:
        midnight = _build_date_expression(order).cast(pl.Datetime(unit), strict=False)
        return (midnight + _build_time_expression(unit)).dt.replace_time_zone(zone).alias(order)

    timestamps = fields.select(build_timestamp(order) for order in orders)
    return {order: downcast_to_dates(timestamps[order]).alias(text.name) for order in orders}


def downcast_to_dates(timestamps: pl.Series) -> pl.Series:
    """Convert timestamps to dates if all are at midnight, as a spreadsheet's dates are."""
    if timestamps.dtype == pl.Datetime("us") and (timestamps.dt.time().cast(pl.Int64) == 0).all():
        return timestamps.dt.date()
    return timestamps


def _list_plausible_orders(fields: pl.DataFrame) -> list[str]:
    has_short_year = (pl.col("last").str.len_bytes() == 2) & (pl.col("first").str.len_bytes() != 4)
    # 24-01-31 may start with its year; 24/01/31 almost never does.
    can_start_with_year = fields.select((has_short_year & (pl.col("separator") == "-")).any())
    return ["dmy", "mdy", "ymd"] if can_start_with_year.item() else ["dmy", "mdy"]


def _is_in_nanosecond_range(fields: pl.DataFrame) -> bool:
    """Return whether every year fits 64-bit nanoseconds, which 9999-12-31 does not."""
    candidates = pl.concat([fields["first"], fields["last"]])
    years = candidates.filter(candidates.str.contains(r"^\d{4}$")).cast(pl.Int64, strict=False)
    return years.is_between(1678, 2261).all()


def _build_date_expression(order: str) -> pl.Expr:
    first, middle, last = map(pl.col, _DATE_GROUPS)
    starts_with_month_name = first.str.contains("^[a-z]")
    has_middle_month_name = middle.str.contains("^[a-z]")

    def select_component(letter: str) -> pl.Expr:
        """Select the year, month or day. A four-digit year or a month's name overrides `order`."""
        return (
            pl.when(first.str.contains(r"^\d{4}$"))
            .then(pl.col(_DATE_GROUPS["ymd".index(letter)]))
            .when(starts_with_month_name)
            .then(pl.col(_DATE_GROUPS["mdy".index(letter)]))
            .when(has_middle_month_name)
            .then(pl.col(_DATE_GROUPS["dmy".index(letter)]))
            .otherwise(pl.col(_DATE_GROUPS[order.index(letter)]))
        )

    year, month, day = map(select_component, "ymd")
    # 1.2.10 is a version number: with points and a short year, a date pads its day and month.
    is_padded = (
        (first.str.len_bytes() > 1) & (middle.str.len_bytes() > 1) & (last.str.len_bytes() > 1)
    )
    allows_short_year = (
        is_padded | (pl.col("separator") == "/") | has_middle_month_name | starts_with_month_name
    )
    is_timestamp = (year.str.len_bytes() == 4) & pl.col("hour").is_not_null()
    full_year = (
        pl.when(year.str.contains(r"^[12]\d{3}$|^9999$|^0001$") | is_timestamp)
        .then(year)
        .when((year.str.len_bytes() == 2) & allows_short_year)
        .then(pl.when(year < "69").then("20" + year).otherwise("19" + year))
    )
    iso_text = pl.concat_str(full_year, month.replace(_MONTH_NUMBERS), day, separator="-")
    return iso_text.str.to_date("%Y-%m-%d", strict=False)


def _build_time_expression(unit: TimeUnit) -> pl.Expr:
    """Build the time of day in UTC, as a duration from the date's midnight."""
    hour = pl.col("hour").cast(pl.Int64, strict=False)
    meridiem = pl.col("meridiem")
    hour = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + 12 * (meridiem == "pm"))
    minute = pl.col("minute").fill_null("00")
    second = pl.col("second").fill_null("00").str.replace(",", ".")
    time_text = pl.concat_str(hour.fill_null(0), minute, second, separator=":")
    local_nanoseconds = time_text.str.to_time("%H:%M:%S%.f", strict=False).cast(pl.Int64)
    hhmm = pl.col("zone").str.replace(":", "").str.pad_end(5, "0").cast(pl.Int64, strict=False)
    offset_minutes = (hhmm.sign() * (hhmm.abs() // 100 * 60 + hhmm.abs() % 100)).fill_null(0)
    utc_nanoseconds = local_nanoseconds - offset_minutes * 60 * 10**9
    return utc_nanoseconds.cast(pl.Duration("ns")).cast(pl.Duration(unit))
