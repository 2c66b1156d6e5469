"""Gives an Arrow column its field's type, and finds each value that breaks a rule.

A column that is already well typed and valid comes back as it is, uncopied. A bad value comes back as null.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from eloledger.intake import rules
from eloledger.intake.casts import UTC, cast_or_null, iso_times
from eloledger.intake.rules import Rule

type Causes = dict[int, str]
"""Why each bad row is bad, by position. A row keeps the first cause found."""

_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}


class UnusableTypeError(Exception):
    """No value of this type can be right. The argument says what the field needs."""


def typed(name: str, values: pa.Array) -> tuple[pa.Array, Causes]:
    """The column as the field `name`, and what is wrong with it."""
    to = rules.TYPES[name]
    causes: Causes = {}
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if values.null_count and name in rules.NEEDED:
        blame(causes, values.is_null(), rules.MISSING)
    if values.null_count == len(values):
        return pa.nulls(len(values), to), causes
    return _without(_CONVERTERS[to](name, values, causes), causes), causes


def blame(causes: Causes, bad: Any, cause: str) -> None:
    """Gives the cause to each row of the mask `bad` that has none yet."""
    if isinstance(bad, pa.Array):
        bad = bad.fill_null(False).to_numpy(zero_copy_only=False)
    for row in np.flatnonzero(bad).tolist():
        causes.setdefault(row, cause)


def value_at(values: pa.Array, row: int) -> object:
    """The value for a message, even if Python cannot hold it as it is."""
    try:
        return values[row].as_py()
    except UnicodeDecodeError as error:
        return error.object
    except OverflowError, ValueError:
        return None


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _without(values: pa.Array, causes: Causes) -> pa.Array:
    if not causes:
        return values
    bad = np.zeros(len(values), bool)
    bad[list(causes)] = True
    return values.take(pa.array(np.arange(len(values)), mask=bad))


def _hold(numbers: NDArray[Any], of: pa.Array, checks: Iterable[Rule], causes: Causes) -> None:
    """Holds `numbers` to the rules, wherever `of` is not null."""
    ends = (numbers.min().item(), numbers.max().item()) if len(numbers) else ()
    for rule in checks:
        if not rule.has_gaps and all(map(rule.holds, ends)):
            continue
        holds = rule.holds(numbers)
        if not holds.all():
            blame(causes, ~holds & of.is_valid().to_numpy(zero_copy_only=False), rule.cause)


def _raw(values: pa.Array, dtype: type, extra: int = 0) -> NDArray[Any]:
    """The array's numbers or offsets, uncopied. Those under a null mean nothing."""
    return np.frombuffer(values.buffers()[1], dtype, len(values) + extra, values.offset * np.dtype(dtype).itemsize)


def _utf8(values: pa.Array, causes: Causes) -> pa.Array:
    if values.type != pa.string():
        values = values.cast(pa.binary()).view(pa.string())
    offsets = _raw(values, np.int32, 1)
    if offsets[0] == offsets[-1] or np.frombuffer(values.buffers()[2], np.uint8)[offsets[0] : offsets[-1]].max() < 128:
        return values
    text = cast_or_null(values.view(pa.binary()), pa.string())
    if text.null_count > values.null_count:
        blame(causes, pc.and_(text.is_null(), values.is_valid()), rules.NOT_UTF8)
    return text


def _strings(values: pa.Array, causes: Causes, may_be_empty: bool) -> pa.Array:
    if pa.types.is_integer(values.type) or (pa.types.is_decimal(values.type) and values.type.scale == 0):
        return values.cast(pa.string())
    if isinstance(values.type, pa.UuidType):
        return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    if not is_text(values.type):
        raise UnusableTypeError("text or an integer")
    values = _utf8(values, causes)
    offsets = _raw(values, np.int32, 1)
    sizes = offsets[1:] - offsets[:-1]
    _hold(sizes, values, [rules.SHORT] if may_be_empty else [rules.NOT_EMPTY, rules.SHORT], causes)
    if may_be_empty and len(sizes) - np.count_nonzero(sizes) > values.null_count:
        return pc.if_else(sizes > 0, values, None)
    return values


