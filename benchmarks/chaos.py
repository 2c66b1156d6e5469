"""Kills shards of a real Ray engine under load, and checks that nothing is lost or doubled.

    python benchmarks/chaos.py [--kills 100]

Half the kills strike an ordered run, whose digest must be that of the same rows undisturbed. The rest strike callers
of independent attempts. Each run also has a shard stopped with SIGSTOP, and continued after it has been replaced.
"""

import itertools
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow as pa
from harness import parser_for, show
from workload import Workload

import eloledger
from eloledger_actors.on_ray.embedded import embedded_ray

WORKLOAD = Workload()
ORDERED_ROWS = 2048


def strike(engine: eloledger.Engine, chance: random.Random, *, pause: bool) -> tuple[float, float]:
    """Returns when the shard went, and when its successor was ready."""
    time.sleep(chance.uniform(0, 0.3))
    index, victim = chance.choice(list(enumerate(engine.shards())))
    process, went = psutil.Process(victim.pid), time.perf_counter()
    process.suspend() if pause else process.kill()
    while engine.shards()[index].pid == victim.pid:
        time.sleep(0.02)
    back = time.perf_counter()
    with suppress(psutil.NoSuchProcess):
        process.resume()
    return went, back


def storm(engine: eloledger.Engine, kills: int, callers: list[Callable[[], None]]) -> list[tuple[float, float]]:
    chance, over = random.Random(kills), threading.Event()

    def keep_calling(call: Callable[[], None]) -> None:
        while not over.is_set():
            call()

    with ThreadPoolExecutor(len(callers)) as pool:
        calling = [pool.submit(keep_calling, call) for call in callers]
        try:
            outages = [strike(engine, chance, pause=number == kills // 2) for number in range(kills + 1)]
        finally:
            over.set()
        for call in calling:
            call.result()
    paused = outages.pop(kills // 2)
    lengths = [back - went for went, back in outages]
    show(f"  back after {kills} kills", f"{statistics.median(lengths):.1f} s", f"at worst {max(lengths):.1f} s")
    show("  back after SIGSTOP", f"{paused[1] - paused[0]:.1f} s")
    return outages


def ordered(folder: Path, kills: int) -> None:
    print("An ordered run")
    firsts = itertools.count(0, ORDERED_ROWS)

    def call() -> None:
        results = engine.submit(WORKLOAD.batch(next(firsts), ORDERED_ROWS))
        assert results["status"].unique().to_pylist() == ["applied"]

    with eloledger.open(folder / "ordered") as engine:
        storm(engine, kills, [call])
        digest, rows = engine.digest(), next(firsts)
    with eloledger.open(folder / "calm", runtime="local") as calm:
        for batch in WORKLOAD.batches(rows, ORDERED_ROWS):
            calm.submit(batch)
        assert calm.digest() == digest == eloledger.replay(folder / "ordered").digest
    show("  same digest as the undisturbed run", f"{rows:,} attempts")


def independent(folder: Path, kills: int) -> None:
    print("Independent callers")
    firsts, acknowledged, flowed = itertools.count(0, 16), [], []

    def note(sent: float, results: pa.Table) -> None:
        acknowledged.append(results)
        flowed.append((sent, time.perf_counter()))

    def call() -> None:
        """Sends without waiting, as many separate children do."""
        batch = WORKLOAD.batch(next(firsts), 16)
        for row in range(len(batch)):
            sent = time.perf_counter()
            engine.submit_later(batch[row : row + 1], ordered=False).add_done_callback(
                lambda it, sent=sent: note(sent, it.result())
            )
        time.sleep(0.03)

    with eloledger.open(folder / "independent") as engine:
        outages = storm(engine, kills, [call])
    stored = eloledger.sql(folder / "independent", "SELECT attempt_id, learner_rating_after FROM attempts ORDER BY 1")
    told = pa.concat_tables(acknowledged).select(stored.column_names).sort_by("attempt_id")
    assert told.to_pydict() == stored.to_pydict()
    assert len(told) == next(firsts)
    assert eloledger.replay(folder / "independent").ok
    show("  each acknowledged once, and stored as told", f"{len(told):,} attempts")
    during = [[done < back for sent, done in flowed if went < sent < back] for went, back in outages]
    shares = [statistics.mean(answered) for answered in during]
    show(
        "  answered during an outage (half need that shard)",
        f"{statistics.median(shares):.0%}",
        f"at least {min(shares):.0%}",
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--kills", type=int, default=100)
    kills = parser.parse_args().kills
    with tempfile.TemporaryDirectory() as folder, embedded_ray():
        ordered(Path(folder), kills // 2)
        independent(Path(folder), kills - kills // 2)


if __name__ == "__main__":
    main()
