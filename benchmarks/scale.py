"""Ten million learners and a hundred million attempts on Ray: memory, rate, reopening, replay and a memory budget.

    python benchmarks/scale.py [--learners 10000000] [--attempts 100000000]

It needs about 130 bytes of disk an attempt, in the temporary folder. Memory is what the shards' processes hold that
the system cannot take back. Learners come at random, so that a budget is of as little help as it can be.
"""

import multiprocessing
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
from harness import parser_for, seconds, show
from workload import Workload, ids

import eloledger

BATCH_ROWS = 62_500


class Tenth(NamedTuple):
    rate: float
    shard_bytes: int
    last_stamp: int


def batch(first: int, learners: int) -> pa.Table:
    """Every learner comes once before any comes again."""
    rows = Workload(learners=learners).batch(first, BATCH_ROWS)
    return (
        rows
        if first >= learners
        else rows.set_column(1, "learner_id", ids("L", np.arange(first, first + BATCH_ROWS) % learners))
    )


def held_bytes(shards: list[psutil.Process]) -> int:
    return sum(memory.rss - memory.shared for memory in (shard.memory_info() for shard in shards))


def ingest(path: Path, learners: int, attempts: int, **options: float) -> tuple[list[Tenth], pa.Table, str]:
    """Returns how each tenth of the run went, the very first result and the digest."""
    tenths, first_result = [], None
    with eloledger.open(path, **options) as engine:
        engine.submit(Workload().batch(10**12, BATCH_ROWS))  # So that the shards have loaded all their code.
        shards = [psutil.Process(shard.pid) for shard in engine.shards() if shard.kind == "learner"]
        idle_bytes = held_bytes(shards)
        for start in range(0, attempts, attempts // 10):
            batches = [batch(first, learners) for first in range(start, start + attempts // 10, BATCH_ROWS)]
            held, started = [], time.perf_counter()
            while batches:
                results = engine.submit(batches.pop(0))
                first_result = first_result or results[:1]
                held.append(held_bytes(shards) - idle_bytes)
            engine.head()
            engine.shards()  # Waits for whatever the shards still have to do.
            taken = time.perf_counter() - started
            tenths.append(
                Tenth(attempts / 10 / taken, held_bytes(shards) - idle_bytes, results["recorded_at"][-1].as_py())
            )
            show(
                f"  to {start + attempts // 10:,}",
                f"{tenths[-1].rate:,.0f}/s",
                f"{tenths[-1].shard_bytes / 2**20:,.0f} MB",
                f"peak {max(held) / 2**20:,.0f} MB",
            )
        assert not any(shard.restarts for shard in engine.shards())
        return tenths, first_result, engine.digest()


def replay_peak(path: Path, until: int | None) -> tuple[str, int]:
    replayed = eloledger.replay(path, until=until)
    assert replayed.ok
    [peak] = [line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")]
    return replayed.digest, int(peak.split()[1]) * 1024


def run(path: Path, learners: int, attempts: int) -> None:
    print("Without a budget")
    tenths, first_result, digest = ingest(path, learners, attempts)
    resident = tenths[-(-10 * learners // attempts) - 1]
    show("a resident learner, with their first attempt", f"{resident.shard_bytes / learners:.0f} bytes")
    growth = (tenths[-1].shard_bytes - resident.shard_bytes) / (attempts - learners)
    show("history", f"{growth:.1f} bytes an attempt")
    show(
        "the last tenth's rate",
        f"{tenths[-1].rate / tenths[0].rate:.0%} of the first's",
        f"{tenths[-1].rate / tenths[1].rate:.0%} of the second's",
    )

    started = time.perf_counter()
    with eloledger.open(path) as engine:
        retry = engine.submit(batch(0, learners)[:1])
        show("reopening, Ray's start and a first retry included", f"{time.perf_counter() - started:.1f} s")
        assert retry["status"].to_pylist() == ["duplicate"]
        assert retry.drop_columns("status") == first_result.drop_columns("status")

    for name, until in (("the first fifth", tenths[1].last_stamp), ("everything", None)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            call = pool.submit(replay_peak, path, until)
            taken = seconds(call.result)
        show(f"replay of {name}", f"{call.result()[1] / 2**20:,.0f} MB", f"{taken:.0f} s")
    assert call.result()[0] == digest

    shutil.rmtree(path)
    budget_mb = resident.shard_bytes / 4 / 2**20
    print(f"With a budget of {budget_mb:,.0f} MB")
    assert ingest(path, learners, attempts, memory_budget_mb=budget_mb)[2] == digest
    show("the same digest", digest[:16])


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--learners", type=int, default=10_000_000)
    parser.add_argument("--attempts", type=int, default=100_000_000, help=f"a multiple of {10 * BATCH_ROWS}")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run(Path(folder) / "ledger", options.learners, options.attempts)


if __name__ == "__main__":
    main()
