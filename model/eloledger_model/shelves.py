"""The items that a request may be given, sorted onto shelves whose items a learner meets with the same states."""

import numpy as np

from eloledger_model.keys import KEY, tags_of
from eloledger_model.ladder import ladder_of, move
from eloledger_model.state import Array, record

SHELF = record(scope=KEY, skill=KEY, option_count="i4", skill_tag="u4", start="i4", end="i4")
"""What a shelf's items share, and its ranks. `scope` and `skill` are the parts of a learner's two keys."""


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
        self.labels["start"], self.labels["end"] = self.bounds[:-1], self.bounds[1:]
        self.labels["skill_tag"] = tags_of(self.labels["skill"])
        _, firsts, self.scope_of = np.unique(self.labels["scope"]["hash"], return_index=True, return_inverse=True)
        self.scopes = self.labels["scope"][firsts]
        codes = _codes(self.scope_of, self.labels["option_count"], self.labels["skill_tag"])
        self._codes, self._coded = np.unique(codes, return_index=True)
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

    def find(self, scopes: Array, option_counts: Array, skill_tags: Array, otherwise: Array) -> Array:
        """The shelves that are described so, where there are any."""
        codes = _codes(scopes, option_counts, skill_tags)
        places = np.minimum(self._codes.searchsorted(codes), len(self._codes) - 1)
        return np.where(self._codes[places] == codes, self._coded[places], otherwise)

    def move(self, members: Array, difficulties: Array) -> None:
        """Gives distinct members new difficulties."""
        before = self._difficulties[members]
        self._difficulties[members] = difficulties
        if len(members) > 4096 + len(self.slots) // 8:  # Sorting them all is quicker.
            self.ladder = ladder_of(self.shelf_of, self._difficulties, self._tags)
        else:
            shelves = self.shelf_of[members]
            move(self.ladder, members, self.bounds[shelves], self.bounds[shelves + 1], before, difficulties)


def _codes(scopes: Array, option_counts: Array, skill_tags: Array) -> Array:
    return np.asarray(scopes << 40 | np.minimum(option_counts.astype(np.int64), 255) << 32 | skill_tags)
