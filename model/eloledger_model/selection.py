"""Picks items that a learner has a 70–80% chance of getting right, and that they have not just seen."""

import math
from typing import Any, NamedTuple

from eloledger_model import forecast
from eloledger_model.compiled import formula, kernel
from eloledger_model.draws import below, mixed, uniform
from eloledger_model.forecast import Outlook, chance
from eloledger_model.keys import Word
from eloledger_model.ladder import Ladder, rung_at
from eloledger_model.rating import start_learner
from eloledger_model.search import NONE, Search, Stock, across_band, near_target, probe
from eloledger_model.settings import STEADY
from eloledger_model.state import (
    BAND,
    HIGHEST,
    LOGITS_PER_POINT,
    LOWEST,
    NEAREST,
    PROBE,
    RECENT,
    TARGET,
    Array,
    Record,
    record,
)

PICK = record(learner="i8", slot="i8", p_correct="f8", selection="i1", in_band="?")


class Menu(NamedTuple):
    """The shelves open to each learner. Each array has a row for each learner."""

    shelves: Array
    skills: Array  # the learner's state in each of those shelves' skills
    learners: Array  # their state in each scope, which `scopes` indexes for each shelf
    scopes: Array
    streams: Array


@kernel
def pick_all(
    rulebook: Array,
    ladder: tuple[Any, ...],
    members: tuple[Array, Array, Array, Array],
    shelves: Array,
    menus: tuple[Array, ...],
    picks: Array,
) -> None:
    """Fills each learner's row of `picks`. The tuples are plain, since numba is slow to unpack named ones."""
    constants, menu, stock = rulebook[0], Menu(*menus), Stock(Ladder(*ladder), *members)
    for row in range(len(picks)):
        stream = menu.streams[row]
        for scope in range(menu.learners.shape[1]):
            start_learner(constants, menu.learners[row, scope])
            stream = mixed(stream, menu.learners[row, scope].attempts)
        for turn in range(picks.shape[1]):
            pick, memory = picks[row, turn], min(RECENT, len(stock.slots) // 2)
            pick.learner, pick.slot = row, NONE
            while pick.slot == NONE:  # When all that is left has been seen, the longest ago comes back first.
                _pick(constants, stock, shelves, menu, memory, mixed(stream, turn), pick)
                assert memory > -1, "the menu must hold enough items"
                memory -= 1
            stock.taken[pick.slot] = True
        for turn in range(picks.shape[1]):
            stock.taken[picks[row, turn].slot] = False
            picks[row, turn].slot = stock.slots[picks[row, turn].slot]


@formula
def _pick(constants: Record, stock: Stock, shelves: Array, menu: Menu, memory: int, stream: Word, pick: Record) -> None:
    """Takes from the first shelf, in a random rotation, that has a free item in the band; or else the nearest."""
    row, width, steady = pick.learner, menu.shelves.shape[1], constants.rule == STEADY
    column, probing = below(stream, 4, width), False
    if steady:
        column, probing = _first_column(shelves, menu, row, column, uniform(stream, 5) < constants.probe_share)
    miss = math.inf
    for _ in range(width):
        shelf, learner = shelves[menu.shelves[row, column]], menu.learners[row, menu.scopes[row, column]]
        outlook = _outlook(constants, learner, menu.skills[row, column], shelf)
        search = Search(int(shelf.start), int(shelf.end), outlook, learner, memory, stream)
        rank, in_band = across_band(stock, search) if steady else NONE, True
        if rank == NONE:
            rank, in_band = near_target(stock, search)
        pick.in_band |= in_band
        probed = probe(stock, search) if probing else NONE
        rank = rank if probed == NONE else probed
        if rank != NONE:
            rung = rung_at(stock.ladder, rank)
            p_correct = chance(outlook, rung.difficulty)
            selection = PROBE if probed != NONE else BAND if LOWEST <= p_correct <= HIGHEST else NEAREST
            if (selection != NEAREST and miss > 0) or abs(p_correct - TARGET) < miss:
                pick.slot, pick.p_correct, pick.selection = rung.member, p_correct, selection
                miss = abs(p_correct - TARGET) if selection == NEAREST else 0.0
        if pick.in_band and not miss:
            return
        column, probing = column + 1 if column + 1 < width else 0, False


@formula
def _first_column(shelves: Array, menu: Menu, row: int, first: int, wants_probe: bool) -> tuple[int, bool]:
    """A probe, and the item after it, stay in the previous answer's skill, so that they can be compared with it."""
    width = menu.shelves.shape[1]
    for step in range(width):
        column = first + step if first + step < width else first + step - width
        learner, skill_tag = menu.learners[row, menu.scopes[row, column]], shelves[menu.shelves[row, column]].skill_tag
        if forecast.follows_probe(learner, skill_tag):
            return column, False
        if wants_probe and forecast.continues(learner, skill_tag):
            return column, True
    return first, False


@formula
def _outlook(constants: Record, learner: Record, skill: Record, shelf: Record) -> Outlook:
    if constants.rule != STEADY:
        return Outlook(learner.rating, LOGITS_PER_POINT, 0.0)
    forecast.start(constants, learner, skill)
    level = forecast.level_in(constants, learner, skill, shelf.skill_tag)
    return forecast.outlook_of(learner, skill, shelf.skill_tag, level, forecast.guess_rate(shelf.option_count))
