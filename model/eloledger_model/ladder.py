"""Items in order of difficulty: any rank is read in one step, and an item moves to its new rank in about √n.

The order is a tiered vector (Goodrich & Kloss 1999). Ranks are cut into blocks, each of which is a ring, so a whole
block shifts by one when its ring turns. Items stand on shelves, each a fixed run of ranks that is sorted by itself.
"""

from typing import NamedTuple

import numpy as np

from eloledger_model.compiled import formula
from eloledger_model.state import Array, Record, record

RUNG = record(difficulty="f8", member="i4", tag="u4")
"""Members are numbered in an order that depends on their keys alone, and that order breaks ties."""


class Ladder(NamedTuple):
    rungs: Array
    turns: Array  # how far each block's ring has turned
    block_bits: int


def ladder_of(shelves: Array, difficulties: Array, tags: Array) -> Ladder:
    """The ladder of members whose shelves, difficulties and tags these are."""
    order = np.lexsort((difficulties, shelves))
    rungs = np.empty(len(order), RUNG)
    rungs["difficulty"], rungs["member"], rungs["tag"] = difficulties[order], order, tags[order]
    block_bits = max(len(order).bit_length() // 2 - 2, 2)
    return Ladder(rungs, np.zeros((len(order) >> block_bits) + 1, np.int64), block_bits)


@formula
def rung_at(ladder: Ladder, rank: int) -> Record:
    mask = (1 << ladder.block_bits) - 1
    return ladder.rungs[
        np.uint64((rank & ~mask) | ((rank + ladder.turns[np.uint64(rank >> ladder.block_bits)]) & mask))
    ]


@formula
def rank_of(ladder: Ladder, start: int, end: int, difficulty: float, member: int) -> int:
    """The first rank from `start` to `end` that is not below this difficulty and member."""
    size = end - start
    while size > 0:
        half = size >> 1
        rung = rung_at(ladder, start + half)
        below = (rung.difficulty < difficulty) | ((rung.difficulty == difficulty) & (rung.member < member))
        start += below * (size - half)
        size = half
    return start


@formula
def move(ladder: Ladder, member: int, start: int, end: int, before: float, after: float) -> None:
    """Moves a member, within its shelf's ranks, from one difficulty to another."""
    old, new = rank_of(ladder, start, end, before, member), rank_of(ladder, start, end, after, member)
    new -= new > old
    tag = rung_at(ladder, old).tag
    _move_hole(ladder, old, new)
    rung = rung_at(ladder, new)
    rung.difficulty, rung.member, rung.tag = after, member, tag


@formula
def _move_hole(ladder: Ladder, hole: int, goal: int) -> None:
    last = (1 << ladder.block_bits) - 1
    direction, entrance = (1, 0) if goal > hole else (-1, last)
    while hole != goal:
        if hole & last == entrance and abs(goal - hole) >= last:
            ladder.turns[hole >> ladder.block_bits] += direction
            hole += direction * last
        else:
            target, source = rung_at(ladder, hole), rung_at(ladder, hole + direction)
            target.difficulty, target.member, target.tag = source.difficulty, source.member, source.tag
            hole += direction
