"""Decides which shelves each learner may be served from, so that few of their states need fetching."""

from collections.abc import Callable, Generator
from typing import TypeAlias

import numpy as np

from eloledger_model.arrays import grown
from eloledger_model.keys import within
from eloledger_model.selection import Menu, streams_of
from eloledger_model.shelves import Shelves
from eloledger_model.state import SKILL, Array

MOST_SCOPES = 16
"""How many of a learner's ratings one choice reads, unless it needs more items. Past that, the seed decides which."""

FEW_SHELVES, SPARE_SHELVES = 8, 5
"""`steady` reads a learner's state in every skill if there are few, and otherwise in this many more than it picks."""

Asking: TypeAlias = Generator[tuple[Array, Array], tuple[Array, Array], Menu]


class Request:
    """Some learners who each want `count` items from these shelves."""

    def __init__(self, shelves: Shelves, learner_keys: Array, count: int, seed: int, answers: int) -> None:
        """`answers` counts the bank's. It moves the window of scopes on, so that nobody is held to a few."""
        self._shelves, self._learner_keys, self._count = shelves, learner_keys, count
        self._streams, scope_count = streams_of(learner_keys, seed % 2**63), len(shelves.scopes)
        window = self._streams if scope_count <= MOST_SCOPES else streams_of(learner_keys, (seed + answers) % 2**63)
        self._first_scope = (window % np.uint64(scope_count)).astype(np.int64)[:, None]
        self._scopes = (self._first_scope + np.arange(min(scope_count, max(MOST_SCOPES, count)))) % scope_count
        self._scope_keys = self._keys(shelves.scopes, self._scopes)
        self.has_few_shelves = len(shelves) <= max(FEW_SHELVES, scope_count)

    def every_shelf(self, with_skills: bool) -> Asking:
        """One round trip."""
        shelves = self._scopes
        if len(self._shelves) > len(self._shelves.scopes):
            shelves = np.tile(np.arange(len(self._shelves)), (len(shelves), 1))
        skill_keys = self._keys(self._shelves.labels["skill"], shelves) if with_skills else self._scope_keys[:0]
        learners, skills = yield self._scope_keys, skill_keys
        skills = _own(skills, shelves) if with_skills else np.zeros(shelves.shape, SKILL)
        return Menu(shelves, skills, _own(learners, self._scopes), self._columns(shelves), self._streams)

    def likely_shelves(self, pick_from_scopes: Callable[[Menu, int], Array]) -> Asking:
        """Two round trips: the shelves of a few items that suit each learner in general, and of their previous one."""
        shelves, scopes = self._shelves, self._scopes
        learners = _own((yield self._scope_keys, self._scope_keys[:0])[0], scopes)
        in_order = np.tile(np.arange(scopes.shape[1]), (len(scopes), 1))
        general = Menu(scopes, np.zeros(scopes.shape, SKILL), learners, in_order, ~self._streams)
        slots = pick_from_scopes(general, min(self._count + SPARE_SHELVES, self._least_reach()))
        likely = shelves.shelf_of[shelves.members(slots.ravel())].reshape(slots.shape)
        first = likely[:, 0]
        learner = learners[np.arange(len(scopes)), self._columns(likely)[:, 0]]
        last = shelves.find(
            shelves.scope_of[first], learner["previous_option_count"], learner["previous_skill_tag"], first
        )
        likely = np.column_stack([likely, last])
        _, skills = yield self._scope_keys[:0], self._keys(shelves.labels["skill"], likely)
        return Menu(likely, _own(skills, likely), learners, self._columns(likely), self._streams)

    def _least_reach(self) -> int:
        """How many items every learner's scopes are sure to hold."""
        width = self._scopes.shape[1]
        return int(width) if width < len(self._shelves.scopes) else len(self._shelves.slots)

    def _columns(self, shelves: Array) -> Array:
        """Where each of these shelves' scopes is among the learner's."""
        return np.asarray((self._shelves.scope_of[shelves] - self._first_scope) % len(self._shelves.scopes))

    def _keys(self, parts: Array, chosen: Array) -> Array:
        return within(self._learner_keys.repeat(chosen.shape[1]), parts.take(chosen.ravel()))


def _own(states: Array, chosen: Array) -> Array:
    """A copy of the states that selection may write on, with a row for each learner."""
    return grown(np.ascontiguousarray(states), len(states)).reshape(chosen.shape)
