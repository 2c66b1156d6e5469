"""Decides which turns may overlap: those with no learner in common. The others go in the order in which they came.

Items need no such check, because each lane has items of its own and takes one turn at a time.
"""

import numpy as np

from eloledger_actors.pulse import Pulse
from eloledger_model.state import Array


class Gates:
    def __init__(self, pulse: Pulse) -> None:
        self._pulse = pulse
        self._claims: list[Claim] = []

    def closed(self, learners: Array | None = None) -> Claim:
        """Waits for the turns ahead that touch these learners, and holds back those behind. None means everyone."""
        return Claim(self._pulse, self._claims, learners)


class Claim:
    def __init__(self, pulse: Pulse, claims: list[Claim], learners: Array | None) -> None:
        self._pulse, self._claims, self._learners = pulse, claims, learners

    async def __aenter__(self) -> None:
        ahead = list(filter(self._overlaps, self._claims))
        self._claims.append(self)
        try:
            # A turn that was left in doubt still has its loans, so trouble keeps every gate shut.
            await self._pulse.until(lambda: not (self._pulse.trouble or any(map(self._claims.__contains__, ahead))))
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._claims.remove(self)
        self._pulse.beat()

    def _overlaps(self, other: Claim) -> bool:
        if self._learners is None or other._learners is None:
            return True
        return bool(np.isin(self._learners["owner"], other._learners["owner"]).any())
