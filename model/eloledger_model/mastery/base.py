"""What every model offers. A fitted model is its name and a few tables, so all are shown and stored the same way."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import pyarrow as pa

from eloledger_model.mastery.practice import Practice
from eloledger_model.state import Array

type Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""Like `map`, but free to do the jobs side by side."""

RESTARTS = 5


class Effort(NamedTuple):
    seed: int = 0
    restarts: int = RESTARTS
    spread: Spread = map


@dataclass(frozen=True)
class Model(ABC):
    name: str
    tables: dict[str, pa.Table]

    @classmethod
    @abstractmethod
    def fit(cls, name: str, practice: Practice, effort: Effort) -> Self:
        """The same attempts and seed give the same tables, however the work is spread."""

    @abstractmethod
    def predict(self, practice: Practice) -> Array:
        """Each attempt's chance of being correct, given only its learner's earlier attempts in `practice`."""

    @abstractmethod
    def mastery(self, practice: Practice) -> pa.Table:
        """Where each trace stands after its last attempt: `Practice.summary`, with `mastery` and `p_correct`."""
