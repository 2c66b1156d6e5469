"""An open ledger as ordinary code sees it: a coordinator on a thread of its own, which any thread may call."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import Any, NamedTuple, cast

import uvloop

from eloledger_actors.coordinator import Coordinator, Setup, agreed_settings
from eloledger_actors.hosts import Runtime
from eloledger_model.errors import InputError

type Work[T] = Callable[[Coordinator], Coroutine[Any, Any, T]]

RUNTIMES = ("ray", "local")


class _Outcome(NamedTuple):
    result: Any
    error: BaseException | None

    def unwrap(self) -> Any:
        if self.error:
            raise self.error
        return self.result

    def settle(self, call: Future[Any]) -> None:
        if self.error:
            call.set_exception(self.error)
        else:
            call.set_result(self.result)


class Session:
    _loop: asyncio.AbstractEventLoop
    _closed: bool
    _closing: threading.Lock

    def __init__(self, setup: Setup, runtime: str | Runtime) -> None:
        with ExitStack() as held:
            chosen = _runtime_named(runtime, setup, held) if isinstance(runtime, str) else runtime
            self._begin(setup, held)
            self._coordinator = asyncio.run_coroutine_threadsafe(Coordinator.open(setup, chosen), self._loop).result()
            self._held = held.pop_all()

    def start[T](self, work: Work[T], *, keep_order: bool = False) -> Future[T]:
        """The work runs to its end whatever becomes of the caller, so the future cannot be cancelled.

        With `keep_order`, no later call of this session reaches the coordinator before it.
        """
        call: Future[T] = Future()
        call.set_running_or_notify_cancel()
        self._send(work, keep_order, lambda outcome: outcome.settle(call))
        return call

    def run[T](self, work: Work[T]) -> T:
        """`start`, and wait for the result."""
        outcomes: SimpleQueue[_Outcome] = SimpleQueue()
        self._send(work, False, outcomes.put)
        return cast(T, outcomes.get().unwrap())

    async def call[T](self, work: Work[T]) -> T:
        """`run`, for a caller on an event loop of its own."""
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[_Outcome] = loop.create_future()

        def deliver(it: _Outcome) -> None:
            if not outcome.cancelled():
                outcome.set_result(it)

        def reply(it: _Outcome) -> None:
            with suppress(RuntimeError):  # That loop may have closed meanwhile.
                loop.call_soon_threadsafe(deliver, it)

        self._send(work, False, reply)
        return cast(T, (await outcome).unwrap())

    def on_alarm(self, handler: Callable[[str], object], name: str | None) -> None:
        async def attach(coordinator: Coordinator) -> None:
            coordinator.alarms.handle(name, lambda alarm: _on_a_thread(handler, alarm))

        self.run(attach)

    def close(self) -> None:
        """Lets the calls that have begun finish first."""
        if self._closed:
            return
        with self._held:
            self._stop_alarms()  # Their handlers may still make calls.
            with self._closing:
                self._closed = True
            asyncio.run_coroutine_threadsafe(self._finish_calls(), self._loop).result()
            self._end()

    def _begin(self, setup: Setup, held: ExitStack) -> None:
        self.setup = setup
        self._calls: set[asyncio.Task[None]] = set()
        self._closed, self._closing = False, threading.Lock()
        self._loop = _start_loop(held)

    def _stop_alarms(self) -> None:
        self.run(lambda coordinator: coordinator.alarms.stop())

    def _end(self) -> None:
        asyncio.run_coroutine_threadsafe(self._coordinator.close(), self._loop).result()

    async def _perform[T](self, work: Work[T], keep_order: bool) -> T:
        """Here every call keeps its order."""
        return await work(self._coordinator)

    def _send[T](self, work: Work[T], keep_order: bool, reply: Callable[[_Outcome], None]) -> None:
        with self._closing:
            if self._closed:
                raise InputError(f"{self.setup.store} has been closed.")
            self._loop.call_soon_threadsafe(self._accept, self._serve(work, keep_order, reply))

    def _accept(self, serving: Coroutine[Any, Any, None]) -> None:
        self._calls.add(self._loop.create_task(serving))

    async def _serve[T](self, work: Work[T], keep_order: bool, reply: Callable[[_Outcome], None]) -> None:
        try:
            outcome = _Outcome(await self._perform(work, keep_order), None)
        except BaseException as error:
            outcome = _Outcome(None, error)
        self._calls.discard(asyncio.current_task())
        reply(outcome)

    async def _finish_calls(self) -> None:
        await asyncio.gather(*self._calls)


async def _on_a_thread(handler: Callable[[str], object], alarm: str) -> None:
    await asyncio.to_thread(handler, alarm)


def _runtime_named(name: str, setup: Setup, held: ExitStack) -> Runtime:
    if name not in RUNTIMES:
        raise InputError(f"There is no runtime {name!r}. The runtimes are {', '.join(RUNTIMES)}.")
    if setup.topology.actor_per_learner and name != "ray":
        raise InputError("An actor for each learner needs the Ray runtime.")
    return _start_ray(setup, held) if name == "ray" else Runtime()


def _start_ray(setup: Setup, held: ExitStack) -> Runtime:
    from eloledger_actors.on_ray.embedded import embedded_ray

    # Ray takes seconds to start, so whatever can be refused is refused before.
    agreed_settings(setup.store, setup.settings)
    with setup.store.lock():
        pass
    held.enter_context(embedded_ray())
    from eloledger_actors.on_ray.runtime import RayRuntime

    return RayRuntime()


def _start_loop(held: ExitStack) -> asyncio.AbstractEventLoop:
    loop = uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="eloledger", daemon=True)
    thread.start()
    held.callback(loop.close)
    held.callback(thread.join)
    held.callback(loop.call_soon_threadsafe, loop.stop)
    return loop
