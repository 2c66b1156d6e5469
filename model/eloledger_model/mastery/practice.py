"""Attempts as the models read them: in order, with numbers for ids, and grouped into traces.

A tag is one skill of one attempt. A trace is one learner's tags in one skill, oldest first.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_model.compiled import kernel
from eloledger_model.state import Array

UNTAGGED = ""
"""The skill of the attempts that name none. No real id is empty."""

RECENT = 5
"""How many of a trace's last answers `recent_correct` counts among."""

COLUMNS = ("learner_id", "item_id", "correct", "skill_ids", "timestamp")
TIME = pa.timestamp("us", "UTC")


class Coded(NamedTuple):
    """A column of ids, as positions in a list of the distinct ones."""

    codes: Array
    ids: pa.Array

    @classmethod
    def of(cls, ids: pa.Array | pa.ChunkedArray) -> Coded:
        """Numbers them as they first appear, so that the way they were stored or batched makes no difference."""
        if not len(ids):
            return cls(np.zeros(0, np.int32), pa.array([], pa.string()))
        chunks = (ids if isinstance(ids, pa.ChunkedArray) else pa.chunked_array([ids])).dictionary_encode()
        chunks = (chunks.unify_dictionaries() if pa.types.is_dictionary(ids.type) else chunks).chunks
        used = pa.concat_arrays([chunk.indices for chunk in chunks]).dictionary_encode()
        return cls(used.indices.to_numpy().copy(), chunks[-1].dictionary.take(used.dictionary))

    def column(self, codes: Array) -> pa.DictionaryArray:
        return pa.DictionaryArray.from_arrays(codes, self.ids)

    def among(self, known: pa.Array | pa.ChunkedArray) -> Array:
        """Where each distinct id is in `known`, or -1."""
        found: Array = pc.index_in(self.ids, known).fill_null(-1).to_numpy()
        return found

    def lookup(self, known: pa.ChunkedArray, values: pa.ChunkedArray, otherwise: float) -> Array:
        """For each distinct id, the value beside it in a table."""
        return np.append(values.to_numpy(), otherwise)[self.among(known)]


class Traces(NamedTuple):
    """Ordered by skill, and then by learner. A step is a position in `rows`."""

    rows: Array
    """The attempt at each step."""
    correct: Array
    starts: Array
    """Each trace's first step, and after them the number of steps."""
    learner: Array
    skill: Array

    def each_step(self, of_trace: Array) -> Array:
        return np.repeat(of_trace, np.diff(self.starts))

    def totals(self) -> tuple[Array, Array]:
        """Each trace's right and wrong answers."""
        right = np.add.reduceat(self.correct, self.starts[:-1], dtype=np.int64)
        return right, np.diff(self.starts) - right

    def right_in_last(self, count: int) -> Array:
        so_far, ends = np.append(0, np.cumsum(self.correct)), self.starts[1:]
        right: Array = so_far[ends] - so_far[np.maximum(ends - count, self.starts[:-1])]
        return right

    def counts_before(self) -> tuple[Array, Array]:
        """At each step, the trace's right and wrong answers so far."""
        return _counts_before(self.correct, self.starts)


