"""Who owns what, and how much the engine lets pile up. None of this ever changes a rating."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eloledger_ledger.log import LARGE_ROWS
from eloledger_model.errors import InputError
from eloledger_model.state import Array

MOST_SHARDS = 256

ONE_EACH = 1 << 63
"""So many shards that no two learners share one. Only those with a learner are started."""

OWNER = {"learner": "learner", "skill": "learner", "item": "item"}
"""The kind of shard that owns each kind of state."""

type Positions = Array | None
ALL = None


class ShardName(NamedTuple):
    kind: str
    """`learner` or `item`."""
    number: int
    among: int

    def __str__(self) -> str:
        return f"{self.kind}-{self.number}-of-{self.among}"

    def owns(self, keys: Array) -> Array:
        mine: Array = keys["owner"] % np.uint64(self.among) == self.number
        return mine


@dataclass(frozen=True)
class Topology:
    learner_shards: int = 1
    item_shards: int = 1

    def __post_init__(self) -> None:
        for name, count in vars(self).items():
            if not (isinstance(count, int) and 1 <= count <= MOST_SHARDS) and (name, count) != _PER_LEARNER:
                raise InputError(f"{name} is {count!r}, but must be a whole number from 1 to {MOST_SHARDS}.")

    @property
    def actor_per_learner(self) -> bool:
        return self.learner_shards == ONE_EACH

    def among(self, kind: str) -> int:
        return self.learner_shards if kind == "learner" else self.item_shards

    def shards(self, kind: str) -> tuple[ShardName, ...]:
        """The shards that run whether or not they own anything."""
        return _shards(kind, self.among(kind))

    def route(self, kind: str, keys: Array, slots: Positions = ALL) -> dict[ShardName, Positions]:
        """Which of the keys each shard owns, or which of the `slots` that point to them. Others are left out."""
        among = self.among(kind)
        if not len(keys):
            return {}
        if among == 1:
            return {_shards(kind, 1)[0]: ALL}
        if len(keys) == 1:
            return {ShardName(kind, keys["owner"].item() % among, among): ALL}
        numbers = keys["owner"] % np.uint64(among)
        names = _shards(kind, among) or [ShardName(kind, number, among) for number in np.unique(numbers).tolist()]
        shares = ((name, share_of(numbers == name.number, slots).nonzero()[0]) for name in names)
        return {name: positions for name, positions in shares if len(positions)}


@functools.cache
def _shards(kind: str, among: int) -> tuple[ShardName, ...]:
    return () if among == ONE_EACH else tuple(ShardName(kind, number, among) for number in range(among))


def share_of(values: Array, positions: Positions) -> Array:
    return values if positions is ALL else values.take(positions)


_PER_LEARNER = ("learner_shards", ONE_EACH)


@dataclass(frozen=True)
class Limits:
    memory_budget_bytes: int | None = None
    """For the learners that are resident, in all the shards together."""
    held_states: int = 1 << 17
    """Past this many of one kind, the coordinator hands back the states that it has borrowed."""
    queued_rows: int = 1 << 20
    queued_calls: int = 16_384
    together_rows: int = 4096
    """Up to this many independent attempts are not worth splitting among the item shards."""
    parted_rows: int = LARGE_ROWS
    """From this many attempts on, the coordinator writes a commit in parts, while it is still working on them."""
    part_rows: int = 16_384
    segment_rows: int = 1 << 18
    """Sealing starts at this many unsealed rows, and commits wait for it at four times as many."""
    compact_at_segments: int = 8
    snapshot_rows: int = 1 << 21
    index_rows: int = 1 << 19
    """How many attempts a shard's repeat index keeps in memory before it writes them out."""
    quiet_seconds: float = 300.0
    """Rows are sealed, and states saved, at most this long after a commit."""
