"""What the coordinator and the shards say to each other."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from eloledger_actors.topology import Limits, ShardName
from eloledger_ledger.chain import Fence
from eloledger_ledger.log import deserialize, serialize
from eloledger_ledger.store import Store
from eloledger_model.answers import Sides
from eloledger_model.state import Array


class Charter(NamedTuple):
    """Everything that a shard starts from."""

    name: ShardName
    life: str
    """Differs for every start of every shard."""
    store: Store
    cache: Store
    cache_prefix: str
    limits: Limits


@dataclass(frozen=True)
class Packed:
    """Rows that cross between processes as Arrow IPC. Pickled directly, a slice would take its whole parent along."""

    rows: pa.RecordBatch

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (serialize(self.rows),)


def _unpack(data: pa.Buffer) -> Packed:
    return Packed(deserialize(data))


class Loan(NamedTuple):
    states: dict[str, Array]
    suspects: Array = np.zeros(0, np.int64)
    """The stamps of the rows that the attempts may repeat."""


class Commit(NamedTuple):
    """Everything that decides a frame, so that any item shard can make it, or make it again, to the same bits."""

    given: Packed
    slots: Sides[Array]
    states: Sides[Array]
    item_keys: Array
    rulebook: Array
    """Only the current version's page."""
    rule_version: int
    stamp: int


class Place(NamedTuple):
    """Where a frame goes, and on whose authority."""

    log: str
    slot: int
    fence: Fence


@dataclass(frozen=True)
class Committed:
    steps: Array
    states: Sides[Array]
    rows: pa.RecordBatch | None = None
    """As the log has them. They stay behind when this crosses between processes: `steps` is a third of their size."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Committed, (self.steps, self.states)


class Settlement(NamedTuple):
    states: dict[str, Array]
    """As they were lent, moved by the commit."""
    stamps: Array | None = None
    """For a learner shard: the stamp of each attempt that it was shown, or 0 for one that was not written."""
    newcomers: Packed | None = None
    """For an item shard: the rows that first name an item."""


class ShardStatus(NamedTuple):
    resident: int
    """States in memory."""
    records: int
    """States in memory and on disk, where one may stand several times."""


def owned(received: Array) -> Array:
    """What came from another process is a read-only view of the transport's memory, which must not be kept."""
    return received if received.flags.writeable else received.copy()
