"""Shards as Ray actors. Ray is asked for no retries and no restarts: the supervisor does both, and does them safely."""

import asyncio
import itertools
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from eloledger_actors import sockets
from eloledger_actors.hosts import Call, Host, Mailbox, Runtime, ShardLostError
from eloledger_actors.messages import Charter
from eloledger_actors.on_ray import check_actors, room_for_actors, wire
from eloledger_actors.packing import pack, unpack

_PING_EVERY_SECONDS = 0.25
_SILENT_PINGS = 10
"""A shard that leaves a ping unanswered for this many intervals is taken for dead."""
_SILENT_PINGS_AT_START = 240
"""A process takes a while to start, but one on a node that is cut off never does."""


class ShardActor:
    def __init__(self, charter: Charter, build: str | None) -> None:
        if build:  # Another version may have been installed since the coordinator started.
            wire.check_build(build)
        self._mailbox = Mailbox(charter)

    def receive(self, message: bytes) -> bytes:
        return pack(self._answer(unpack(message)))

    def serve(self, path: str) -> None:
        sockets.serve(path, self._answer)

    def _answer(self, message: tuple[int, list[Call]]) -> tuple[Any, Exception | None]:
        try:
            return self._mailbox.receive(*message), None
        except Exception as error:
            error.add_note(traceback.format_exc())
            return None, error

    @ray.method(concurrency_group="ping")
    def ping(self) -> None:
        """Answered on a thread of its own, so that a busy shard is not mistaken for a dead one."""


_OPTIONS: dict[str, Any] = {"num_cpus": 0, "concurrency_groups": {"ping": 1}, "enable_task_events": False}
_RemoteShard: Any = ray.remote(**_OPTIONS)(ShardActor)


class RayHost(Host):
    def __init__(self, charter: Charter, node_id: str, name: str | None = None, build: str | None = None) -> None:
        super().__init__()
        placement = NodeAffinitySchedulingStrategy(node_id, soft=False)
        self._actor = _RemoteShard.options(scheduling_strategy=placement, name=name).remote(charter, build)
        self._watch = asyncio.create_task(self._end_when_silent())

    def _send(self, number: int, calls: list[Call], reply: Callable[[Any, BaseException | None], None]) -> None:
        def deliver(done: asyncio.Future[Any]) -> None:
            reply(*((None, ShardLostError(done.exception())) if done.exception() else unpack(done.result())))

        asyncio.wrap_future(self._actor.receive.remote(pack((number, calls))).future()).add_done_callback(deliver)

    def _stop(self) -> None:
        self._watch.cancel()
        with suppress(Exception):
            ray.kill(self._actor)

    def _worth_pinging(self) -> bool:
        return True

    async def _end_when_silent(self) -> None:
        try:
            for patience in itertools.chain([_SILENT_PINGS_AT_START], itertools.repeat(_SILENT_PINGS)):
                pong = asyncio.wrap_future(self._actor.ping.remote().future())
                pong.add_done_callback(lambda done: done.exception())  # It may go unread.
                # Counted in steps, so that a pause of this process does not count against the shard.
                for _ in range(patience):
                    await asyncio.sleep(_PING_EVERY_SECONDS)
                    if pong.done():
                        break
                else:
                    raise TimeoutError("it has stopped answering")
                pong.result()
                while not self._worth_pinging():
                    await asyncio.sleep(_PING_EVERY_SECONDS)
        except Exception as error:
            self.end(ShardLostError(error))


class NearHost(RayHost):
    """For a shard on this machine. Ray starts it, watches it and ends it, and its messages take a shorter way."""

    def __init__(self, charter: Charter) -> None:
        super().__init__(charter, ray.get_runtime_context().get_node_id())
        self._line = sockets.Line(self._lose)
        serving = asyncio.wrap_future(self._actor.serve.remote(self._line.path).future())
        serving.add_done_callback(lambda done: self._lose(done.exception()))

    def _send(self, number: int, calls: list[Call], reply: Callable[[Any, BaseException | None], None]) -> None:
        self._line.send((number, calls), lambda answer: reply(*answer))

    def _stop(self) -> None:
        self._line.close()
        super()._stop()

    def _worth_pinging(self) -> bool:
        """A shard that dies closes its line, and one that hangs matters only once it is waited for."""
        return bool(self._waiting)

    def _lose(self, cause: BaseException | None = None) -> None:
        self.end(ShardLostError(cause or "its line has closed"))


class RayRuntime(Runtime):
    """Shards run on this machine, which is the one that is known to see the ledger's folder."""

    def __init__(self) -> None:
        self._room = room_for_actors()

    def check_room(self, shards: int) -> None:
        check_actors(shards, self._room)

    def spawn(self, charter: Charter) -> Host:
        return NearHost(charter)
