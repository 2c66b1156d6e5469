"""Turns Python values into a typed column. A bad value costs its own row and no other."""

import datetime
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from eloledger.intake import rules
from eloledger.intake.casts import UTC
from eloledger.intake.columns import Causes, UnusableTypeError, typed

type Part = tuple[pa.Array, Causes]


def typed_objects(name: str, values: Sequence[Any]) -> Part:
    """Values of each Python type are converted apart, or Arrow would make 7 into 7.0 for a neighbour's sake."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) <= 1:
        return _alike(name, values)
    groups = defaultdict(list)
    for row, value in enumerate(values):
        groups[type(value)].append(row)
    return _merged([(rows, _alike(name, [values[row] for row in rows])) for rows in groups.values()])


def _merged(parts: Sequence[tuple[Sequence[int], Part]]) -> Part:
    order = np.argsort(np.concatenate([rows for rows, _ in parts]))
    causes = {rows[row]: cause for rows, (_, found) in parts for row, cause in found.items()}
    return pa.concat_arrays([array for _, (array, _) in parts]).take(order), causes


def _alike(name: str, values: Sequence[Any]) -> Part:
    try:
        return typed(name, _array(name, values))
    except UnusableTypeError as error:
        causes = {row: f"is not {error}" for row, value in enumerate(values) if value is not None}
        nulls, missing = typed(name, pa.nulls(len(values)))
        return nulls, missing | causes
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        if len(values) == 1:
            cause = rules.NOT_UTF8 if isinstance(error, UnicodeError) else "is not a value that this field can hold"
            return pa.nulls(1, rules.TYPES[name]), {0: cause}
    halves = range(len(values) // 2), range(len(values) // 2, len(values))
    return _merged([(rows, _alike(name, values[rows.start : rows.stop])) for rows in halves])


def _array(name: str, values: Sequence[Any]) -> pa.Array:
    sample = next((value for value in values if value is not None), None)
    if isinstance(sample, datetime.datetime):
        return pa.array(values, UTC)
    if isinstance(sample, list | tuple | np.ndarray) and name == "skill_ids":
        return _skill_lists(values)
    if isinstance(sample, list | tuple | dict | set | frozenset | np.ndarray):
        raise UnusableTypeError("a list of ids" if name == "skill_ids" else "a single value")
    if _is_id_number(sample) and rules.TYPES[name] == pa.string():
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    return pa.array(values)


def _skill_lists(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values, rules.TYPES["skill_ids"])
    except pa.ArrowException:  # Some are not text yet.
        return pa.array([None if ids is None else list(map(_skill, ids)) for ids in values], rules.TYPES["skill_ids"])


def _is_id_number(value: object) -> bool:
    return isinstance(value, int | np.integer | uuid.UUID) and not isinstance(value, bool)


def _skill(value: object) -> object:
    return str(value) if _is_id_number(value) else value


def _plain_text(value: Any) -> bool:
    if type(value) is not str or not value.isascii():
        return False
    return bool(rules.NOT_EMPTY.holds(len(value)) and rules.SHORT.holds(len(value)))


def _plain_skills(value: Any) -> bool:
    return type(value) is list and bool(value) and rules.FEW_SKILLS.holds(len(value)) and all(map(_plain_text, value))


def plain_test(name: str) -> Callable[[Any], bool]:
    """A test that passes only values that are valid as they stand. Others take the long way, and may be valid too."""
    to = rules.TYPES[name]
    if name in rules.RULES:
        kinds, checks = (int,) if pa.types.is_integer(to) else (int, float), [rule.holds for rule in rules.RULES[name]]
        return lambda value: type(value) in kinds and abs(value) < 2**53 and all(holds(value) for holds in checks)
    if to == UTC:
        return lambda value: type(value) is datetime.datetime and 1 < value.year < 9999
    if to == pa.bool_():
        return lambda value: type(value) is bool
    return _plain_skills if name == "skill_ids" else _plain_text
