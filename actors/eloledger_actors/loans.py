"""A turn's dealings with its states' owners: it borrows what is not held, and has its attempts screened."""

import asyncio
from typing import Any

import numpy as np

from eloledger_actors.holdings import Wanted
from eloledger_actors.hosts import Host
from eloledger_actors.messages import NO_SUSPECTS, Loan
from eloledger_actors.supervisor import Supervisor
from eloledger_actors.topology import Positions, ShardName, Topology, share_of
from eloledger_model.answers import Sides
from eloledger_model.state import Array
from eloledger_model.table import Distinct

_LARGE_ROWS = 2048


class Loans:
    """`settle` must follow `ask` in any case. Until then, no successor of any of the owners catches up."""

    def __init__(self, supervisor: Supervisor, topology: Topology, turn: int, wanted: Wanted) -> None:
        self.wanted = wanted
        self._supervisor, self._topology, self._turn = supervisor, topology, turn
        self._owners: dict[ShardName, Host] = {}
        self._shown: dict[ShardName, Positions] = {}
        self._answers: dict[ShardName, asyncio.Future[Loan]] = {}

    def ask(self, learners: Distinct, attempts: Array | None) -> None:
        """Raises `ShardLostError` if an owner is away."""
        supervisor, wanted = self._supervisor, self.wanted
        of_learners = self._topology.route("learner", *learners)
        names = (*of_learners, *self._topology.route("item", wanted.keys["item"]))
        self._owners = {name: supervisor.host(name) for name in names if name in supervisor.posts}
        self._shown = {} if attempts is None else of_learners
        hashes: Any = None if attempts is None else attempts["hash"].copy()
        for name, host in self._owners.items():
            supervisor.posts[name].loans += 1
            if name in self._shown:
                shown = share_of(hashes, self._shown[name])
                self._answers[name] = host.ask("screen", self._turn, shown, wanted.asks.get(name, {}))
            elif name in wanted.asks:
                self._answers[name] = host.ask("lend", wanted.asks[name])

    async def arrival(self, *, hurried: bool) -> tuple[Sides[Array], Array]:
        """The states, and the stamps, ascending, of the rows that the attempts may repeat."""
        if hurried:
            await self._supervisor.hurry(self._answers)
        suspects = []
        for name, answer in self._answers.items():
            loan = await answer
            self.wanted.fill(name, loan.states)
            suspects += [loan.suspects] if len(loan.suspects) else []
        return Sides(**self.wanted.states), _ascending(np.concatenate(suspects)) if suspects else NO_SUSPECTS

    def settle(self, stamps: Array | None = None) -> None:
        """`stamps` has one for each attempt, or 0. With none, the turn wrote no attempt."""
        # A large settlement is worth a message of its own, which the shard works on while the caller moves on.
        large = stamps is not None and len(stamps) >= _LARGE_ROWS
        for name, host in self._owners.items():
            if name in self._shown:
                its_stamps = None if stamps is None else share_of(stamps, self._shown[name])
                (host.ask if large else host.post)("settle", self._turn, its_stamps)
            self._supervisor.posts[name].loans -= 1
        self._owners = {}


def _ascending(stamps: Array) -> Array:
    """`np.unique` would hash them, at ten times the cost."""
    stamps.sort()
    return stamps.compress(np.diff(stamps, prepend=0) != 0)
