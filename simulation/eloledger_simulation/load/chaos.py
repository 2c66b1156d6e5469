"""Kills an engine's shards while it works. No process is touched unless the engine names it and this one started it."""

import os
import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil

from eloledger_actors.reads import ShardInfo

MOST_SECONDS_BETWEEN_KILLS = 10.0


@contextmanager
def killing(shards: Callable[[], list[ShardInfo]], seconds: float, seed: int, killed: list[str]) -> Iterator[None]:
    """During a step of this length, adds each shard that it kills to `killed`. The first goes a third of the way in."""
    over, choice = threading.Event(), random.Random(f"{seed} {len(killed)}")

    def kill_now_and_then() -> None:
        gap = min(seconds / 3, MOST_SECONDS_BETWEEN_KILLS)
        for _ in range(round(seconds / gap) - 1):
            if over.wait(gap):
                return
            ours = {child.pid: child for child in psutil.Process(os.getpid()).children(recursive=True)}
            if victims := [(shard, ours[shard.pid]) for shard in shards() if shard.pid in ours]:
                shard, process = choice.choice(victims)
                with suppress(psutil.NoSuchProcess):
                    process.kill()
                    killed.append(f"{shard.kind}-{shard.number}")

    with ThreadPoolExecutor(1) as pool:
        killer = pool.submit(kill_now_and_then)
        try:
            yield
        finally:
            over.set()
        killer.result()
