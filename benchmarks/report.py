"""Times `eloledger report`, its audit included, from a cold process. With --exchange, also `export` and `audit`.

    python benchmarks/report.py FOLDER [--attempts 10000000] [--exchange parquet csv sqlite sql]

A missing FOLDER is built by simulated learners, who answer the items that the engine picks for them.
"""

import statistics
import tempfile
from pathlib import Path

from harness import command, parser_for

import eloledger


def measure(*arguments: object, runs: int) -> None:
    seconds, cpu_seconds, peaks_mb, *_ = zip(*(command(*arguments) for _ in range(runs)), strict=True)
    print(
        f"{arguments[0]:<7}{Path(str(arguments[-1])).suffix:<9} median {statistics.median(seconds):.1f} s, "
        f"slowest {max(seconds):.1f} s, CPU {statistics.median(cpu_seconds):.1f} s, peak {max(peaks_mb):,.0f} MB"
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--attempts", type=int, default=10_000_000)
    parser.add_argument("--learners", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=5000)
    parser.add_argument("--rule")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--exchange", nargs="+", default=[], choices=["parquet", "csv", "sqlite", "sql"])
    given = parser.parse_args()
    if not given.folder.exists():
        sizes = {"attempts": given.attempts, "learners": given.learners, "items": given.items}
        eloledger.simulate(given.folder, runtime="local", rule=given.rule, **sizes)
    with tempfile.TemporaryDirectory(dir=given.folder.parent) as scratch:
        measure("report", given.folder, Path(scratch, "report.html"), runs=given.runs)
        for form in given.exchange:
            measure("export", given.folder, file := Path(scratch, f"attempts.{form}"), runs=given.runs)
            measure("audit", file, runs=given.runs)
            file.unlink()


if __name__ == "__main__":
    main()
