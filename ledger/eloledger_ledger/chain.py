"""The chain: one small file for each event in a ledger's life, each holding the hash of the one before.

An entry is created only if its number is free, so two writers can never both extend the chain. That is also the
fence: a writer opens the ledger by adding an entry, and an earlier writer that finds one that is not its own stops.
"""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from eloledger_ledger.store import Store
from eloledger_model.errors import DamagedLedgerError, LedgerInUseError

CHAIN = "chain"


class Entry(NamedTuple):
    number: int
    hash: str
    body: dict[str, Any]


class Fence(NamedTuple):
    """Enough for any process to check that a writer has not been replaced."""

    epoch: int
    chain_length: int

    def check(self, store: Store) -> None:
        number = self.chain_length
        while store.exists(entry_name(number)):
            if read_entry(store, number).body["epoch"] != self.epoch:
                raise LedgerInUseError(f"Another writer has taken over {store}.")
            number += 1


def entry_name(number: int) -> str:
    return f"{CHAIN}/{number:010}.jsonl"


def write_entry(store: Store, number: int, previous: str | None, body: dict[str, Any]) -> Entry:
    """Raises `FileExistsError` if another writer got there first."""
    line = json.dumps({"previous": previous, **body}, allow_nan=False).encode()
    store.create(entry_name(number), [_with_hash(line)])
    return Entry(number, hashlib.sha256(line).hexdigest(), json.loads(line))


def read_entry(store: Store, number: int) -> Entry:
    return _next_entry(map(store.read, [entry_name(number)]), number)


def _next_entry(files: Iterator[memoryview], number: int) -> Entry:
    try:
        data = bytes(next(files))
    except FileNotFoundError:
        raise DamagedLedgerError(f"{entry_name(number)} is missing.", entry_name(number)) from None
    line = data.partition(b"\n")[0]
    if data != _with_hash(line):
        raise DamagedLedgerError(
            f"{entry_name(number)} is damaged: it does not match its own hash.", entry_name(number)
        )
    return Entry(number, hashlib.sha256(line).hexdigest(), json.loads(line))


def read_chain(store: Store) -> Iterator[Entry]:
    numbers = [name.removeprefix(f"{CHAIN}/").removesuffix(".jsonl") for name in store.names(CHAIN)]
    previous = None
    length = max((int(number) for number in numbers if number.isdecimal()), default=-1) + 1
    length = min(length, len(numbers) + 1)  # With fewer files than that, one of these is missing.
    files = store.read_each(list(map(entry_name, range(length))))
    for number in range(length):
        entry = _next_entry(files, number)
        if entry.body["previous"] != previous:
            file = entry_name(max(number - 1, 0))
            raise DamagedLedgerError(f"{file} is not the entry that the chain goes on from.", file, well_formed=True)
        previous = entry.hash
        yield entry


def _with_hash(line: bytes) -> bytes:
    return b'%s\n{"sha256": "%s"}\n' % (line, hashlib.sha256(line).hexdigest().encode())
