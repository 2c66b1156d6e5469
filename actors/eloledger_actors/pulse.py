"""How the coordinator's tasks wait for one another."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


class Pulse:
    """Whoever changes what another task may be waiting for calls `beat`."""

    def __init__(self) -> None:
        self.trouble: BaseException | None = None
        """Why nothing can be committed at present. Those who would have to wait get this instead."""
        self._waiters: list[asyncio.Future[None]] = []
        self._tasks: dict[asyncio.Task[None], None] = {}

    def beat(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    def set_trouble(self, trouble: BaseException | None) -> None:
        self.trouble = trouble
        self.beat()

    async def until(self, condition: Callable[[], object], *, patient: bool = False) -> None:
        """A patient task waits through trouble."""
        while not condition():
            if self.trouble and not patient:
                raise self.trouble.with_traceback(None)
            self._waiters.append(asyncio.get_running_loop().create_future())
            await self._waiters[-1]

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs work in the background until it ends, or until `stop`."""
        task = asyncio.create_task(work)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        return task

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
