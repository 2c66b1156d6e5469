"""Picks items that a learner has a 70–80% chance of getting right, and that they have not just seen."""

import math
from typing import NamedTuple

import numpy as np

from eloledger_model.compiled import formula, kernel
from eloledger_model.draws import below, mixed
from eloledger_model.elementary import log, logistic
from eloledger_model.keys import Word
from eloledger_model.ladder import Ladder, rank_of, rung_at
from eloledger_model.rating import start_learner
from eloledger_model.state import POINTS_PER_LOGIT, RECENT, Array, Record, record

LOWEST, TARGET, HIGHEST = 0.70, 0.75, 0.80
BAND, NEAREST, PROBE = 1, 2, 3
PICK = record(learner="i8", slot="i8", p_correct="f8", selection="i1", in_band="?")
_NONE = -1
_LAST_MEMBER = 2**31 - 1


class Search(NamedTuple):
    """One learner's look along one shelf."""

    start: int
    end: int
    rating: float
    learner: Record
    memory: int  # how many of the learner's latest items to pass over
    stream: Word


@kernel
def pick_all(
    rulebook: Array,
    rungs: Array,
    turns: Array,
    block_bits: int,
    bounds: Array,
    slots: Array,
    taken: Array,
    shelves: Array,
    learners: Array,
    streams: Array,
    picks: Array,
) -> None:
    """Fills each learner's row of `picks` from their row of `shelves`, beside which are their states."""
    ladder = Ladder(rungs, turns, block_bits)
    nearby = np.empty(5, np.int64)
    for row in range(len(picks)):
        stream, size = streams[row], 0
        for column in range(shelves.shape[1]):
            start_learner(rulebook[0], learners[row, column])
            stream = mixed(stream, learners[row, column].attempts)
            size += bounds[shelves[row, column] + 1] - bounds[shelves[row, column]]
        for turn in range(picks.shape[1]):
            pick, memory = picks[row, turn], min(RECENT, size // 2)
            pick.learner, pick.slot, pick.in_band = row, _NONE, False
            while pick.slot == _NONE:
                first, miss = below(stream, 2 * turn, shelves.shape[1]), math.inf
                for offset in range(shelves.shape[1]):
                    column = (first + offset) % shelves.shape[1]
                    shelf, learner = shelves[row, column], learners[row, column]
                    draws = mixed(stream, 2 * turn + 1)
                    search = Search(bounds[shelf], bounds[shelf + 1], learner.rating, learner, memory, draws)
                    rank, in_band = _on_shelf(ladder, taken, search, nearby)
                    pick.in_band |= in_band
                    if rank != _NONE:
                        chance = _chance(search, rung_at(ladder, rank).difficulty)
                        if abs(chance - TARGET) < miss:
                            miss = abs(chance - TARGET)
                            pick.slot, pick.p_correct = rung_at(ladder, rank).member, chance
                            pick.selection = BAND if LOWEST <= chance <= HIGHEST else NEAREST
                            if pick.selection == BAND:
                                break
                memory -= 1
            taken[pick.slot] = True
        for turn in range(picks.shape[1]):
            taken[picks[row, turn].slot] = False
            picks[row, turn].slot = slots[picks[row, turn].slot]


@formula
def _on_shelf(ladder: Ladder, taken: Array, search: Search, nearby: Array) -> tuple[int, bool]:
    """One of the five nearest in the band, or else the nearest; and whether the band holds anything."""
    aim = search.rating - POINTS_PER_LOGIT * log(TARGET / (1 - TARGET))
    harder = rank_of(ladder, search.start, search.end, aim, 0)
    easier, found, in_band = harder - 1, 0, False
    easier_miss, harder_miss = _miss(ladder, search, easier), _miss(ladder, search, harder)
    while found < len(nearby) and min(easier_miss, harder_miss) < math.inf:
        if easier_miss < harder_miss:
            rank, miss, easier = easier, easier_miss, easier - 1
            easier_miss = _miss(ladder, search, easier)
        else:
            rank, miss, harder = harder, harder_miss, harder + 1
            harder_miss = _miss(ladder, search, harder)
        inside = miss <= HIGHEST - TARGET
        in_band |= inside
        if found and not inside:
            break
        if _is_free(rung_at(ladder, rank), taken, search):
            nearby[found] = rank
            found += 1
    if not found:
        return _NONE, in_band
    return _any_equal(ladder, taken, search, nearby[below(search.stream, 0, found)]), in_band


@formula
def _chance(search: Search, difficulty: float) -> float:
    return logistic((search.rating - difficulty) * (1 / POINTS_PER_LOGIT))


@formula
def _miss(ladder: Ladder, search: Search, rank: int) -> float:
    if not search.start <= rank < search.end:
        return math.inf
    return abs(_chance(search, rung_at(ladder, rank).difficulty) - TARGET)


@formula
def _is_free(rung: Record, taken: Array, search: Search) -> bool:
    seen = False
    for age in range(min(search.memory, search.learner.attempts)):
        seen |= search.learner.recent[age] == rung.tag
    return not (seen or taken[rung.member])


@formula
def _any_equal(ladder: Ladder, taken: Array, search: Search, rank: int) -> int:
    """Any free item as hard as this free one. New items share a difficulty, and each should get its turn."""
    difficulty = rung_at(ladder, rank).difficulty
    before, after = rung_at(ladder, max(rank - 1, search.start)), rung_at(ladder, min(rank + 1, search.end - 1))
    if before.difficulty != difficulty and after.difficulty != difficulty:
        return rank
    start = rank_of(ladder, search.start, rank, difficulty, 0)
    end = rank_of(ladder, rank, search.end, difficulty, _LAST_MEMBER)
    rank = start + below(search.stream, 1, end - start)
    while not _is_free(rung_at(ladder, rank), taken, search):
        rank = rank + 1 if rank + 1 < end else start
    return rank


@kernel
def streams_of(keys: Array, seed: int) -> Array:
    streams = np.empty(len(keys), np.uint64)
    for row in range(len(keys)):
        streams[row] = mixed(keys[row].hash, seed)
    return streams
