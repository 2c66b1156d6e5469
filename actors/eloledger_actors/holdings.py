"""The states that their owners have lent, as the latest commits left them.

Sending a state costs more than rating with it, so a loan outlasts its turn: for a second, or until there are too many.
Only committed states are held, and a turn works on copies, so they can be handed back at any moment. An owner that is
away then needs nothing, because no turn touches its states between its catching up and its being ready.
"""

import math
from typing import Any

import numpy as np

from eloledger_actors.inventory import Inventory
from eloledger_actors.supervisor import Supervisor
from eloledger_actors.topology import ALL, OWNER, Limits, Positions, ShardName, Topology, share_of
from eloledger_model.answers import STATES, Sides
from eloledger_model.arrays import put
from eloledger_model.keys import keys_of
from eloledger_model.state import Array
from eloledger_model.table import MISSING, Table

_BUDGET_BYTES_A_STATE = 4096
"""So that what is held comes to about a sixteenth of a memory budget."""


class Wanted:
    """Copies of some states. Those that are not held are zeros until their owners' answers are filled in."""

    def __init__(self, keys: dict[str, Array], era: int) -> None:
        self.keys, self.era = keys, era
        self.states: dict[str, Array] = {}
        self.slots: dict[str, Array] = {}
        """Where the states are held in that era, for each side that has all of them held."""
        self.asks: dict[ShardName, dict[str, Array]] = {}
        """For each owner and side, the keys to ask it for."""
        self._positions: dict[tuple[ShardName, str], Positions] = {}

    def add(self, name: ShardName, side: str, positions: Positions) -> None:
        self.asks.setdefault(name, {})[side] = share_of(self.keys[side], positions)
        self._positions[name, side] = positions

    def forgo(self, side: str) -> None:
        """Nobody is to be asked for this side's states."""
        for asked in self.asks.values():
            asked.pop(side, None)

    def fill(self, name: ShardName, answer: dict[str, Array]) -> None:
        for side, states in answer.items():
            if (positions := self._positions[name, side]) is ALL:
                self.states[side] = states
            else:
                put(self.states[side], positions, states)


class Holdings:
    def __init__(self, topology: Topology, supervisor: Supervisor, inventory: Inventory, limits: Limits) -> None:
        self._topology, self._supervisor, self._inventory = topology, supervisor, inventory
        self._most_states = min(limits.held_states, (limits.memory_budget_bytes or math.inf) / _BUDGET_BYTES_A_STATE)
        self._tables = {side: Table(state) for side, state in STATES._asdict().items()}
        self._era = 0
        """How many times the states have been handed back."""

    def look_up(self, keys: dict[str, Array]) -> Wanted:
        """A learner who has no actor yet has no state either."""
        wanted = Wanted(keys, self._era)
        for side, side_keys in keys.items():
            slots = self._tables[side].find(side_keys)
            wanted.states[side] = self._tables[side].at(slots)
            if len(absent := (slots == MISSING).nonzero()[0]):
                positions = ALL if len(absent) == len(slots) else absent
                for name, among in self._topology.route(OWNER[side], share_of(side_keys, positions)).items():
                    if name in self._supervisor.posts:
                        wanted.add(name, side, positions if among is ALL else absent.take(among))
            else:
                wanted.slots[side] = slots
        return wanted

    def keep(self, wanted: Wanted, states: Sides[Array]) -> None:
        """Takes the states that were looked up, as a commit has left them."""
        for (side, table), side_states in zip(self._tables.items(), states, strict=True):
            still_held = wanted.era == self._era and side in wanted.slots
            table.set_at(wanted.slots[side] if still_held else table.place(wanted.keys[side]), side_states)
        if max(map(len, self._tables.values())) > self._most_states:
            self.hand_back()

    def hand_back(self) -> None:
        """Whatever is sent to a shard later waits behind this."""
        calls: list[tuple[ShardName, tuple[Any, ...]]] = []
        for side, table in self._tables.items():
            for name, positions in self._topology.route(OWNER[side], table.keys).items():
                slots = np.arange(len(table)) if positions is ALL else positions
                calls.append((name, ("take_back", side, table.keys.take(slots), table.at(slots))))
            table.clear()
        self._era += 1
        for rows in self._inventory.take_newcomers():
            for name, positions in self._topology.route("item", keys_of(rows["item_id"])).items():
                calls.append((name, ("meet", rows if positions is ALL else rows.take(positions))))
        for name, call in calls:
            if (post := self._supervisor.posts.get(name)) and post.ready and post.host:
                post.host.ask(*call)
