"""Looks for cliffs: times `submit`, replay and SQL on inputs of many shapes, and the commands from a cold process.

python benchmarks/shapes.py [--rows 1000000] [--runtime ray|local] [--only shapes|commands]
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from harness import scratch, seconds, show
from workload import Workload

import eloledger
from eloledger_actors.on_ray.embedded import embedded_ray
from eloledger_ledger.rows import BATCH_ROWS

WARM_UP = 10**12
SHAPES = {
    "uniform": Workload(),
    "random UUIDs": Workload(random_id_width=36),
    "one hot learner": Workload(learners=1),
    "one hot item": Workload(items=1),
    "a million learners": Workload(learners=10**6),
    "a million items": Workload(items=10**6),
    "ten skills": Workload(skills=10),
    "a thousand skills": Workload(skills=1000),
}
INPUTS = {"DataFrames": pa.Table.to_pandas, "dicts": pa.Table.to_pylist}


def shapes(rows: int, runtime: str) -> None:
    uniform = {}

    def report(name: str, **taken: float) -> None:
        uniform.update(taken if name == "uniform" else {})
        show(name, "", *(f"{call} {rows / it:,.0f}/s ({it / uniform[call]:.1f}×)" for call, it in taken.items()))

    for name in (*SHAPES, *INPUTS):
        workload = SHAPES.get(name, Workload())
        batches = list(map(INPUTS.get(name, lambda table: table), workload.batches(rows, BATCH_ROWS)))
        with scratch() as path, eloledger.open(path, runtime=runtime) as engine:
            for number in range(4):
                engine.submit(workload.batch(WARM_UP + number * BATCH_ROWS, min(rows, BATCH_ROWS)))
            engine.head()

            def submit(batches: list = batches) -> float:
                return seconds(lambda: ([len(engine.submit(batch)) for batch in batches], engine.head()))

            taken = {"submit": submit()}
            if name in SHAPES:
                eloledger.replay(path, until=1)  # Imports.
                taken["replay"] = min(seconds(lambda: eloledger.replay(path)) for _ in range(2))
                taken["sql"] = min(seconds(lambda: eloledger.sql(path, "FROM learners")) for _ in range(2))
            report(name, **taken)
            if name == "uniform":
                report("all repeats", submit=submit())


def command(*arguments: object) -> tuple[float, float]:
    """Seconds, and the most memory in MB."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "eloledger", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def write_csv(file: Path, rows: int) -> None:
    with file.open("wb") as out:
        for number, batch in enumerate(Workload().batches(rows, BATCH_ROWS)):
            batch = batch.set_column(4, "skill_ids", pc.binary_join(batch["skill_ids"], ","))
            pyarrow.csv.write_csv(batch, out, pyarrow.csv.WriteOptions(include_header=not number, quoting_style="none"))


def commands(rows: int) -> None:
    show("--help", f"{min(command('--help')[0] for _ in range(3)):.2f} s")
    for size in (1000, rows):
        with scratch() as path:
            write_csv(file := path.with_name("log.csv"), size)
            for name, *arguments in (
                ("import", file),
                ("replay",),
                ("sql", "SELECT avg(rating) FROM learners"),
                ("next", "L" + "0" * 25),
                ("export", path.with_name("export.parquet")),
            ):
                taken, megabytes = command(name, path, *arguments)
                show(f"{name}, {size:,} attempts", f"{taken:.2f} s", f"{size / taken:,.0f}/s", f"{megabytes:,.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runtime", choices=["ray", "local"], default="ray")
    parser.add_argument("--only", choices=["shapes", "commands"])
    options = parser.parse_args()
    if options.only != "shapes":
        commands(options.rows)
    if options.only != "commands":
        with embedded_ray() if options.runtime == "ray" else nullcontext():
            shapes(options.rows, options.runtime)


if __name__ == "__main__":
    main()
