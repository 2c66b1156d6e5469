"""Times `eloledger explain` from a cold process, for a learner, an item and an attempt.

    python benchmarks/explain.py FOLDER [--attempts 10000000]

A missing FOLDER is built, with every learner and item spread over the whole ledger, which is the worst case.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import eloledger

BATCH_ROWS = 250_000
RUNS = 5


def ids(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "-")


def build(ledger: Path, attempts: int, learners: int, items: int) -> None:
    random = np.random.default_rng(0)
    with eloledger.open(ledger, runtime="local") as engine:
        for start in range(0, attempts, BATCH_ROWS):
            count = min(BATCH_ROWS, attempts - start)
            rows = {
                "attempt_id": ids("attempt", np.arange(start, start + count)),
                "learner_id": ids("learner", random.integers(0, learners, count)),
                "item_id": ids("item", random.integers(0, items, count)),
                "correct": random.random(count) < 0.75,
                "response_time_ms": random.integers(500, 20_000, count).astype(float),
                "time_limit_ms": np.full(count, 20_000.0),
            }
            engine.submit(pa.table(rows))


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "eloledger", *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--attempts", type=int, default=10_000_000)
    parser.add_argument("--learners", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=5000)
    given = parser.parse_args()
    if not given.folder.exists():
        build(given.folder, given.attempts, given.learners, given.items)
    for subject in ("learner", "item", "attempt"):
        runs = [seconds("explain", str(given.folder), f"--{subject}", f"{subject}-7") for _ in range(RUNS)]
        print(f"{subject:<8} median {statistics.median(runs):.2f} s, first {runs[0]:.2f} s, slowest {max(runs):.2f} s")


if __name__ == "__main__":
    main()