def _text(name: str, values: pa.Array, causes: Causes) -> pa.Array:
    if name == "level" and pa.types.is_floating(values.type):
        values = values.cast(pa.float64())
        blame(causes, pc.invert(pc.is_finite(values)), "is not finite")
        return values.cast(pa.string())
    return _strings(values, causes, may_be_empty=name not in rules.NEEDED)


def _boolean(name: str, values: pa.Array, causes: Causes) -> pa.Array:
    if values.type == pa.bool_():
        return values
    if not is_number(values.type):
        raise UnusableTypeError("true, false, 1 or 0")
    values = values.cast(pa.float64(), safe=False)
    _hold(_raw(values, np.float64), values, [rules.ZERO_OR_ONE], causes)
    return values.cast(pa.bool_())


def _number(name: str, values: pa.Array, causes: Causes) -> pa.Array:
    to = rules.TYPES[name]
    if pa.types.is_duration(values.type) and name.endswith("_ms"):
        ticks = values.cast(pa.int64()).cast(pa.float64(), safe=False)
        values = pc.divide(ticks, 1000 / _MICROSECONDS[values.type.unit])
    if not is_number(values.type):
        raise UnusableTypeError("a number")
    checks = rules.RULES[name]
    if values.type != to:
        values = values.cast(pa.float64(), safe=False)
        checks = (rules.WHOLE, *checks) if pa.types.is_integer(to) else checks
    with np.errstate(invalid="ignore"):
        _hold(_raw(values, values.type.to_pandas_dtype()), values, checks, causes)
    return values if values.type == to else values.cast(to, safe=False)


def _timestamp(name: str, values: pa.Array, causes: Causes) -> pa.Array:
    if is_text(values.type):
        text = _strings(values, causes, may_be_empty=True)
        values = iso_times(text)
        blame(causes, pc.and_(values.is_null(), text.is_valid()), "is not an ISO 8601 time, like 2024-03-29T20:32:00Z")
    elif pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    elif not pa.types.is_timestamp(values.type):
        raise UnusableTypeError("a datetime or ISO 8601 text")
    ticks = _raw(values, np.int64)
    if values.type.unit != "ns":
        scale = _MICROSECONDS[values.type.unit]
        _hold(ticks if scale == 1 else ticks * scale, values, [rules.IN_CALENDAR], causes)
    return values if values.type == UTC else values.cast(UTC, safe=False)


def _skills(name: str, values: pa.Array, causes: Causes) -> pa.Array:
    to = rules.TYPES[name]
    if not is_list(values.type):
        skill = _strings(values, causes, may_be_empty=True)
        given = skill.is_valid().to_numpy(zero_copy_only=False)
        return pa.ListArray.from_arrays(np.append(0, given.cumsum()), skill.drop_null(), to, mask=skill.is_null())
    if not pa.types.is_list(values.type):
        values = values.cast(pa.list_(values.type.value_type))
    offsets = _raw(values, np.int32, 1)
    counts = offsets[1:] - offsets[:-1]
    _hold(counts, values, [rules.FEW_SKILLS], causes)
    skills = _each_skill(values.values[offsets[0] : offsets[-1]], offsets, causes)
    if values.type == to and len(counts) - np.count_nonzero(counts) == values.null_count:
        return values
    absent = pc.or_(values.is_null(), counts == 0)
    return pa.ListArray.from_arrays(offsets - offsets[0], skills, to, mask=absent)


def _each_skill(skills: pa.Array, offsets: NDArray[np.int32], causes: Causes) -> pa.Array:
    skills, faults = typed("item_id", skills)  # A skill's id obeys the rules of any other id.
    if faults:
        owners = np.searchsorted(offsets, offsets[0] + np.array(list(faults)), "right") - 1
        for row, cause in zip(owners.tolist(), faults.values(), strict=True):
            causes.setdefault(row, f"has a skill that {cause}")
    return skills


_CONVERTERS: dict[pa.DataType, Callable[[str, pa.Array, Causes], pa.Array]] = {
    pa.string(): _text,
    pa.bool_(): _boolean,
    pa.float64(): _number,
    pa.int16(): _number,
    pa.int64(): _number,
    UTC: _timestamp,
    pa.list_(pa.string()): _skills,
}
