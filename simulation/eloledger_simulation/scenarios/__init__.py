"""A scenario says who plays, when, and on what. Every setting has a default and a range, and no other name is taken."""

import os
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec

from eloledger_model.errors import InputError
from eloledger_simulation.scenarios.settings import Scenario

__all__ = ["Scenario", "read_scenario", "shipped"]

MOST_BYTES = 1 << 20
_PATHS = ("learners", "ledger"), ("bank", "file")


def shipped() -> dict[str, str]:
    """The text of each scenario that comes with the package, by name."""
    files = [file for file in resources.files(__name__).iterdir() if file.name.endswith(".toml")]
    return dict(sorted((file.name.removesuffix(".toml"), file.read_text("utf-8")) for file in files))


def read_scenario(source: str | os.PathLike[str] | None = None, changes: Mapping[str, Any] | None = None) -> Scenario:
    """`source` is a shipped scenario's name or a TOML file. `changes` has keys such as `learners.count`."""
    source = "school-day" if source is None else source
    try:
        tables = {"name": Path(source).stem} | _tables(source)
        for dotted, value in (changes or {}).items():
            _set(tables, dotted.split("."), value)
        return msgspec.convert(tables, Scenario)
    except UnicodeDecodeError:
        raise InputError(f"The scenario {source} is not UTF-8, as TOML must be.") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise InputError(f"The scenario {source} is wrong: {str(error).replace('`$.', '`')}") from None


def _tables(source: str | os.PathLike[str]) -> dict[str, Any]:
    if isinstance(source, str) and source in (texts := shipped()):
        return tomllib.loads(texts[source])
    if not (file := Path(source)).is_file():
        raise InputError(f"{source} is neither a file nor a shipped scenario ({', '.join(shipped())}).")
    if file.stat().st_size > MOST_BYTES:
        raise InputError(f"{source} is too large for a scenario, which has at most {MOST_BYTES:,} bytes.")
    tables = tomllib.loads(file.read_text("utf-8-sig"))
    for table, name in _PATHS:
        if isinstance(tables.get(table), dict) and isinstance(path := tables[table].get(name), str):
            tables[table][name] = path if "://" in path else str(file.parent / Path(path).expanduser())
    return tables


def _set(table: dict[str, Any], names: list[str], value: Any) -> None:
    for name in names[:-1]:
        if not isinstance(table := table.setdefault(name, {}), dict):
            raise InputError(f"There is no setting {'.'.join(names)}.")
    table[names[-1]] = value
