"""Who owns what, and how much the engine lets pile up. None of this ever changes a rating."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eloledger_model.errors import InputError
from eloledger_model.state import Array

MOST_SHARDS = 256

ONE_EACH = 1 << 63
"""So many shards that no two learners share one. Only those with a learner are started."""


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

    def shards(self, kind: str) -> list[ShardName]:
        """The shards that run whether or not they own anything."""
        among = self.among(kind)
        return [] if among == ONE_EACH else [ShardName(kind, number, among) for number in range(among)]

    def owners(self, kind: str, keys: Array) -> list[ShardName]:
        """The shards that own any of the keys. Many keys are taken to need them all."""
        return (len(keys) > 1024 and self.shards(kind)) or list(self.route(kind, keys))

    def route(self, kind: str, keys: Array) -> dict[ShardName, Array]:
        """The positions of the keys that each shard owns. Shards that own none are left out."""
        among = self.among(kind)
        if among == 1 or len(keys) <= 1:
            return {ShardName(kind, int(owner) % among, among): np.arange(len(keys)) for owner in keys["owner"][:1]}
        numbers = keys["owner"] % np.uint64(among)
        candidates = np.unique(numbers).tolist() if among == ONE_EACH else range(among)
        routes = {ShardName(kind, number, among): np.flatnonzero(numbers == number) for number in candidates}
        return {name: positions for name, positions in routes.items() if len(positions)}


_PER_LEARNER = ("learner_shards", ONE_EACH)


@dataclass(frozen=True)
class Limits:
    memory_budget_bytes: int | None = None
    """For the learners that are resident, in all the shards together."""
    queued_rows: int = 1 << 20
    queued_calls: int = 16_384
    segment_rows: int = 1 << 18
    """Sealing starts at this many unsealed rows, and commits wait for it at four times as many."""
    compact_at_segments: int = 8
    snapshot_rows: int = 1 << 21
    index_rows: int = 1 << 19
    """How many attempts a shard's repeat index keeps in memory before it writes them out."""
    quiet_seconds: float = 300.0
    """Rows are sealed, and states saved, at most this long after a commit."""
