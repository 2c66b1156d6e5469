"""The job that every peer is given.

An attempt has the design's nine inputs and 26-character ids. By default 10,000 learners answer 1,000 items of one
skill at random, so that each attempt updates one learner and one item, as it does in the peers.
"""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import eloledger

BATCH_ROWS = 65_536

_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


def ids(prefix: str, numbers: np.ndarray, width: int = 26) -> pa.Array:
    """Text that sorts as the numbers do."""
    digits = pc.utf8_lpad(pa.array(numbers).cast(pa.string()), width - len(prefix), "0")
    return pc.binary_join_element_wise(prefix, digits, "")


def uuids(random: np.random.Generator, count: int) -> pa.Array:
    text = _HEX[random.integers(0, 16, (count, 36), np.uint8)]
    text[:, [8, 13, 18, 23]] = ord("-")
    return pa.array(text.view("S36").ravel()).cast(pa.string())


@functools.cache
def _names(count: int) -> pa.Array:
    return uuids(np.random.default_rng([count, 1]), count)


@dataclass(frozen=True)
class Workload:
    learners: int = 10_000
    items: int = 1000
    skills: int = 1
    run_length: int = 1
    """How many attempts in a row one learner makes."""
    skills_per_item: int = 1
    random_ids: bool = False
    """Attempts, learners and items have UUIDs, in place of ids that ascend."""

    def batch(self, first: int, count: int) -> pa.Table:
        random, numbers = np.random.default_rng(first), np.arange(first, first + count)
        learners = random.integers(0, self.learners, -(-count // self.run_length)).repeat(self.run_length)[:count]
        items, each = random.integers(0, self.items, count), self.skills_per_item
        skills = ids("skill-", (items[:, None] + np.arange(each)).ravel() % self.skills, 12)
        return pa.table(
            {
                "attempt_id": uuids(random, count) if self.random_ids else ids("A", numbers),
                "learner_id": _names(self.learners).take(learners) if self.random_ids else ids("L", learners),
                "item_id": _names(self.items).take(items) if self.random_ids else ids("I", items),
                "correct": random.random(count) < 0.75,
                "skill_ids": pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * each, skills),
                "timestamp": pa.array(1_800_000_000_000_000 + 1000 * numbers, pa.timestamp("us", "UTC")),
                "response_time_ms": random.integers(300, 20_000, count).astype(np.float64),
                "time_limit_ms": np.full(count, 20_000.0),
                "input_method": pa.repeat("keypad", count),
                "hint_used": random.random(count) < 0.02,
                "sequence_index_in_session": numbers % 20,
            }
        )

    def batches(self, rows: int, size: int) -> Iterator[pa.Table]:
        return (self.batch(first, min(size, rows - first)) for first in range(0, rows, size))


def submit_all(engine: eloledger.Engine, batches: Iterable[object]) -> None:
    """Ends only when every row is sealed."""
    for batch in batches:
        engine.submit(batch)
    engine.head()


def warm_up(engine: eloledger.Engine, workload: Workload, size: int, batches: int = 8) -> int:
    """Submits attempts whose ids no other batch has, and returns how many."""
    submit_all(engine, (workload.batch(10**12 + number * size, size) for number in range(batches)))
    return batches * size
