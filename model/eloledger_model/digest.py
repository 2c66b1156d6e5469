"""The digest: one SHA-256 over every state, in the order of the keys, however the states are split among owners."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eloledger_model.answers import Sides
from eloledger_model.arrays import joined, opaque
from eloledger_model.keys import KEY, order_of
from eloledger_model.state import Array
from eloledger_model.table import Table

_VERSION = b"eloledger digest 1"


@dataclass(frozen=True)
class Totals:
    attempts: int
    learners: int
    items: int
    digest: str


@functools.cache
def keyed(state: np.dtype[Any]) -> np.dtype[Any]:
    """A key followed by its state, padded with zeros to a multiple of eight bytes."""
    return np.dtype([*KEY.descr, ("state", opaque(state.itemsize)), ("padding", "u1", -state.itemsize % 8)])


def records_of(keys: Array, states: Array) -> Array:
    records = np.zeros(len(keys), keyed(states.dtype))
    records["hash"], records["owner"] = keys["hash"], keys["owner"]
    records["state"] = states.view(opaque(states.itemsize))
    return records


def latest(parts: Sequence[Array]) -> Array:
    """The records of all the parts, sorted by key. Where a key comes again, the later part wins."""
    records = joined(parts)
    order = np.argsort(records["hash"], kind="stable") if len(parts) > 1 else order_of(records["hash"].copy())
    hashes, owners = records["hash"][order], records["owner"][order]
    ties = hashes[1:] == hashes[:-1]
    if (ties & (owners[1:] != owners[:-1])).any():  # Two keys that share their first half: a rarity.
        order = np.lexsort((records["owner"], records["hash"]))
        ties &= np.diff(records["owner"][order]) == 0
    return records.take(order[np.append(~ties, True)] if ties.any() else order)


def hash_ranges(records: int, each: int = 1 << 19) -> Iterator[tuple[int, int]]:
    """Splits the hashes into ranges, both ends included, so that this many records fall about `each` to a range."""
    count = 1 + records // each
    for index in range(count):
        yield (index << 64) // count, ((index + 1) << 64) // count - 1


def within_range(keys: Array, low: int, high: int) -> Array:
    return np.flatnonzero((keys["hash"] >= low) & (keys["hash"] <= high))


class Digest:
    """Takes the learners', then the skills', then the items' records, each in the order of their keys."""

    def __init__(self, rating_per: str) -> None:
        self._one_rating_each = rating_per == "learner"
        self._hashes = {side: hashlib.sha256() for side in Sides._fields}
        self._attempts = self._learners = self._items = 0
        self._owners = [np.zeros(0, np.uint64)]

    def add(self, side: str, state: np.dtype[Any], records: Array) -> None:
        # A state that is still all zeros was only ever asked for.
        met = records["state"].view(state)["attempts" if side == "skill" else "error"] != 0
        records = records if met.all() else records.take(np.flatnonzero(met))
        self._hashes[side].update(records.view(np.uint8).data)
        if side == "item":
            self._items += len(records)
        elif side == "learner":
            self._attempts += int(records["state"].view(state)["attempts"].sum())
            self._learners += len(records)
            if not self._one_rating_each:
                self._owners.append(records["owner"].copy())

    def totals(self) -> Totals:
        learners = self._learners if self._one_rating_each else len(np.unique(np.concatenate(self._owners)))
        digest = hashlib.sha256(_VERSION + b"".join(side.digest() for side in self._hashes.values()))
        return Totals(self._attempts, learners, self._items, digest.hexdigest())


def totals_of(tables: Sides[Table], rating_per: str) -> Totals:
    digest = Digest(rating_per)
    for side, table in tables._asdict().items():
        for low, high in hash_ranges(len(table)):
            slots = within_range(table.keys, low, high)
            digest.add(side, table.states.dtype, latest([records_of(table.keys.take(slots), table.states.take(slots))]))
    return digest.totals()
