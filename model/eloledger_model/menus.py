"""Decides which shelves each learner may be served from, so that few of their states need fetching."""

from collections.abc import Callable, Generator

import numpy as np

from eloledger_model.compiled import kernel
from eloledger_model.draws import mixed
from eloledger_model.keys import KEY, NO_KEYS, set_within
from eloledger_model.selection import Menu
from eloledger_model.shelves import Shelves
from eloledger_model.state import SKILL, Array

MOST_SCOPES = 16
"""How many of a learner's ratings one choice reads, unless it needs more items. Past that, the seed decides which."""

FEW_SHELVES, SPARE_SHELVES = 8, 5
"""`steady` reads a learner's state in every skill if there are few, and otherwise in this many more than it picks."""

type Asking = Generator[tuple[Array, Array], tuple[Array, Array], Menu]


class Request:
    """Some learners who each want `count` items from these shelves."""

    def __init__(self, shelves: Shelves, learner_keys: Array, count: int, seed: int, answers: int) -> None:
        """`answers` counts the bank's. It moves the window of scopes on, so that nobody is held to a few."""
        self._shelves, self._learner_keys, self._count = shelves, learner_keys, count
        scope_count = len(shelves.scopes)
        seeds = seed % 2**63, (seed + answers * (scope_count > MOST_SCOPES)) % 2**63
        width = min(scope_count, max(MOST_SCOPES, count))
        self._scope_keys = np.empty(len(learner_keys) * width, KEY)
        self._streams, self._scopes = _open_scopes(learner_keys, *seeds, shelves.scopes, self._scope_keys)
        self.has_few_shelves = len(shelves) <= max(FEW_SHELVES, scope_count)

    def every_shelf(self, with_skills: bool) -> Asking:
        """One round trip."""
        shelves = self._scopes
        if len(self._shelves) > len(self._shelves.scopes):
            shelves = np.arange(len(self._shelves))[None].repeat(len(shelves), 0)
        columns, skill_keys = self._locate(shelves)
        learners, skills = yield self._scope_keys, skill_keys if with_skills else NO_KEYS
        skills = skills.reshape(shelves.shape) if with_skills else np.zeros(shelves.shape, SKILL)
        return Menu(shelves, skills, learners.reshape(self._scopes.shape), columns, self._streams)

    def likely_shelves(self, pick_from_scopes: Callable[[Menu, int], Array]) -> Asking:
        """Two round trips: the shelves of a few items that suit each learner in general, and of their previous one."""
        shelves, scopes = self._shelves, self._scopes
        learners = (yield self._scope_keys, NO_KEYS)[0].reshape(scopes.shape)
        in_order = np.arange(scopes.shape[1])[None].repeat(len(scopes), 0)
        general = Menu(scopes, np.zeros(scopes.shape, SKILL), learners, in_order, ~self._streams)
        slots = pick_from_scopes(general, min(self._count + SPARE_SHELVES, self._least_reach()))
        likely = shelves.with_previous(slots, learners, scopes)
        columns, skill_keys = self._locate(likely)
        _, skills = yield NO_KEYS, skill_keys
        return Menu(likely, skills.reshape(likely.shape), learners, columns, self._streams)

    def _least_reach(self) -> int:
        """How many items every learner's scopes are sure to hold."""
        width = self._scopes.shape[1]
        return int(width) if width < len(self._shelves.scopes) else len(self._shelves.slots)

    def _locate(self, chosen: Array) -> tuple[Array, Array]:
        """For each chosen shelf: where its scope is among the learner's, and the key of their state in its skill."""
        shelves, keys = self._shelves, np.empty(chosen.size, KEY)
        return _locate(self._learner_keys, self._scopes, chosen, shelves.labels, shelves.scope_of, keys), keys


@kernel
def _open_scopes(learners: Array, seed: int, window_seed: int, scopes: Array, keys: Array) -> tuple[Array, Array]:
    """Returns each learner's stream and scopes, and fills in the keys of their states in those."""
    width = len(keys) // len(learners)
    streams, opened = np.empty(len(learners), np.uint64), np.empty((len(learners), width), np.int64)
    for row in range(len(learners)):
        streams[row] = mixed(learners[row].hash, seed)
        first = np.int64(mixed(learners[row].hash, window_seed) % np.uint64(len(scopes)))
        for column in range(width):
            opened[row, column] = (first + column) % len(scopes)
            set_within(keys[row * width + column], learners[row], scopes[opened[row, column]])
    return streams, opened


@kernel
def _locate(learners: Array, scopes: Array, chosen: Array, labels: Array, scope_of: Array, keys: Array) -> Array:
    columns, width = np.empty_like(chosen), chosen.shape[1]
    for row in range(len(learners)):
        for column in range(width):
            shelf = chosen[row, column]
            columns[row, column] = (scope_of[shelf] - scopes[row, 0]) % (scope_of[-1] + 1)
            set_within(keys[row * width + column], learners[row], labels[shelf].skill)
    return columns
