"""Keeps one live host for each shard. A host that ends is replaced, and callers see only the delay.

The old self is fenced by being forgotten: nothing is sent to it, and no answer of its is read. All that it could
still write is a frame that it was given, and that frame is committed whatever happens.
"""

import asyncio
import itertools
import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from eloledger_actors.hosts import Host, Runtime, ShardLostError, Whereabouts
from eloledger_actors.messages import Charter
from eloledger_actors.pulse import Pulse
from eloledger_actors.topology import ShardName
from eloledger_model.errors import UnavailableError

_PATIENCE_STARTS = 12
"""After this many failed starts in a row, callers get an error instead of waiting. Starts go on."""

_HURRY_SECONDS = 0.1

_log = logging.getLogger("eloledger")


class Post:
    """A shard's place, and whoever holds it now."""

    def __init__(self, name: ShardName) -> None:
        self.name = name
        self.host: Host | None = None
        self.whereabouts: Whereabouts | None = None
        """Known once the host has caught up."""
        self.failure: BaseException | None = None
        self.loans = 0
        self.restarts = 0
        self.late = False
        """Whether a hurried turn has given up on it, and it has still not answered."""

    @property
    def alive(self) -> bool:
        return self.host is not None and not self.host.ended.done()

    @property
    def ready(self) -> bool:
        return self.alive and self.whereabouts is not None

    @property
    def prompt(self) -> bool:
        return not self.late and self.ready


class Supervisor:
    def __init__(self, runtime: Runtime, pulse: Pulse, charter: Callable[[ShardName, int], Charter]) -> None:
        self.posts: dict[ShardName, Post] = {}
        self._runtime, self._pulse, self._charter = runtime, pulse, charter
        self._lives = itertools.count()

    def start(self, names: Iterable[ShardName]) -> None:
        if new := [name for name in dict.fromkeys(names) if name not in self.posts]:
            self._runtime.check_room(len(self.posts) + len(new))
            for name in new:
                self.posts[name] = Post(name)
                self._pulse.start(self._keep(self.posts[name]))

    def settled(self, names: Iterable[ShardName]) -> bool:
        """Whether there is no point in waiting for these: all are ready, or one has failed."""
        posts = [self.posts[name] for name in names]
        return all(post.prompt for post in posts) or any(post.failure for post in posts)

    @property
    def all_prompt(self) -> bool:
        return all(post.prompt for post in self.posts.values())

    async def hurry(self, answers: dict[ShardName, asyncio.Future[Any]]) -> None:
        """Raises `ShardLostError` unless these come soon. Turns then pass over the slow shards until they answer."""
        if waiting := [answer for answer in answers.values() if not answer.done()]:
            await asyncio.wait(waiting, timeout=_HURRY_SECONDS)
            late = {name: answer for name, answer in answers.items() if not answer.done()}
            for name, answer in late.items():
                self.posts[name].late = True
                answer.add_done_callback(partial(self._excuse, self.posts[name]))
            if late:
                raise ShardLostError(f"{min(late)} is slow to answer")

    def host(self, name: ShardName) -> Host:
        """The shard's host, which has caught up."""
        post = self.posts[name]
        if post.failure:
            raise post.failure.with_traceback(None)
        if not (post.ready and post.host):
            raise ShardLostError(f"{name} is starting")
        return post.host

    async def ask(self, calls: dict[ShardName, tuple[Any, ...]]) -> list[Any]:
        """Makes calls that change no state, all at one moment, and again if a shard is lost."""
        while True:
            await self._pulse.until(lambda: self.settled(calls))
            try:
                hosts = [self.host(name) for name in calls]
                answers = [host.ask(*call) for host, call in zip(hosts, calls.values(), strict=True)]
                return [await answer for answer in answers]
            except ShardLostError:
                continue

    async def committer(self, preferred: ShardName | None) -> tuple[ShardName, Host]:
        """Any living item shard can commit, so a turn never has to wait for one to catch up."""
        posts = [post for post in self.posts.values() if post.name.kind == "item"]
        await self._pulse.until(lambda: any(post.alive or post.failure for post in posts), patient=True)
        best = max(posts, key=lambda post: (post.prompt, post.alive, post.name == preferred))
        if not (best.alive and best.host):
            raise UnavailableError(f"No item shard can be started: {[post.failure for post in posts]}")
        return best.name, best.host

    def end_all(self, reason: str) -> None:
        for post in self.posts.values():
            if post.host:
                post.host.end(ShardLostError(reason))

    def _excuse(self, post: Post, _: object) -> None:
        post.late = False
        self._pulse.beat()

    async def _keep(self, post: Post) -> None:
        failed_starts = 0
        while True:
            post.whereabouts = None
            try:
                post.host = self._runtime.spawn(self._charter(post.name, next(self._lives)))
                self._pulse.beat()
                await self._catch_up(post, post.host)
            except Exception as error:
                failed_starts += 1
                if not isinstance(error, ShardLostError):
                    post.failure = error
                elif failed_starts >= _PATIENCE_STARTS:
                    post.failure = UnavailableError(f"{post.name} does not start: {error}")
                self._pulse.beat()
                await asyncio.sleep(min(0.01 * 2 ** min(failed_starts, 10), 5))
            else:
                failed_starts, post.failure = 0, None
                self._pulse.beat()
                _log.info("%s ended, and is being replaced: %s", post.name, await asyncio.shield(post.host.ended))
                post.restarts += 1

    async def _catch_up(self, post: Post, host: Host) -> None:
        # What the old self lent comes back through the ledger, so those turns must have finished first.
        host.ended.add_done_callback(lambda _: self._pulse.beat())
        await self._pulse.until(lambda: not post.loans or host.ended.done(), patient=True)
        await host.ask("recover")
        post.whereabouts = await host.ask("whereabouts")
