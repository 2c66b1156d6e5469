"""Borrows a turn's states from their owners, and gives them back. One message goes each way to each owner."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from eloledger_actors.hosts import Host
from eloledger_actors.messages import Loan, Packed, Settlement
from eloledger_actors.supervisor import Supervisor
from eloledger_actors.topology import ShardName, Topology
from eloledger_model.answers import STATES, Sides
from eloledger_model.arrays import put
from eloledger_model.state import Array

OWNER = {"learner": "learner", "skill": "learner", "item": "item"}

_MANY_STATES = 16_384


class Spread:
    """Keys as they are spread over their owners. A learner who has no actor yet has no state either."""

    def __init__(self, topology: Topology, supervisor: Supervisor, keys: dict[str, Array]) -> None:
        self._keys = keys
        self.shares: dict[ShardName, dict[str, Array]] = {}
        """For each owner and side, the positions of its keys."""
        for side, side_keys in keys.items():
            for name, positions in topology.route(OWNER[side], side_keys).items():
                if name in supervisor.posts:
                    self.shares.setdefault(name, {})[side] = positions

    def share(self, name: ShardName, values: dict[str, Array]) -> dict[str, Array]:
        """The owner's part of the keys, or of states that stand beside them."""
        return {
            side: values[side] if len(positions) == len(values[side]) else values[side].take(positions)
            for side, positions in self.shares[name].items()
        }

    def gather(self, answers: list[dict[str, Array]]) -> dict[str, Array]:
        """The states that the owners gave, in the order of the keys."""
        states = {side: np.zeros(len(keys), getattr(STATES, side)) for side, keys in self._keys.items()}
        for share, answer in zip(self.shares.values(), answers, strict=True):
            for side, positions in share.items():
                put(states[side], positions, answer[side])
        return states


@dataclass
class Borrowed:
    states: Sides[Array]
    suspects: Array
    """The stamps, ascending, of the rows that the attempts may repeat."""


class Loans:
    def __init__(self, supervisor: Supervisor, topology: Topology, turn: int, keys: Sides[Array]) -> None:
        self._supervisor, self._topology, self._turn = supervisor, topology, turn
        self._keys = keys._asdict()
        self._spread = Spread(topology, supervisor, self._keys)
        self._lenders: dict[ShardName, Host] = {}
        self._shown: dict[ShardName, Array] = {}

    async def borrow(self, learners: Array, attempts: Array | None) -> Borrowed:
        """Raises `ShardLostError` if an owner is away. `give_back` must follow in any case."""
        self._lenders = {name: self._supervisor.host(name) for name in self._spread.shares}
        self._shown = {} if attempts is None else self._topology.route("learner", learners)
        answers = []
        for name, host in self._lenders.items():
            self._supervisor.posts[name].loans += 1
            shown: list[Any] = (
                [attempts.take(self._shown[name])] if attempts is not None and name in self._shown else []
            )
            answers.append(host.ask("lend", self._turn, self._spread.share(name, self._keys), *shown))
        loans: list[Loan] = [await answer for answer in answers]
        suspects = np.concatenate([np.zeros(0, np.int64), *(loan.suspects for loan in loans)])
        states = Sides(**self._spread.gather([loan.states for loan in loans]))
        return Borrowed(states, np.unique(suspects) if len(suspects) else suspects)

    def settle(
        self, states: Sides[Array], stamps: Array | None, newcomers: tuple[pa.RecordBatch, Array] | None
    ) -> None:
        """Gives the states back as a commit left them. `stamps` has one for each attempt shown."""
        arrivals = self._topology.route("item", self._keys["item"].take(newcomers[1])) if newcomers else {}
        self._end(
            {
                name: Settlement(
                    self._spread.share(name, states._asdict()),
                    stamps[self._shown[name]] if stamps is not None and name in self._shown else None,
                    Packed(newcomers[0].take(arrivals[name])) if newcomers and name in arrivals else None,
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
            send = host.ask if len(self._keys["skill"]) >= _MANY_STATES else host.post
            send("settle", self._turn, settlements.get(name))
            self._supervisor.posts[name].loans -= 1
        self._lenders = {}
