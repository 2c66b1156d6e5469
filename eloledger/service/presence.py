"""Each running front end leaves a note with its ledger, so that `status` can find it from any machine."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
import psutil

from eloledger_ledger.store import Store
from eloledger_model.errors import EloledgerError

_NOTES = "servers"


class Note(msgspec.Struct):
    instance: str
    """Its health route gives the same, which tells it from whatever has the port now."""
    url: str
    host: str
    pid: int


def notes(store: Store) -> dict[str, Note]:
    """By file. A front end that was killed leaves its note behind."""
    found = {}
    for file in store.names(_NOTES):
        with suppress(FileNotFoundError, msgspec.DecodeError):
            found[file] = msgspec.json.decode(store.read(file), type=Note)
    return found


def is_dead(note: Note) -> bool:
    return note.host == socket.gethostname() and not psutil.pid_exists(note.pid)


@contextmanager
def announced(store: Store, note: Note) -> Iterator[None]:
    here = note.host, note.url
    store.delete([file for file, old in notes(store).items() if is_dead(old) or (old.host, old.url) == here])
    file = f"{_NOTES}/{note.instance}.json"
    store.create(file, [msgspec.json.encode(note)])
    try:
        yield
    finally:
        with suppress(EloledgerError, OSError):
            store.delete([file])
