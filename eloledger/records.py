"""The small records that the Python API returns."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

type Location = str | os.PathLike[str]

type Progress = Callable[[int, int], None]
"""Is told how many rows have just been done, and how many there are in all."""


def quiet(done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True)
class NextItem:
    learner_id: str
    item_id: str
    p_correct: float
    selection: str
    """Why it was chosen. Send it back with the attempt."""
    in_band: bool
    """False if the bank has nothing that this learner would get right 70–80% of the time."""
    time_limit_ms: float | None
    """None if the item has no limit, or if this learner plays untimed."""


@dataclass(frozen=True)
class Learner:
    learner_id: str
    rating: float
    standard_error: float
    provisional: bool
    attempts: int


@dataclass(frozen=True)
class Answered:
    result: dict[str, Any]
    next_item: NextItem | None


@dataclass(frozen=True)
class Summary:
    """A whole ledger, in brief."""

    attempts: int
    learners: int
    items: int
    digest: str
    head: str
