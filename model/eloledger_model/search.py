"""Finds an item on one shelf for one learner: in their band, nearest to it, or as a probe."""

import math
from typing import NamedTuple

from eloledger_model.calibration import YOUNG_ERROR, is_established
from eloledger_model.compiled import formula
from eloledger_model.draws import below, uniform
from eloledger_model.forecast import Outlook, chance, difficulty_at
from eloledger_model.keys import Word
from eloledger_model.ladder import Ladder, rank_of, rung_at
from eloledger_model.state import HIGHEST, LOWEST, POINTS_PER_LOGIT, RECENT, TARGET, Array, Record

NONE = -1
_LAST_MEMBER = 2**31 - 1
_LOWEST_DRAWN = 0.72
"""Probes are failed more often than the target, so the other draws leave out the hard edge of the band."""


class Stock(NamedTuple):
    ladder: Ladder
    slots: Array  # by member
    taken: Array  # by member: already picked for this learner
    items: Array  # by slot
    nearby: Array  # room for the five nearest


class Search(NamedTuple):
    """One learner's look along one shelf."""

    start: int
    end: int
    outlook: Outlook
    learner: Record
    memory: int  # how many of the learner's latest items to pass over
    stream: Word


@formula
def near_target(stock: Stock, search: Search) -> tuple[int, bool]:
    """One of the five nearest in the band, or else the nearest; and whether the band holds anything."""
    harder = _rank(stock, search, difficulty_at(search.outlook, TARGET))
    easier, found, in_band = harder - 1, 0, False
    easier_miss, harder_miss = _miss(stock, search, easier), _miss(stock, search, harder)
    while found < len(stock.nearby) and min(easier_miss, harder_miss) < math.inf:
        if easier_miss < harder_miss:
            rank, miss, easier = easier, easier_miss, easier - 1
            easier_miss = _miss(stock, search, easier)
        else:
            rank, miss, harder = harder, harder_miss, harder + 1
            harder_miss = _miss(stock, search, harder)
        inside = miss <= min(HIGHEST - TARGET, TARGET - LOWEST)
        in_band |= inside
        if found and not inside:
            break
        if _is_free(stock, search, rank):
            stock.nearby[found] = rank
            found += 1
    if not found:
        return NONE, in_band
    return _any_equal(stock, search, int(stock.nearby[below(search.stream, 0, found)])), in_band


@formula
def across_band(stock: Stock, search: Search) -> int:
    """Any free item in the band, so that a large bank is used evenly. Young ones go mostly to established learners."""
    start = _rank(stock, search, difficulty_at(search.outlook, HIGHEST))
    end = _rank(stock, search, difficulty_at(search.outlook, _LOWEST_DRAWN))
    rank = _any_between(stock, search, start, end, 1)
    if rank != NONE and not is_established(search.learner) and _is_young(stock, rank):
        return _any_between(stock, search, start, end, 6)
    return rank


@formula
def probe(stock: Stock, search: Search) -> int:
    """An item one to three logits off the learner's target as it stood before their previous answer."""
    level = search.learner.previous_level * POINTS_PER_LOGIT
    target = difficulty_at(Outlook(level, 1 / POINTS_PER_LOGIT, search.outlook.guess), TARGET)
    draw = 4 * uniform(search.stream, 2) - 2
    rank = _young_above(stock, search, target) if draw > 0 and is_established(search.learner) else NONE
    if rank != NONE:
        return rank
    aim = _rank(stock, search, target + (draw + math.copysign(1, draw)) * POINTS_PER_LOGIT)
    start = max(min(aim - 2, search.end - 5), search.start)
    rank = _any_between(stock, search, start, min(start + 5, search.end), 1)
    return NONE if rank == NONE else _any_equal(stock, search, rank)


@formula
def _young_above(stock: Stock, search: Search, target: float) -> int:
    """A young item that the learner has about an even chance at, which is where an answer says most about it."""
    start = _rank(stock, search, target + POINTS_PER_LOGIT / 2)
    size = _rank(stock, search, target + 1.5 * POINTS_PER_LOGIT) - start
    first = below(search.stream, 3, size)
    for step in range(min(size, 48)):
        rank = start + (first + step) % size
        if _is_young(stock, rank) and _is_free(stock, search, rank):
            return rank
    return NONE


@formula
def _rank(stock: Stock, search: Search, difficulty: float) -> int:
    return rank_of(stock.ladder, search.start, search.end, difficulty, 0)


@formula
def _miss(stock: Stock, search: Search, rank: int) -> float:
    if not search.start <= rank < search.end:
        return math.inf
    return abs(chance(search.outlook, rung_at(stock.ladder, rank).difficulty) - TARGET)


@formula
def _is_young(stock: Stock, rank: int) -> bool:
    error = stock.items[stock.slots[rung_at(stock.ladder, rank).member]].error
    return bool(error == 0 or error > YOUNG_ERROR)


@formula
def _is_free(stock: Stock, search: Search, rank: int) -> bool:
    rung, seen = rung_at(stock.ladder, rank), False
    for age in range(RECENT):
        seen |= (search.learner.recent[age] == rung.tag) & (age < search.memory)
    return not (seen or stock.taken[rung.member])


@formula
def _any_between(stock: Stock, search: Search, start: int, end: int, draw: int) -> int:
    rank = start + below(search.stream, draw, end - start)
    for _ in range(end - start):
        if _is_free(stock, search, rank):
            return rank
        rank = rank + 1 if rank + 1 < end else start
    return NONE


@formula
def _any_equal(stock: Stock, search: Search, rank: int) -> int:
    """Any free item as hard as this free one. New items share a difficulty, and each should get its turn."""
    ladder = stock.ladder
    difficulty = rung_at(ladder, rank).difficulty
    before, after = rung_at(ladder, max(rank - 1, search.start)), rung_at(ladder, min(rank + 1, search.end - 1))
    if before.difficulty != difficulty and after.difficulty != difficulty:
        return rank
    end = rank_of(ladder, rank, search.end, difficulty, _LAST_MEMBER)
    return _any_between(stock, search, _rank(stock, search, difficulty), end, 7)
