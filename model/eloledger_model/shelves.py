"""The items that a request may be given, sorted onto shelves whose items a learner meets with the same states."""

from typing import Any

import numpy as np

from eloledger_model.compiled import formula, kernel
from eloledger_model.keys import KEY, tags_of
from eloledger_model.ladder import Ladder, ladder_of, move
from eloledger_model.state import Array, record

SHELF = record(scope=KEY, skill=KEY, option_count="i4", skill_tag="u4", start="i4", end="i4")
"""What a shelf's items share, and its ranks. `scope` and `skill` are the parts of a learner's two keys."""


class Shelves:
    """Nothing here depends on the order of the slots, or on the moves that led to today's difficulties."""

    def __init__(self, slots: Array, keys: Array, labels: Array, items: Array, start_difficulty: float) -> None:
        """`slots` ascend, and index `items`. Beside each is its item's key and its `SHELF`."""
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
        self._codes, self._coded = np.unique(_codes(self.scope_of, self.labels), return_index=True)
        self.slots = slots[order]
        self.shelf_of = np.cumsum(is_first) - 1
        self.taken = np.zeros(len(order), np.bool_)  # Scratch for selection, all false between learners.
        self.changes_seen = 0
        self._index, self._tags = (slots, np.argsort(order)), tags_of(keys)[order]
        self._sort(items, start_difficulty)

    def __len__(self) -> int:
        return len(self.labels)

    def with_previous(self, slots: Array, learners: Array, scopes: Array) -> Array:
        """For each learner, the shelves of these items, and then that of their previous one if there is such."""
        shelves = np.empty((len(slots), slots.shape[1] + 1), np.int64)
        index = (*self._index, self.shelf_of, self.scope_of, self._codes, self._coded)
        _shelve(index, slots, learners, scopes, shelves)
        return shelves

    def follow(self, slots: Array, items: Array, start_difficulty: float) -> None:
        """Moves these items to where their states now put them. Those that are not on the shelves are passed over."""
        if len(slots) > 4096 + len(self.slots) // 8:  # Sorting them all is quicker.
            self._sort(items, start_difficulty)
        else:
            places = (*self._index, self.shelf_of, self.bounds, self._difficulties)
            _follow(tuple(self.ladder), places, slots, items, start_difficulty)

    def _sort(self, items: Array, start_difficulty: float) -> None:
        states = items.take(self.slots)
        self._difficulties = np.where(states["error"] == 0, start_difficulty, states["difficulty"])
        self.ladder = ladder_of(self.shelf_of, self._difficulties, self._tags)


@formula
def _place_of(ascending: Array, value: int) -> int:
    """Where the value is, or -1."""
    low, size = 0, len(ascending)
    while size > 1:
        low += (ascending[low + size // 2] <= value) * (size // 2)
        size -= size // 2
    return low if size and ascending[low] == value else -1


@formula
def _code(scope: int, option_count: int, skill_tag: int) -> int:
    return int(scope) << 40 | min(int(option_count), 255) << 32 | int(skill_tag)


@kernel
def _codes(scope_of: Array, labels: Array) -> Array:
    codes = np.empty(len(labels), np.int64)
    for shelf in range(len(labels)):
        codes[shelf] = _code(scope_of[shelf], labels[shelf].option_count, labels[shelf].skill_tag)
    return codes


@kernel
def _shelve(index: tuple[Array, ...], slots: Array, learners: Array, scopes: Array, shelves: Array) -> None:
    ascending_slots, members, shelf_of, scope_of, codes, coded = index
    for row in range(len(slots)):
        for column in range(slots.shape[1]):
            shelves[row, column] = shelf_of[members[_place_of(ascending_slots, slots[row, column])]]
        scope = scope_of[shelves[row, 0]]
        learner = learners[row, (scope - scopes[row, 0]) % (scope_of[-1] + 1)]
        place = _place_of(codes, _code(scope, learner.previous_option_count, learner.previous_skill_tag))
        shelves[row, -1] = coded[place] if place >= 0 else shelves[row, 0]


@kernel
def _follow(ladder: tuple[Any, ...], places: tuple[Array, ...], slots: Array, items: Array, start: float) -> None:
    ascending_slots, members, shelf_of, bounds, difficulties = places
    for slot in slots:
        place = _place_of(ascending_slots, slot)
        if place >= 0:
            member, difficulty = members[place], items[slot].difficulty if items[slot].error else start
            shelf = shelf_of[member]
            if difficulty != difficulties[member]:
                move(Ladder(*ladder), member, bounds[shelf], bounds[shelf + 1], difficulties[member], difficulty)
                difficulties[member] = difficulty
