"""Reads dates, times and epoch numbers as UTC. What cannot be read becomes null."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from eloledger.files.spellings import Convention
from eloledger.intake.casts import UTC, cast_all, cast_or_null, iso_times, matching, uniform_times
from eloledger.intake.rules import EARLIEST_US, LATEST_US

MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3, "excel": 86_400e6}
_NANOSECONDS = pa.timestamp("ns", "UTC")
_EXCEL_EPOCH_DAYS = 25_569
_PLAUSIBLE_US = 631_152_000e6, 4_102_444_800e6
"""1990 to 2100. No number falls in this span in two units."""

_ABOVE_12 = "(1[3-9]|2[0-9]|3[01])"
ORDER_PROOFS = {"dmy": rf"^{_ABOVE_12}[-/]\d\d?[-/]\d", "mdy": rf"^\d\d?[-/]{_ABOVE_12}[-/]\d"}

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR, _NAME, _DAY = r"(?P<year>\d{4}|\d\d)", r"(?P<month>[a-z]{3})[a-z]*\.?", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"{_DAY}\.?[- ]{_NAME},?[- ]{_YEAR}",
    rf"{_NAME} {_DAY},? {_YEAR}",
)
_DAY_FIRST = rf"(?P<day>\d\d?)[-/.] ?(?P<month>\d\d?)[-/.] ?{_YEAR}"
_MONTH_FIRST = rf"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.]{_YEAR}"
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?:(?:t|,? +|,? at )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"[ \x{a0}\x{202f}]?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|gmt)?(?P<zone>[+-]\d\d(?::?\d\d)?)?)?$"
)


def times(text: pa.Array, order: Convention[str], unit: str | None) -> pa.Array:
    if (read := uniform_times(text)) is not None:
        return read
    with suppress(pa.ArrowInvalid):  # Nanoseconds, as a ledger's own clock has them.
        return cast_all(text, _NANOSECONDS).cast(UTC, safe=False)
    try:
        return epochs(cast_all(text, pa.float64()), unit)
    except pa.ArrowInvalid:
        counts = cast_or_null(matching(text, r"^-?\d+(\.\d*)?$"), pa.float64())
    return pc.coalesce(epochs(counts, unit), _written(pc.ascii_lower(text), order))


def epochs(counts: pa.Array, unit: str | None) -> pa.Array:
    """Without a unit, a number is read in the one unit that makes it a recent date, if there is one."""
    counts = counts.cast(pa.float64(), safe=False)
    if unit == "excel":
        days = pc.subtract(counts, _EXCEL_EPOCH_DAYS)
        return _within(pc.round(pc.multiply(days, MICROSECONDS[unit]), -3), EARLIEST_US, LATEST_US)
    if unit:
        return _within(pc.multiply(counts, MICROSECONDS[unit]), EARLIEST_US, LATEST_US)
    read = pa.nulls(len(counts), UTC)
    for each in ("s", "ms", "us", "ns"):
        if read.null_count > counts.null_count:
            read = pc.coalesce(read, _within(pc.multiply(counts, MICROSECONDS[each]), *_PLAUSIBLE_US))
    return read


def _within(us: pa.Array, low: float, high: float) -> pa.Array:
    inside = pc.and_(pc.greater_equal(us, float(low)), pc.less(us, float(high)))
    return pc.if_else(inside, pc.round(us).cast(pa.int64(), safe=False), None).cast(UTC)


def _written(text: pa.Array, order: Convention[str]) -> pa.Array:
    doubtful = pc.match_substring_regex(text, _WEEKDAY + r"\d\d?[-/]\d\d?[-/]\d")
    choice = order.settle(doubtful, "may have the day or the month first: say which with --date-order dmy or mdy")
    read = pa.nulls(len(text), UTC)
    for date in (_MONTH_FIRST if choice == "mdy" else _DAY_FIRST, *_DATES):
        if read.null_count > text.null_count:
            parts = pc.extract_regex(text, _WEEKDAY + date + _CLOCK)
            if parts.null_count < len(parts):
                read = pc.coalesce(read, iso_times(_iso(parts)))
    return read


def _iso(parts: pa.StructArray) -> pa.Array:
    part = dict(zip(parts.type.names, parts.flatten(), strict=True))
    year = part["year"]
    century = pc.if_else(pc.equal(pc.binary_length(year), 4), "", pc.if_else(pc.less(year, "69"), "20", "19"))
    month = pc.coalesce(pc.add(pc.index_in(part["month"], pa.array(_MONTHS)), 1).cast(pa.string()), part["month"])
    hour = _padded(part["hour"]).cast(pa.int64())
    morning = pc.if_else(pc.equal(hour, 12), 0, hour)
    afternoon = pc.if_else(pc.less(hour, 12), pc.add(hour, 12), hour)
    hour = pc.if_else(pc.equal(part["half"], "a"), morning, pc.if_else(pc.equal(part["half"], "p"), afternoon, hour))
    fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(part["fraction"], 6, "0"), 0, 6)
    zone = pc.if_else(pc.equal(part["zone"], ""), "Z", part["zone"])
    date = (century, year, "-", _padded(month), "-", _padded(part["day"]))
    clock = (_padded(hour.cast(pa.string())), ":", _padded(part["minute"]), ":", _padded(part["second"]))
    return pc.binary_join_element_wise(*date, "T", *clock, ".", fraction, zone, "")


def _padded(digits: pa.Array) -> pa.Array:
    return pc.ascii_lpad(digits, 2, "0")