@dataclass(frozen=True)
class Practice:
    learner: Coded
    item: Coded
    correct: Array
    time_us: Array
    """NaN where it is unknown."""
    skill: Coded
    """Of each tag. Every attempt has at least one."""
    tag_rows: Array

    @classmethod
    def of(cls, attempts: pa.Table) -> Practice:
        """From valid attempts in their order. `skill_ids` and `timestamp` may be absent."""
        count = len(attempts)
        skills, times = (attempts[name] if name in attempts.column_names else None for name in COLUMNS[-2:])
        time_us = np.full(count, np.nan)
        if times is not None:
            time_us[:] = times.cast(TIME).cast(pa.int64()).to_numpy()
        return cls(
            Coded.of(attempts["learner_id"]),
            Coded.of(attempts["item_id"]),
            attempts["correct"].to_numpy().astype(np.bool_),
            time_us,
            *_tags(pa.nulls(count, pa.list_(pa.string())) if skills is None else skills),
        )

    def __len__(self) -> int:
        return len(self.correct)

    @cached_property
    def traces(self) -> Traces:
        learner = self.learner.codes[self.tag_rows]
        by_learner, _ = grouped(learner, len(self.learner.ids))
        tags = by_learner[grouped(self.skill.codes[by_learner], len(self.skill.ids))[0]]
        rows, learner, skill = self.tag_rows[tags], learner[tags], self.skill.codes[tags]
        begins = np.ones(len(tags) + 1, np.bool_)
        begins[1:-1] = (learner[1:] != learner[:-1]) | (skill[1:] != skill[:-1])
        starts = np.flatnonzero(begins)
        return Traces(rows, self.correct[rows], starts, learner[starts[:-1]], skill[starts[:-1]])

    def mean_by_attempt(self, of_step: Array) -> Array:
        """An attempt with several skills has a step in the trace of each."""
        rows = self.traces.rows
        return np.bincount(rows, of_step, len(self)) / np.bincount(rows, minlength=len(self))

    def with_items_for_missing_skills(self) -> Practice:
        """The same attempts, where each that has no skill takes its item's id for one."""
        untagged = pc.index(self.skill.ids, UNTAGGED).as_py()
        if untagged < 0:
            return self
        item = len(self.skill.ids) + self.item.codes[self.tag_rows]
        codes = np.where(self.skill.codes == untagged, item, self.skill.codes)
        either = Coded.of(pa.concat_arrays([self.skill.ids, self.item.ids]))
        return replace(self, skill=Coded.of(either.column(either.codes[codes])))

    def last_times_us(self) -> Array:
        """The latest known time in each trace."""
        latest: Array = np.fmax.reduceat(self.time_us[self.traces.rows], self.traces.starts[:-1])
        return latest

    def summary(self, **columns: Array | pa.Array) -> pa.Table:
        """A row for each trace, with these columns among its own."""
        right, wrong = self.traces.totals()
        return pa.table(
            {
                "learner_id": self.learner.column(self.traces.learner),
                "skill_id": self.skill.column(self.traces.skill),
                **columns,
                "attempts": right + wrong,
                "correct": right,
                "recent_correct": self.traces.right_in_last(RECENT),
                "last_attempt_at": as_times(self.last_times_us()),
            }
        )


def as_times(time_us: Array) -> pa.Array:
    unknown = np.isnan(time_us)
    return pa.array(np.where(unknown, 0, time_us).astype(np.int64), TIME, mask=unknown)


def _tags(skill_ids: pa.Array | pa.ChunkedArray) -> tuple[Coded, Array]:
    counts = pc.list_value_length(skill_ids).fill_null(0).to_numpy()
    skill = Coded.of(pc.list_flatten(skill_ids))
    codes, rows = _distinct_tags(skill.codes, counts.astype(np.int64), len(skill.ids))
    extra = [] if counts.all() else [UNTAGGED]
    return Coded(codes, pa.concat_arrays([skill.ids, pa.array(extra, pa.string())])), rows


@kernel
def _distinct_tags(named: Array, counts: Array, skill_count: int) -> tuple[Array, Array]:
    """A skill that an attempt names twice counts once, and an attempt with none gets the one after the last."""
    most = len(named) + np.count_nonzero(counts == 0)
    codes, rows = np.empty(most, np.int32), np.empty(most, np.int32)
    last_row = np.full(skill_count, -1)
    read = written = 0
    for row in range(len(counts)):
        if counts[row] == 0:
            codes[written], rows[written] = skill_count, row
            written += 1
        for _ in range(counts[row]):
            skill = named[read]
            read += 1
            if last_row[skill] != row:
                codes[written], rows[written], last_row[skill] = skill, row, row
                written += 1
    return codes[:written], rows[:written]


@kernel
def grouped(codes: Array, count: int) -> tuple[Array, Array]:
    """A stable counting sort: the positions in order of their codes, and where each code's begin among them."""
    starts = np.zeros(count + 2, np.int64)
    for code in codes:
        starts[code + 2] += 1
    for code in range(count):
        starts[code + 2] += starts[code + 1]
    order = np.empty(len(codes), np.int32)
    for position, code in enumerate(codes):
        order[starts[code + 1]] = position
        starts[code + 1] += 1
    return order, starts[:-1]


@kernel
def _counts_before(correct: Array, starts: Array) -> tuple[Array, Array]:
    right, wrong = np.zeros(len(correct), np.int32), np.zeros(len(correct), np.int32)
    for trace in range(len(starts) - 1):
        for step in range(starts[trace], starts[trace + 1] - 1):
            right[step + 1] = right[step] + correct[step]
            wrong[step + 1] = wrong[step] + (not correct[step])
    return right, wrong
