"""A read-only copy of the items, from which each learner's next ones are chosen.

A choice depends on the seed, the learner's key and states, and the items' keys and states, and on nothing else. The
bank does no I/O, and serves one thread at a time.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_model.answers import first_skills
from eloledger_model.arrays import grown, put
from eloledger_model.compiled import kernel
from eloledger_model.errors import InputError
from eloledger_model.keys import KEY, keys_of
from eloledger_model.menus import Request
from eloledger_model.ratings import Ratings
from eloledger_model.selection import PICK, Menu, pick_all
from eloledger_model.settings import Settings, rulebook
from eloledger_model.shelves import SHELF, Shelves
from eloledger_model.state import ITEM, Array, record
from eloledger_model.table import MISSING, Table

_DESCRIPTION = record(scale=KEY, skill=KEY, option_count="i8", skills_start="i8", skills_end="i8", retired="i8")
_MOST_VIEWS = 4096
_NO_PICKS = np.zeros(0, PICK)


class Picks(NamedTuple):
    """The chosen items, learner by learner."""

    learner: Array  # the position among the learners asked for
    slot: Array
    p_correct: Array
    selection: Array  # the position in `SELECTIONS`, plus one
    in_band: Array  # whether the bank has anything in the learner's band


type Choosing = Generator[tuple[Array, Array], tuple[Array, Array], Picks]
"""Yields the keys of `LEARNER` and `SKILL` states, at most twice, and is sent copies of those states, or zeros."""


class _View(NamedTuple):
    skill: str | None
    scale: str | None
    rating_per: str
    start_difficulty: float
    by_skill: bool  # Whether skills and option counts have shelves of their own, as `steady` needs.


class Bank:
    def __init__(self) -> None:
        self.items = Table(ITEM)
        self._answers = 0
        self._descriptions = np.zeros(0, _DESCRIPTION)
        self._skills, self._skill_count = np.zeros(0, np.uint64), 0
        self._views: dict[_View, Shelves] = {}
        self._books: tuple[Settings | None, tuple[Array, Array]] = None, (rulebook([]), rulebook([]))
        self._changes, self._change_count = np.zeros(1, np.int64), 0  # A ring of the slots last updated.

    def describe(
        self, keys: Array, skill_ids: pa.ListArray, scales: pa.StringArray, option_counts: Array, retired: Array
    ) -> Array:
        """Adds items, or replaces what was said of them. Returns their slots."""
        slots = self.items.place(keys)
        if not len(slots):
            return slots
        described = np.zeros(len(keys), _DESCRIPTION)
        described["scale"], described["skill"] = keys_of(scales), keys_of(first_skills(skill_ids))
        described["option_count"], described["retired"] = option_counts, retired
        lengths = pc.list_value_length(skill_ids).fill_null(0).to_numpy()
        described["skills_end"] = self._skill_count + np.cumsum(lengths)
        described["skills_start"] = described["skills_end"] - lengths
        self._add_skills(keys_of(skill_ids.flatten())["hash"])
        if len(self.items) > len(self._descriptions):
            self._descriptions = grown(self._descriptions, 2 * len(self.items))
            self._changes = np.zeros(len(self._descriptions), np.int64)
        put(self._descriptions, slots, described)
        self._views.clear()
        self._change_count += len(self._changes)  # A choice that is under way must not trust the ring.
        return slots

    def update(self, keys: Array, states: Array) -> int:
        """Sets the states of those of these items that have been described, and returns how many those are."""
        changed, answers = _update(self.items.states, self.items.find(keys), states, self._changes, self._change_count)
        self._change_count, self._answers = self._change_count + changed, self._answers + int(answers)
        return changed

    def choose(
        self,
        settings: Settings,
        learner_keys: Array,
        *,
        count: int = 1,
        skill: str | None = None,
        scale: str | None = None,
        seed: int = 0,
    ) -> Choosing:
        """Up to `count` distinct items for each learner, from those that have this skill and scale."""
        if count < 0:
            raise InputError(f"count is {count}, but must not be negative.")
        steady = settings.rule == "steady"
        view = _View(skill, scale, settings.rating_per, settings.constants["start_difficulty"], steady)
        shelves, picks = self._shelves(view), _NO_PICKS
        if (count := min(count, len(shelves.slots))) and len(learner_keys):
            request = Request(shelves, learner_keys, count, seed, self._answers)
            book, general_book = self._rulebooks(settings)
            if request.has_few_shelves:
                menu = yield from request.every_shelf(with_skills=steady)
            else:
                scopes = self._shelves(view._replace(by_skill=False))
                menu = yield from request.likely_shelves(
                    lambda *asked: self._pick(general_book, view, scopes, *asked)["slot"]
                )
            picks = self._pick(book, view, shelves, menu, count).ravel()
        return Picks(*map(picks.__getitem__, Picks._fields))

    def _pick(self, book: Array, view: _View, shelves: Shelves, menu: Menu, count: int) -> Array:
        self._catch_up(view, shelves)
        picks, members = np.zeros((len(menu.streams), count), PICK), (shelves.slots, shelves.taken, self.items.states)
        pick_all(book, tuple(shelves.ladder), (*members, np.empty(5, np.int64)), shelves.labels, tuple(menu), picks)
        return picks

    def _rulebooks(self, settings: Settings) -> tuple[Array, Array]:
        """The settings' own, and one for the general look that comes before a learner's skills are known."""
        if self._books[0] is not settings:
            books = rulebook([settings, settings])
            books[1]["probe_share"], books[1]["novelty"] = 0, books[1]["novelty"] / 2
            self._books = settings, (books[:1], books[1:])
        return self._books[1]

    def _add_skills(self, hashes: Array) -> None:
        end = self._skill_count + len(hashes)
        if end > len(self._skills):
            self._skills = grown(self._skills, 2 * end)
        self._skills[self._skill_count : end], self._skill_count = hashes, end

    def _shelves(self, view: _View) -> Shelves:
        if view not in self._views:
            if len(self._views) >= _MOST_VIEWS:
                self._views.clear()
            slots = self.matching(view.skill, view.scale)
            labels = np.zeros(len(slots), SHELF)
            if view.rating_per != "learner":
                labels["scope"] = self._descriptions["skill" if view.rating_per == "skill" else "scale"][slots]
            if view.by_skill:
                for name in ("skill", "option_count"):
                    labels[name] = self._descriptions[name][slots]
            shelves = Shelves(slots, self.items.keys.take(slots), labels, self.items.states, view.start_difficulty)
            self._views[view], shelves.changes_seen = shelves, self._change_count
        return self._views[view]

    def matching(self, skill: str | None, scale: str | None) -> Array:
        described = self._descriptions[: len(self.items)]
        matches = described["retired"] == 0
        skill_hash, scale_hash = keys_of(pa.array([skill, scale], pa.string()))["hash"]
        if scale is not None:
            matches &= described["scale"]["hash"] == scale_hash
        if skill is not None:
            mentions = np.append(0, np.cumsum(self._skills[: self._skill_count] == skill_hash))
            matches &= mentions[described["skills_end"]] > mentions[described["skills_start"]]
        return np.flatnonzero(matches)

    def _catch_up(self, view: _View, shelves: Shelves) -> None:
        if behind := self._change_count - shelves.changes_seen:
            start = shelves.changes_seen % len(self._changes)
            changes = self._changes[start : start + behind]
            if behind >= len(shelves.slots):
                changes = shelves.slots
            elif len(changes) < behind:
                changes = np.append(changes, self._changes[: behind - len(changes)])
            shelves.follow(changes, self.items.states, view.start_difficulty)
            shelves.changes_seen = self._change_count


@kernel
def _update(stored: Array, slots: Array, states: Array, changes: Array, change_count: int) -> tuple[int, int]:
    changed = answers = 0
    for row in range(len(slots)):
        slot = slots[row]
        if slot != MISSING:
            answers += states[row].attempts - stored[slot].attempts
            stored[slot], changes[(change_count + changed) % len(changes)] = states[row], slot
            changed += 1
    return changed, answers


def choose_in_memory(choosing: Choosing, ratings: Ratings) -> Picks:
    """Runs `Bank.choose` to its end, with the learners' states from `ratings`."""
    try:
        learner_keys, skill_keys = next(choosing)
        while True:
            states = ratings.tables.learner.get(learner_keys), ratings.tables.skill.get(skill_keys)
            learner_keys, skill_keys = choosing.send(states)
    except StopIteration as stop:
        picks: Picks = stop.value
        return picks
