"""A client's line to a ledger's keeper. Every call is safe to repeat, so one that may have been lost is sent again,
and a restart, a reshard or a roll-over is only a delay.
"""

import asyncio
import time
from typing import Any, cast

import ray

from eloledger_actors.on_ray import wire
from eloledger_actors.on_ray.keeper import find_keeper
from eloledger_actors.packing import unpack
from eloledger_actors.session import Work
from eloledger_model.errors import UnavailableError

PATIENCE_SECONDS = 60.0
"""Once the engine has been away for this long, calls fail at once until it is back."""

_RETRY_SECONDS = 0.2
_STOPPED = "it has been stopped. `eloledger cluster start` starts it."


class Line:
    def __init__(self, ledger: str) -> None:
        self._ledger = ledger
        self._finding: asyncio.Task[Any] | None = None
        self._away_since: float | None = None
        self._last_missed = 0.0

    async def call[T](self, work: Work[T], *, patient: bool = True) -> T:
        packed = wire.pack(work)
        while isinstance(answer := await self._send(packed), str):
            if self._away_seconds() > PATIENCE_SECONDS or not patient:
                raise UnavailableError(f"The engine of {self._ledger} is away: {answer}")
            await asyncio.sleep(_RETRY_SECONDS)
        self._away_since = None
        result, error = unpack(answer)
        if error:
            raise error
        return cast(T, result)

    def _away_seconds(self) -> float:
        now = time.monotonic()
        if self._away_since is None or now > self._last_missed + PATIENCE_SECONDS:  # It may have been back since.
            self._away_since = now
        self._last_missed = now
        return now - self._away_since

    async def _send(self, work: bytes) -> bytes | str:
        finding = self._finding = self._finding or asyncio.create_task(asyncio.to_thread(find_keeper, self._ledger))
        try:
            if keeper := await finding:
                return cast(bytes | str, await asyncio.wrap_future(keeper.run.remote(wire.BUILD, work).future()))
            reason = _STOPPED
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.ActorDiedError:  # Ray restarts it after anything but a stop.
            reason = _STOPPED
        except ray.exceptions.RayError as error:
            reason = str(error)
        if self._finding is finding:
            self._finding = None
        return reason
