"""Borrows a turn's states from their owners, and gives them back. One message goes each way to each owner."""

import asyncio
from typing import Any

import numpy as np
import pyarrow as pa

from eloledger_actors.hosts import Host
from eloledger_actors.messages import NO_SUSPECTS, Loan, Settlement
from eloledger_actors.supervisor import Supervisor
from eloledger_actors.topology import ALL, Positions, ShardName, Topology, share_of
from eloledger_model.answers import STATES, Sides
from eloledger_model.arrays import put
from eloledger_model.state import Array

OWNER = {"learner": "learner", "skill": "learner", "item": "item"}

_LARGE = 2048


class Spread:
    """Keys as they are spread over their owners. A learner who has no actor yet has no state either."""

    def __init__(self, topology: Topology, supervisor: Supervisor, keys: dict[str, Array]) -> None:
        self._keys = keys
        self.shares: dict[ShardName, dict[str, Positions]] = {}
        """For each owner and side, which of the keys are its own."""
        for side, side_keys in keys.items():
            for name, positions in topology.route(OWNER[side], side_keys).items():
                if name in supervisor.posts:
                    self.shares.setdefault(name, {})[side] = positions

    def share(self, name: ShardName, values: dict[str, Array]) -> dict[str, Array]:
        """The owner's part of the keys, or of states that stand beside them."""
        return {side: share_of(values[side], positions) for side, positions in self.shares[name].items()}

    def gather(self, answers: list[dict[str, Array]]) -> dict[str, Array]:
        """The states that the owners gave, in the order of the keys."""
        states: dict[str, Array] = {}
        for share, answer in zip(self.shares.values(), answers, strict=True):
            for side, positions in share.items():
                if positions is ALL:
                    states[side] = answer[side]
                else:
                    put(self._of(side, states), positions, answer[side])
        return {side: self._of(side, states) for side in self._keys}

    def _of(self, side: str, states: dict[str, Array]) -> Array:
        if side not in states:
            states[side] = np.zeros(len(self._keys[side]), getattr(STATES, side))
        return states[side]


class Loans:
    """`give_back` or `settle` must follow `ask` in any case."""

    def __init__(self, supervisor: Supervisor, topology: Topology, turn: int, keys: Sides[Array]) -> None:
        self.keys = keys
        self._supervisor, self._topology, self._turn = supervisor, topology, turn
        self._spread = Spread(topology, supervisor, keys._asdict())
        self._lenders: dict[ShardName, Host] = {}
        self._shown: dict[ShardName, Positions] = {}
        self._answers: dict[ShardName, asyncio.Future[Loan]] = {}
        self._rows = 0

    def ask(self, learners: Array, attempts: Array | None) -> None:
        """Raises `ShardLostError` if an owner is away."""
        self._lenders = {name: self._supervisor.host(name) for name in self._spread.shares}
        self._shown = {} if attempts is None else self._topology.route("learner", learners)
        self._rows, keys = len(learners), self.keys._asdict()
        hashes: Any = None if attempts is None else attempts["hash"].copy()
        for name, host in self._lenders.items():
            self._supervisor.posts[name].loans += 1
            shown = (share_of(hashes, self._shown[name]),) if name in self._shown else ()
            self._answers[name] = host.ask("lend", self._turn, self._spread.share(name, keys), *shown)

    async def arrival(self, *, hurried: bool) -> tuple[Sides[Array], Array]:
        """The states, and the stamps, ascending, of the rows that the attempts may repeat."""
        if hurried:
            await self._supervisor.hurry(self._answers)
        loans = [await answer for answer in self._answers.values()]
        suspects = [loan.suspects for loan in loans if len(loan.suspects)]
        states = Sides(**self._spread.gather([loan.states for loan in loans]))
        return states, _ascending(np.concatenate(suspects)) if suspects else NO_SUSPECTS

    def settle(
        self, states: Sides[Array], stamps: Array | None, newcomers: tuple[pa.RecordBatch, Array] | None
    ) -> None:
        """Gives the states back as a commit left them. `stamps` has one for each attempt shown."""
        arrivals, by_side = {}, states._asdict()
        if newcomers:
            rows, routes = newcomers[0], self._topology.route("item", self.keys.item.take(newcomers[1]))
            arrivals = {name: rows if its is ALL else rows.take(its) for name, its in routes.items()}
        self._end(
            {
                name: Settlement(
                    self._spread.share(name, by_side),
                    share_of(stamps, self._shown[name]) if stamps is not None and name in self._shown else None,
                    arrivals.get(name),
                )
                for name in self._lenders
            }
        )

    def give_back(self) -> None:
        """Ends whatever loans are still open, with the states unchanged."""
        self._end({})

    def _end(self, settlements: dict[ShardName, Settlement]) -> None:
        for name, host in self._lenders.items():
            # A large settlement is worth a message of its own, which the shard works on while the caller moves on.
            size = self._rows if name.kind == "learner" else len(self.keys.item)
            (host.ask if size >= _LARGE else host.post)("settle", self._turn, settlements.get(name))
            self._supervisor.posts[name].loans -= 1
        self._lenders = {}


def _ascending(stamps: Array) -> Array:
    """`np.unique` would hash them, at ten times the cost."""
    stamps.sort()
    return stamps.compress(np.diff(stamps, prepend=0) != 0)
