"""Times `eloledger explain` from a cold process, for a learner, an item and an attempt.

    python benchmarks/explain.py FOLDER [--attempts 10000000]

A missing FOLDER is built, with every learner and item spread over the whole ledger, which is the worst case.
"""

import statistics
from pathlib import Path

from harness import command, parser_for
from workload import BATCH_ROWS, Workload, submit_all

import eloledger

RUNS = 5


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--attempts", type=int, default=10_000_000)
    parser.add_argument("--learners", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=5000)
    given = parser.parse_args()
    workload = Workload(given.learners, given.items)
    if not given.folder.exists():
        with eloledger.open(given.folder, runtime="local") as engine:
            submit_all(engine, workload.batches(given.attempts, BATCH_ROWS))
    [first] = workload.batch(0, min(given.attempts, BATCH_ROWS))[:1].to_pylist()
    for subject in ("learner", "item", "attempt"):
        runs = [command("explain", given.folder, f"--{subject}", first[f"{subject}_id"]).seconds for _ in range(RUNS)]
        print(f"{subject:<8} median {statistics.median(runs):.2f} s, first {runs[0]:.2f} s, slowest {max(runs):.2f} s")


if __name__ == "__main__":
    main()
