"""Decides which turns may overlap: those with no learner in common. The others go in the order in which they came.

Items need no such check, because each lane has items of its own and takes one turn at a time.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import numpy as np

from eloledger_actors.pulse import Pulse
from eloledger_model.state import Array


@dataclass(eq=False)
class _Claim:
    learners: Array | None

    def overlaps(self, other: "_Claim") -> bool:
        if self.learners is None or other.learners is None:
            return True
        return bool(np.isin(self.learners["owner"], other.learners["owner"]).any())


class Gates:
    def __init__(self, pulse: Pulse) -> None:
        self._pulse = pulse
        self._claims: list[_Claim] = []

    @asynccontextmanager
    async def closed(self, learners: Array | None = None) -> AsyncIterator[None]:
        """Waits for the turns ahead that touch these learners, and holds back those behind. None means everyone."""
        claim = _Claim(learners)
        ahead = [other for other in self._claims if other.overlaps(claim)]
        self._claims.append(claim)
        try:
            # A turn that was left in doubt still has its loans, so trouble keeps every gate shut.
            await self._pulse.until(lambda: not (self._pulse.trouble or any(map(self._claims.__contains__, ahead))))
            yield
        finally:
            self._claims.remove(claim)
            self._pulse.beat()
