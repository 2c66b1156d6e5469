"""Works out from before and after values alone how each learner's or item's updates follow one another.

Where two updates start from the same value and only one is built on, the other was lost. Where an update starts from a
value that none produced, something is missing. Row order and times only settle what the values leave open.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from eloledger.exchange import graph
from eloledger.exchange.graph import NONE
from eloledger.files.identity import mixed
from eloledger_ledger.ahead import map_ahead
from eloledger_model.arrays import stable_order
from eloledger_model.keys import KEY
from eloledger_model.state import Array
from eloledger_model.table import distinct

FIRST, GAP, LOST, LOOSE_END = 1, 2, 4, 8
"""A row's marks: it starts its owner's history, follows a gap, was overwritten, or may come just before a gap."""

UNBOUNDED = 2**30
_PART_ROWS = 1 << 17
_EXACT, _ROUGH, _USELESS = range(3)
"""How well a clock follows the order of writing."""

_SAME_POINTS = 1e-9
_CHANCE_SPAN_POINTS = 2.0
"""A rounded value is met again by chance within about 20 · this / grid updates, so a match that old proves nothing."""


class Updates(NamedTuple):
    """One side of a table's rows."""

    owner: Array
    before: Array
    after: Array

    def take(self, rows: Array) -> Updates:
        return Updates(*(values.take(rows) for values in self))


@dataclass(frozen=True)
class Chains:
    marks: Array
    fewest: Array
    most: Array
    """Bounds on how many of its owner's attempts came before each row."""
    ordered: bool
    """Whether row order or a time agreed with the values well enough to settle ties."""
    exactly_ordered: bool

    def rows(self, mark: int) -> Array:
        return np.flatnonzero(self.marks & mark)


def trace(updates: Updates, clocks: Sequence[Array], start: float, grid: float, slack: float) -> Chains:
    """`clocks` are numbers that may rise with the true order, likeliest first.

    `start` is the usual first value, `grid` the step that values were rounded to, and `slack` how far a value before
    may be from the value after that it stands for.
    """
    count = len(updates.owner)
    clock, quality = _best_clock(updates, clocks)
    rows = np.argsort(clock, kind="stable")
    rows = rows.take(stable_order(updates.owner.take(rows)))
    owners = updates.owner[rows]
    edges = np.unique([*np.searchsorted(owners, owners[::_PART_ROWS]), count])
    chains = Chains(
        np.zeros(count, np.int8),
        np.zeros(count, np.int32),
        np.zeros(count, np.int32),
        quality != _USELESS,
        quality == _EXACT,
    )

    def fill_in(part: Array) -> None:
        forest = _Forest(updates.take(part), quality, start, grid, max(slack, _SAME_POINTS))
        chains.marks[part] = marks = forest.marks()
        chains.fewest[part], chains.most[part] = forest.positions(marks)

    list(map_ahead(fill_in, (rows[first:stop] for first, stop in pairwise(edges)), threads=2))
    return chains


def _nodes(updates: Updates) -> tuple[Array, Array, int]:
    """A number for each owner's each value: those of the values before, of those after, and how many there are."""
    keys, owners = np.empty((2, len(updates.owner)), KEY), mixed(updates.owner.astype(np.uint64))
    for end, values in zip(keys, (updates.before, updates.after), strict=True):
        end["hash"], end["owner"] = mixed(owners ^ (values + 0.0).view(np.uint64)), owners
    nodes = distinct(keys.ravel())
    source, target = np.split(nodes.slots.astype(np.int64), 2)
    return source, target, len(nodes.keys)


