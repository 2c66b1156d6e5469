"""Simulated time and processes. A process can be killed or paused between any two callbacks or disk operations."""

import asyncio
import contextvars
import random
import re
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import greenlet

_LONG_PAUSE_SECONDS = 12


class Killed(BaseException):
    """Unwinds the code of a dead process. Whatever it still tries to do to the disk raises this again."""


class Process:
    def __init__(self, name: str) -> None:
        self.name = name
        self.dead = False
        self.backlog: list[asyncio.Handle] | None = None
        """While the process is paused: what it would have run."""


_process: contextvars.ContextVar[Process | None] = contextvars.ContextVar("process", default=None)


class World(asyncio.BaseEventLoop):
    """An event loop that jumps to its next timer instead of waiting for it."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.random = random.Random(seed)
        self.calm = False
        """Once set, nothing more goes wrong."""
        self.story: list[str] = []
        self.processes: list[Process] = []
        self.crash_rate = self.rate(0.004)
        self.pause_rate = self.rate(0.004)
        self._now = 0.0
        self._selector = self
        self._unwinding = False
        self._tasks: list[asyncio.Task[Any]] = []
        self._workers: list[Any] = []

    def rate(self, highest: float) -> float:
        """How often one kind of fault strikes in this world. Each is absent from half of them."""
        return self.random.choice([0, 0, highest / 4, highest])

    def strikes(self, rate: float, what: str) -> bool:
        if self.calm or self.random.random() >= rate:
            return False
        self.tell(what)
        return True

    def tell(self, what: str) -> None:
        what = re.sub("[0-9a-f]{32}", "draft", what)  # The one thing that the seed does not decide.
        self.story.append(f"{self._now:9.4f}  {self.current.name if self.current else '':<24} {what}")

    @property
    def current(self) -> Process | None:
        return _process.get()

    def spawn(self, name: str) -> Process:
        self.processes.append(Process(f"{name}#{len(self.processes)}"))
        return self.processes[-1]

    def inside(self, process: Process | None) -> contextvars.Context:
        context = contextvars.Context()
        context.run(_process.set, process)
        return context

    def pause(self, process: Process, seconds: float) -> None:
        def wake() -> None:
            backlog, process.backlog = process.backlog or [], None
            self._ready.extend(backlog)  # type: ignore[attr-defined]

        if process.backlog is None:
            process.backlog = []
            self.call_later(seconds, wake, context=self.inside(None))

    def run_blocking[T](self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """Runs ordinary code as if on a thread of the current process. Others get to run at each of its `step`s."""
        outcome: asyncio.Future[T] = self.create_future()

        def run() -> None:
            with suppress(Killed, asyncio.InvalidStateError):  # Whoever waited may have been cancelled.
                try:
                    result = work(*arguments)
                except Exception as error:
                    outcome.set_exception(error)
                else:
                    outcome.set_result(result)

        worker = greenlet.greenlet(run, self._main)
        worker.gr_context = contextvars.copy_context()
        self._workers.append(worker)
        self.call_soon(worker.switch)
        return outcome

    def step(self, what: str, *, delicate: bool = False) -> None:
        """Comes before each disk operation. Faults favour the delicate ones, which are few."""
        process, weight = self.current, 6 if delicate else 0.5
        if process and greenlet.getcurrent() is not self._main and not process.dead:
            if self.strikes(self.crash_rate * weight, f"crashes before: {what}"):
                process.dead = True
            else:
                if self.strikes(self.pause_rate * weight, f"is paused before: {what}"):
                    self.pause(process, self.random.uniform(0, _LONG_PAUSE_SECONDS))
                self.call_later(self.random.expovariate(2000), greenlet.getcurrent().switch)
                self._main.switch()
        if process and process.dead:
            raise Killed

    def run[T](self, main: Coroutine[Any, Any, T]) -> T:
        self._main = greenlet.getcurrent()
        try:
            return self.run_until_complete(main)
        finally:
            self._unwind()
            self.close()

    def _unwind(self) -> None:
        """Ends everything now, or the garbage collector would do it in the middle of another run."""
        self._unwinding = True
        self.set_exception_handler(lambda *_: None)
        for process in self.processes:
            process.dead = True
            self._ready.extend(process.backlog or [])  # type: ignore[attr-defined]
            process.backlog = None
        while unfinished := [task for task in self._tasks if not task.done()]:
            for task in unfinished:
                task.cancel()
            self.call_soon(self.stop)
            self.run_forever()
        for worker in filter(None, self._workers):
            worker.throw(Killed)

    # What follows is asyncio's own interface.

    def time(self) -> float:
        return self._now

    def select(self, timeout: float | None) -> list[Any]:
        assert timeout is not None, "everything is waiting, and nothing will happen"
        self._now += timeout
        return []

    def _process_events(self, events: list[Any]) -> None:
        pass

    def create_task(self, *arguments: Any, **keywords: Any) -> asyncio.Task[Any]:
        self._tasks.append(super().create_task(*arguments, **keywords))
        return self._tasks[-1]

    def call_soon(self, callback: Any, *arguments: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        return super().call_soon(self._if_running, callback, arguments, context=context)

    def call_at(self, when: float, callback: Any, *arguments: Any, context: Any = None) -> Any:  # type: ignore[override]
        def unless_cancelled() -> None:  # It may be cancelled while it waits out a pause.
            if not timer.cancelled():
                callback(*arguments)

        timer = super().call_at(when, self._if_running, unless_cancelled, (), context=context)
        return timer

    def _if_running(self, callback: Any, arguments: tuple[Any, ...]) -> None:
        process = self.current
        if process is None or self._unwinding or not (process.dead or process.backlog is not None):
            callback(*arguments)
            return
        if process.backlog is None:
            process.backlog = []
        held = asyncio.Handle(self._if_running, (callback, arguments), self, contextvars.copy_context())
        process.backlog.append(held)
