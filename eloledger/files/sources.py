"""Says which of a file's columns give each field: the user's word first, then a format's, then the field's name."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import pyarrow as pa

from eloledger.intake.rules import shown
from eloledger.intake.shapes import squeezed
from eloledger_model.errors import InputError


class Source(NamedTuple):
    columns: tuple[int, ...]
    """Positions in the header. Messages name the first."""
    prepare: Callable[..., pa.Array] | None = None
    """Turns those columns, as text, into one that is spelled as the field usually is."""
    seconds: bool = False
    kind: str | None = None
    """The field whose type and rules it has, if they are not its own."""
    lenient: bool = False
    """What cannot be read is null."""
    exact: bool = False
    """Text is as it was submitted: spaces count, and no word stands for a missing value."""
    guarded: bool = False
    """Text is as `guards` spells it."""


type Sources = dict[str, Source]


class Header:
    """Finds columns whatever their case, spaces and punctuation."""

    def __init__(self, names: list[str]) -> None:
        self.names, self.keys = names, [squeezed(name) for name in names]

    def has(self, *names: str) -> bool:
        return all(squeezed(name) in self.keys for name in names)

    def every(self, name: str) -> tuple[int, ...]:
        return tuple(at for at, key in enumerate(self.keys) if key == squeezed(name))

    def first(self, *names: str) -> tuple[int, ...]:
        """The position of the first of these names that the file has, if any. An exact spelling wins."""
        for name in names:
            found = tuple(at for at, each in enumerate(self.names) if each == name) or self.every(name)
            if len(found) > 1:
                raise InputError(f"columns {found[0] + 1} and {found[1] + 1} are both named {shown(name)}")
            if found:
                return found
        return ()

    def __str__(self) -> str:
        return ", ".join(map(shown, self.names[:40])) + (", ..." if len(self.names) > 40 else "")


def chosen(header: Header, fields: Iterable[str], told: Mapping[str, str], recognised: Sources) -> Sources:
    """A source for each field that has one. A field that the user gave the header "" is left out."""
    fields = list(fields)
    if unknown := [field for field in told if field not in fields]:
        raise InputError(f"--column names the unknown field {shown(unknown[0])}; the fields are {', '.join(fields)}")
    taken = {at for name in told.values() if name for at in header.every(name)}
    sources = {field: source for field, source in recognised.items() if source.columns}
    for field in fields:
        if told.get(field) == "":
            sources.pop(field, None)
        elif field in told:
            sources[field] = _told(header, field, told[field], sources.get(field))
        elif field not in sources and (columns := header.first(field)) and columns[0] not in taken:
            sources[field] = Source(columns)
    return sources


def _told(header: Header, field: str, name: str, recognised: Source | None) -> Source:
    """A column that the format would read anyway is read as the format does, unless it is only a part of an item."""
    if recognised and field != "item_id" and recognised.columns[0] in header.every(name):
        return recognised
    if not (columns := header.first(name)):
        raise InputError(f"there is no column {shown(name)} for {field}; the columns are {header}")
    return Source(columns, seconds=_in_seconds(header.names[columns[0]]))


def require(header: Header, sources: Sources, fields: Iterable[str], advice: str = "") -> None:
    if missing := [field for field in fields if field not in sources]:
        raise InputError(
            f"found no column for {', '.join(missing)}: name one with --column {missing[0]}=HEADER{advice}. "
            f"The columns are {header}"
        )


def _in_seconds(name: str) -> bool:
    return bool(re.search(r"(?i)(^|[\W_])(s|secs?|seconds)\W*$", name)) and "milli" not in name.casefold()
