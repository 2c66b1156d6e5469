"""The items that a request may be given, sorted onto shelves whose items a learner meets with the same states."""

import numpy as np

from eloledger_model.keys import KEY, tags_of
from eloledger_model.ladder import ladder_of, move
from eloledger_model.state import Array, record

SHELF = record(scope=KEY, skill=KEY, option_count="i8")
"""What a shelf's items share. `scope` and `skill` are the parts of the keys of a learner's two states."""


class Shelves:
    """Nothing here depends on the order of the slots, or on the moves that led to today's difficulties."""

    def __init__(self, slots: Array, keys: Array, labels: Array, difficulties: Array) -> None:
        """`slots` ascend. Beside each is its item's key, its `SHELF` and its difficulty."""
        parts = labels["option_count"], labels["skill"]["hash"], labels["scope"]["hash"]
        order = np.lexsort((keys["hash"], *(part for part in parts if part.any())))
        is_first = np.arange(len(order)) == 0
        for part in parts:
            is_first[1:] |= np.diff(part[order]) != 0
        self.labels = labels[order[is_first]]
        self.bounds = np.append(np.flatnonzero(is_first), len(order))
        self.slots = slots[order]
        self.shelf_of = np.cumsum(is_first) - 1
        self.taken = np.zeros(len(order), np.bool_)  # Scratch for selection, all false between learners.
        self.changes_seen = 0
        self._ascending_slots, self._members = slots, np.argsort(order)
        self._tags, self._difficulties = tags_of(keys)[order], difficulties[order]
        self.ladder = ladder_of(self.shelf_of, self._difficulties, self._tags)

    def __len__(self) -> int:
        return len(self.labels)

    def members(self, slots: Array) -> Array:
        """The members that these slots hold. Slots that are not on the shelves are left out."""
        places = self._ascending_slots.searchsorted(slots)
        return np.take(self._members, np.extract(self._ascending_slots.take(places, mode="clip") == slots, places))

    def move(self, members: Array, difficulties: Array) -> None:
        """Gives distinct members new difficulties."""
        before = self._difficulties[members]
        self._difficulties[members] = difficulties
        if len(members) > 4096 + len(self.slots) // 8:  # Sorting them all is quicker.
            self.ladder = ladder_of(self.shelf_of, self._difficulties, self._tags)
        else:
            shelves = self.shelf_of[members]
            move(self.ladder, members, self.bounds[shelves], self.bounds[shelves + 1], before, difficulties)
