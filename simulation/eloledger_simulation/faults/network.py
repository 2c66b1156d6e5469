"""The simulated runtime: each shard is a process, behind a network that loses, repeats and reorders messages."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, Future
from typing import Any

from eloledger_actors.hosts import Call, Host, Mailbox, Runtime, ShardLostError
from eloledger_actors.messages import Charter
from eloledger_ledger.store import Store
from eloledger_simulation.faults.world import Process, World

_TIMEOUT_SECONDS = 4
_LATENCY_SECONDS = 0.0005


class SimulatedRuntime(Runtime):
    def __init__(self, world: World) -> None:
        self.world = world
        self.fault_rate = world.rate(0.01)
        self.faults: list[BaseException] = []
        """What shards raised."""
        self.clock_error_ns = 0
        self.beside = _AtOnce()
        self._messages = 0

    def spawn(self, charter: Charter) -> Host:
        return _SimulatedHost(self, charter)

    def now_ns(self) -> int:
        return 10**18 + int(self.world.time() * 1e9) + self.clock_error_ns

    def offload[T](self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return self.world.run_blocking(work, *arguments)

    async def write_log[T](self, store: Store, work: Callable[..., T], *arguments: Any) -> T:
        return await self.offload(work, *arguments)

    def transmit(self, to: Process | None, what: str, deliver: Callable[[], object]) -> None:
        world = self.world
        if not world.strikes(self.fault_rate, f"loses {what}"):
            for _ in range(2 if world.strikes(self.fault_rate, f"repeats {what}") else 1):
                late = world.random.expovariate(1) if world.strikes(self.fault_rate, f"delays {what}") else 0
                # Timers that fall due together may run in any order, so each message is a little later than the last.
                self._messages += 1
                world.call_later(_LATENCY_SECONDS + self._messages * 1e-8 + late, deliver, context=world.inside(to))


class _AtOnce(Executor):
    """Stands in for the thread that writes a large commit's parts."""

    def submit[T](self, work: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        done: Future[T] = Future()
        done.set_result(work(*arguments, **keywords))
        return done


class _SimulatedHost(Host):
    def __init__(self, runtime: SimulatedRuntime, charter: Charter) -> None:
        super().__init__()
        self._runtime, self._world = runtime, runtime.world
        self._owner, self._process = self._world.current, self._world.spawn(str(charter.name))
        self._mailbox, self._busy = Mailbox(charter), asyncio.Lock()

    def _send(self, number: int, calls: list[Call], reply: Callable[[Any, BaseException | None], None]) -> None:
        what = f"{'+'.join(method for method, _ in calls)} for {self._process.name}"
        timeout = self._world.call_later(_TIMEOUT_SECONDS, self.end, ShardLostError(f"no answer to {what}"))

        async def serve() -> None:
            result, error = None, None
            async with self._busy:
                try:
                    result = await self._world.run_blocking(self._mailbox.receive, number, calls)
                except Exception as raised:
                    error = raised
                    self._runtime.faults.append(raised)

            def answer() -> None:
                timeout.cancel()
                reply(result, error)

            self._runtime.transmit(self._owner, f"the answer to {what}", answer)

        self._runtime.transmit(self._process, what, lambda: self._world.create_task(serve()))

    def _stop(self) -> None:
        if not self._world.strikes(0.5, f"fails to stop {self._process.name}"):
            self._process.dead = True
