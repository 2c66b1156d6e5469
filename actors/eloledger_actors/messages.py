"""What the coordinator and the shards say to each other."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from eloledger_actors.topology import Limits, ShardName
from eloledger_ledger.chain import Fence
from eloledger_ledger.store import Store
from eloledger_model.answers import Sides
from eloledger_model.columns import Columns
from eloledger_model.state import Array

NO_SUSPECTS = np.zeros(0, np.int64)


class Charter(NamedTuple):
    """Everything that a shard starts from."""

    name: ShardName
    life: str
    """Differs for every start of every shard."""
    store: Store
    cache: Store
    cache_prefix: str
    limits: Limits


class Loan(NamedTuple):
    states: dict[str, Array]
    suspects: Array = NO_SUSPECTS
    """The stamps of the rows that the attempts may repeat."""


class Commit(NamedTuple):
    """Everything that decides a frame, so that any item shard can make it, or make it again, to the same bits."""

    rows: Columns
    answers: Array
    states: Sides[Array]
    rulebook: Array
    """Only the current version's page."""
    rule_version: int
    stamp: int


class Place(NamedTuple):
    """Where a frame goes, and on whose authority."""

    log: str
    offset: int
    fence: Fence
    spent_log: str | None = None
    """The log whose file a new one takes over."""


class Committed(NamedTuple):
    steps: Array
    states: Sides[Array]
    frame_bytes: int
    written: tuple[Columns, pa.RecordBatch] | None = None
    """The rows as the log has them. An item shard keeps them back, because `steps` is a third of their size."""


class ShardStatus(NamedTuple):
    resident: int
    """States in memory."""
    records: int
    """States in memory and on disk, where one may stand several times."""