def _best_clock(updates: Updates, clocks: Sequence[Array]) -> tuple[Array, int]:
    """The clock, run forwards or backwards, by which rows least use a value before it was produced. And its quality."""
    every = min(1 + len(updates.owner) // _PART_ROWS, 1 + updates.owner.max(initial=0) // 4)
    sample = np.flatnonzero(updates.owner % every == 0)
    source, target, nodes = _nodes(updates.take(sample))

    def too_early(times: Array) -> Array:
        """By how many places, for each such row."""
        rank, produced = np.argsort(np.argsort(times, kind="stable")), np.full(nodes, len(times))
        np.minimum.at(produced, target, rank)
        return np.asarray((produced[source] - rank)[(rank < produced[source]) & (produced[source] < len(times))])

    at_random, judged = too_early(mixed(sample.astype(np.uint64))).sum(), []
    for at, clock in enumerate(clocks):
        forwards, backwards = too_early(clock[sample]), too_early(-clock[sample])
        fewer, more = sorted((forwards, backwards), key=len)
        if len(fewer) <= len(more) / 50:
            judged.append((_EXACT, len(fewer), fewer is backwards, at))
        else:
            judged.append((_ROUGH if fewer.sum() < at_random / 3 else _USELESS, fewer.sum(), fewer is backwards, at))
    quality, _, reverse, at = min(judged)
    return -clocks[at] if reverse else clocks[at], quality


class _Forest:
    """The updates of some owners, which lie owner by owner and then by the clock, each linked to its parent."""

    def __init__(self, updates: Updates, quality: int, start: float, grid: float, slack: float) -> None:
        self.updates, self.ordered, self.edges = updates, quality != _USELESS, np.arange(len(updates.owner))
        self.blurred = bool(grid) and quality != _EXACT
        new_owner = np.diff(updates.owner, prepend=-1) != 0
        self.owner, self.owner_starts = np.cumsum(new_owner) - 1, np.flatnonzero(new_owner)
        self.source, self.target, self.nodes = _nodes(updates)
        self._join_near(slack)
        self.still, balance = self.source == self.target, self._balance()
        arriving = np.bincount(self.target[~self.still], minlength=self.nodes)
        self.certain = self._per_owner(arriving[self.target] > 1) == 0
        """Whether the owner never came to one value in two ways."""
        self.at_start = updates.before == start
        self.parent = graph.trails(
            self.source, self.target, balance, np.append(self.source[self.at_start], self.source)
        )
        self.broken = self._per_owner(self.parent == NONE) > 1
        if self.broken.any():
            by_chance = bool(grid) and self.ordered
            firsts = new_owner & (balance[self.source] > 0) & by_chance & (self.at_start | (quality == _EXACT))
            reach = max(_CHANCE_SPAN_POINTS / grid, 16) if by_chance else np.inf
            self._mend(firsts, np.where(balance == 0, np.inf, reach), 8.0 if quality == _EXACT else 1.0)
        self.depth, self.root = graph.descent(self.parent)

    def marks(self) -> Array:
        built_on = np.zeros(len(self.edges), np.bool_)
        built_on[self.parent[self.parent != NONE]] = True
        leaves = np.flatnonzero(~built_on)
        # Of the branches that grow from one value, the last one written stands. Without a clock, the longest does.
        ends = _best(leaves, self.source[self.root[leaves]], leaves if self.ordered else self.depth[leaves])
        kept = graph.lineage(self.parent, ends)
        lost = ~kept
        if self.blurred:  # Nothing says which way a lost branch came through a value that repeats.
            lost &= self.certain | ~built_on
        roots = self.root[ends]
        firsts = _best(roots, self.owner[roots], self.at_start[roots] * len(self.edges) - roots)
        marks: Array = ((lost & ~self.still) * LOST).astype(np.int8)
        marks[np.setdiff1d(roots, firsts)] |= GAP
        marks[firsts] |= FIRST
        marks[np.setdiff1d(ends, _best(ends, self.owner[ends], ends)) if self.ordered else ends] |= LOOSE_END
        return marks

    def positions(self, marks: Array) -> tuple[Array, Array]:
        """In a sound chain, only the updates within a loop can change places."""
        offset = self.owner_starts[self.owner]
        place = np.where(self.broken, self.edges, offset + self.depth)
        last_arrival, loop_end = np.full(self.nodes, NONE), np.empty_like(place)
        np.maximum.at(last_arrival, self.target, place)
        loop_end[place] = np.maximum(last_arrival[self.source], place)
        block_ends = np.flatnonzero(np.maximum.accumulate(loop_end) == self.edges)
        block = np.searchsorted(block_ends, place)
        fewest, most = np.append(0, block_ends + 1)[block] - offset, block_ends[block] - offset
        # A racing writer may lose its count of attempts along with the value, or may count every row.
        all_rows = np.where(self._per_owner(marks & GAP > 0), UNBOUNDED, self._per_owner(self.edges >= 0) - 1)
        fewest = np.where(self.broken, self.depth * self.certain, fewest)
        before_gaps = self.certain & (marks[self.root] & FIRST > 0) & (self.ordered | self.at_start[self.root])
        before_gaps &= (all_rows == UNBOUNDED) & (self._per_owner(marks & LOST > 0) == 0)
        still = self._per_owner(self.still)  # A step that changes nothing can be lost, or misplaced, unseen.
        most = np.where(self.broken, np.where(before_gaps, self.depth + still, all_rows), most)
        return np.maximum(fewest - still, 0), most

    def _per_owner(self, mask: Array) -> Array:
        """For each edge, how many of its owner's edges are in the mask."""
        return np.asarray(np.bincount(self.owner[mask], minlength=len(self.owner_starts))[self.owner])

    def _balance(self) -> Array:
        leaving: Array = np.bincount(self.source, minlength=self.nodes)
        return np.asarray(leaving - np.bincount(self.target, minlength=self.nodes))

    def _join_near(self, slack: float) -> None:
        """Makes one node of loose ends that are within the slack of one another."""
        balance, value, owner = self._balance(), np.empty(self.nodes), np.empty(self.nodes, np.int64)
        value[self.source], value[self.target] = self.updates.before, self.updates.after
        owner[self.source] = owner[self.target] = self.owner
        loose = np.flatnonzero(balance)
        loose = loose[np.lexsort((value[loose], owner[loose]))]
        apart = (np.diff(owner[loose], prepend=-1) != 0) | (np.diff(value[loose], prepend=0) > slack)
        renamed = np.arange(self.nodes)
        renamed[loose] = loose[apart][np.cumsum(apart) - 1]
        self.source, self.target = renamed[self.source], renamed[self.target]

    def _mend(self, firsts: Array, reach: Array, backward_cost: float) -> None:
        """Hangs the trails of broken chains on one another. With a clock, every link is chosen anew by nearness."""
        orphaned = self.broken if self.ordered else self.broken & (self.parent == NONE)
        self.parent[orphaned] = NONE
        orphans = np.flatnonzero(orphaned & ~firsts)
        count, wanted = len(self.edges), self.source[orphans]
        keys = np.sort(self.target * count + self.edges)
        spans = np.searchsorted(keys, np.stack([wanted * count, wanted * count + orphans, (wanted + 1) * count], 1))
        graph.adopt(self.parent, orphans, keys % count, spans, reach[wanted], backward_cost)


def _best(edges: Array, groups: Array, merits: Array) -> Array:
    """The edge of the greatest merit in each group."""
    order = np.lexsort((merits, groups))
    best: Array = edges[order[np.diff(groups[order], append=-1) != 0]]
    return best
