"""Arrow casts that give null for a value they cannot read, where Arrow itself would refuse the whole column."""

import contextlib

import pyarrow as pa
import pyarrow.compute as pc

UTC = pa.timestamp("us", "UTC")

_DAY = r"^\d{4}-\d\d-\d\d"
_CLOCK = r"[T ]\d\d(:\d\d(:\d\d(\.\d+)?)?)?"
_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)$"


def cast_all(text: pa.Array, to: pa.DataType) -> pa.Array:
    """`cast`, tried on a few values first, because Arrow is slow to fail on a long column."""
    text[:16].cast(to)
    return text.cast(to)


def cast_or_null(values: pa.Array, to: pa.DataType) -> pa.Array:
    """Finds the bad values by halving, so blank out beforehand those that a pattern can find."""
    try:
        return values.cast(to)
    except pa.ArrowInvalid:
        if len(values) == 1:
            return pa.nulls(1, to)
    half = len(values) // 2
    return pa.concat_arrays([cast_or_null(values[:half], to), cast_or_null(values[half:], to)])


def matching(text: pa.Array, pattern: str) -> pa.Array:
    """The text, with null wherever the pattern is not found."""
    return pc.if_else(pc.match_substring_regex(text, pattern), text, None)


def uniform_times(text: pa.Array) -> pa.Array | None:
    """The quick case: every value is ISO 8601, and either all have a zone or none has."""
    for to in (UTC, pa.timestamp("us")):
        with contextlib.suppress(pa.ArrowInvalid):
            return cast_all(text, to).cast(UTC)
    return None


def iso_times(text: pa.Array) -> pa.Array:
    """ISO 8601 as UTC, which is also the zone of a time that names none."""
    if (times := uniform_times(text)) is not None:
        return times
    text = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1")
    zoned = cast_or_null(matching(text, _DAY + _CLOCK + _ZONE), UTC)
    naive = cast_or_null(matching(text, f"{_DAY}({_CLOCK})?$"), pa.timestamp("us"))
    return pc.coalesce(zoned, naive.cast(UTC))
