"""Checks the API's small arguments, so that a mistake is named at the call and not deep inside a shard."""

from collections.abc import Iterable
from numbers import Integral, Real

import pyarrow as pa
import pyarrow.compute as pc

from eloledger_model.errors import InputError

MOST_NEXT_ITEMS = 1000
MOST_ALARM_NAME_CHARACTERS = 256


def ids(name: str, given: Iterable[str]) -> pa.StringArray:
    """One id, or many. Whole numbers count as their decimal text, as they do in attempts."""
    try:
        values = pa.array([given] if isinstance(given, str) else given)
        values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        if pa.types.is_floating(values.type) or pa.types.is_boolean(values.type):
            raise TypeError(f"it is {values.type}")
        values = values if values.type == pa.string() else values.cast(pa.string())
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"Each {name} must be text ({error}).") from None
    if values.null_count or pc.min(pc.binary_length(values)).as_py() == 0:
        raise InputError(f"A {name} must not be empty.")
    return values


def one_id(name: str, given: str) -> str:
    return given if type(given) is str and given and given.isascii() else str(ids(name, [given])[0].as_py())


def whole_number(name: str, value: int, lowest: int, highest: int) -> int:
    if not (isinstance(value, (int, Integral)) and lowest <= value <= highest):
        raise InputError(f"{name} is {value!r}, but must be a whole number from {lowest:,} to {highest:,}.")
    return int(value)


def choice(count: int, skill: str | None, scale: str | None, seed: int) -> tuple[int, str | None, str | None, int]:
    for name, value in (("skill", skill), ("scale", scale)):
        if value is not None and not isinstance(value, str):
            raise InputError(f"{name} is {value!r}, but must be text.")
    return whole_number("count", count, 0, MOST_NEXT_ITEMS), skill, scale, whole_number("seed", seed, 0, 2**63 - 1)


def runtime(name: str) -> str:
    from eloledger_actors.session import RUNTIMES

    if name not in RUNTIMES:
        raise InputError(f"There is no runtime {name!r}. The runtimes are {', '.join(RUNTIMES)}.")
    return name


def budget_bytes(megabytes: float | None) -> int | None:
    if megabytes is not None and not (isinstance(megabytes, Real) and 0 < megabytes < 1e9):
        raise InputError(f"memory_budget_mb is {megabytes!r}, but must be a positive number.")
    return None if megabytes is None else int(megabytes * 2**20)


def alarm_name(name: str) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= MOST_ALARM_NAME_CHARACTERS) or name.startswith("eloledger/"):
        raise InputError(
            f"An alarm's name has 1 to {MOST_ALARM_NAME_CHARACTERS} characters, and does not start with eloledger/."
        )
    return name
