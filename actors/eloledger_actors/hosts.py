"""Where shards run. A runtime hands in the processes, the clock and the threads; the logic is the same on all.

A host delivers calls in order and at most once. Whatever else happens, whether a call is lost, overtaken or never
answered, ends the host, and the supervisor starts another.
"""

import asyncio
import functools
import os
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, NamedTuple

from eloledger_actors.item_shard import ItemShard
from eloledger_actors.learner_shard import LearnerShard
from eloledger_actors.messages import Charter
from eloledger_actors.shard import Shard
from eloledger_ledger.store import FolderStore, Store
from eloledger_model.errors import EloledgerError

type Call = tuple[str, tuple[Any, ...]]
"""A shard's method, and its arguments."""

_POSTS_WAIT_SECONDS = 0.05


class ShardLostError(Exception):
    """The call may or may not have run, and the host is of no further use."""


class Whereabouts(NamedTuple):
    node: str
    pid: int


class Mailbox:
    """A shard's end of the line. It takes each numbered message once, and none out of turn."""

    def __init__(self, charter: Charter) -> None:
        self.shard: Shard = (LearnerShard if charter.name.kind == "learner" else ItemShard)(charter)
        self._expected = 0

    def receive(self, number: int, calls: list[Call]) -> Any:
        """Returns what the last call returned."""
        if number != self._expected:
            raise ShardLostError(f"message {number} came in place of {self._expected}")
        self._expected = -1  # A call that fails half way leaves the shard unfit for more.
        for method, arguments in calls[:-1]:
            self._call(method, arguments)
        self._expected = number + 1
        return self._call(*calls[-1])

    def _call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if method == "whereabouts":
            return Whereabouts(socket.gethostname(), os.getpid())
        try:
            return getattr(self.shard, method)(*arguments)
        except BaseException:
            if method != "commit":  # A commit changes nothing in the shard.
                self._expected = -1
            raise


class Host(ABC):
    """The coordinator's end of the line."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[BaseException] = self._loop.create_future()
        """Gives the reason."""
        self._sent = 0
        self._posted: list[Call] = []
        self._waiting: dict[asyncio.Future[Any], None] = {}
        self._flush: asyncio.Handle | None = None

    def ask(self, method: str, *arguments: Any) -> asyncio.Future[Any]:
        """Sends a call, whose arguments must not change. The answer is its result, its error, or `ShardLostError`."""
        answer = self._loop.create_future()
        if self.ended.done():
            _fail(answer, ShardLostError(self.ended.result()))
            return answer
        if self._flush:
            self._flush.cancel()
        calls, self._posted, self._flush = [*self._posted, (method, arguments)], [], None
        self._waiting[answer] = None
        self._sent += 1
        self._send(self._sent - 1, calls, lambda result, error: self._answer(answer, method, result, error))
        return answer

    def post(self, method: str, *arguments: Any) -> None:
        """Sends a call whose result is of no interest. It waits a moment, in case it can share the next message."""
        self._posted.append((method, arguments))
        self._flush = self._flush or self._send_posted_soon()

    def end(self, reason: BaseException) -> None:
        if not self.ended.done():
            self.ended.set_result(reason)
            for answer in self._waiting:
                if not answer.done():
                    _fail(answer, ShardLostError(reason))
            self._stop()

    def _send_posted_soon(self) -> asyncio.Handle:
        return self._loop.call_later(_POSTS_WAIT_SECONDS, self._send_posted)

    def _send_posted(self) -> None:
        if self._posted:
            method, arguments = self._posted.pop()
            self.ask(method, *arguments)

    def _answer(self, answer: asyncio.Future[Any], method: str, result: Any, error: BaseException | None) -> None:
        self._waiting.pop(answer, None)
        if not answer.done():
            if error is None:
                answer.set_result(result)
            else:
                _fail(answer, error)
        if error is not None and not (method == "commit" and isinstance(error, EloledgerError)):
            self.end(error)

    @abstractmethod
    def _send(self, number: int, calls: list[Call], reply: Callable[[Any, BaseException | None], None]) -> None:
        """Gets the message to the mailbox, and its result or error to `reply`, on the event loop."""

    @abstractmethod
    def _stop(self) -> None:
        """Tries to stop the shard. Nothing depends on success."""


def _fail(answer: asyncio.Future[Any], error: BaseException) -> None:
    answer.set_exception(error)
    answer.exception()  # It may go unread.


class LocalHost(Host):
    def __init__(self, charter: Charter) -> None:
        super().__init__()
        self._mailbox = Mailbox(charter)

    def _send_posted_soon(self) -> asyncio.Handle:
        """Two rounds of the loop on, the turn's caller has been answered, and this is done while they wake."""
        return self._loop.call_soon(self._loop.call_soon, self._send_posted)

    def _send(self, number: int, calls: list[Call], reply: Callable[[Any, BaseException | None], None]) -> None:
        try:
            result = self._mailbox.receive(number, calls)
        except Exception as error:
            reply(None, error)
        else:
            reply(result, None)

    def _stop(self) -> None:
        del self._mailbox


class Runtime:
    """The local runtime, in which shards share the caller's process. Other runtimes start from it."""

    def spawn(self, charter: Charter) -> Host:
        return LocalHost(charter)

    def now_ns(self) -> int:
        return time.time_ns()

    def offload[T](self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        """Runs slow work beside the event loop."""
        return asyncio.to_thread(work, *arguments)

    async def write_log[T](self, store: Store, work: Callable[..., T], *arguments: Any) -> T:
        """`offload`, for work on a log. A disk syncs in less time than a thread takes to wake, and hand back."""
        return work(*arguments) if isinstance(store, FolderStore) else await self.offload(work, *arguments)

    @functools.cached_property
    def beside(self) -> Executor:
        """Writes the parts of a large commit."""
        return ThreadPoolExecutor(2, "eloledger-log")

    def on_every_machine(self, work: Callable[[], None]) -> None:
        """Does work wherever a shard may have kept its cache. This blocks, so it is for `offload`."""
        work()

    def check_room(self, shards: int) -> None:
        """Raises `InputError` if this many shards cannot be held."""
