"""Looks for cliffs: times every command, Python call and HTTP route on ledgers of many sizes and shapes.

    python benchmarks/shapes.py [--rows 1000 --rows 1000000 --rows 10000000] [--only submit ...] [--shape uuids ...]

    submit    `submit` of tables, one long table, DataFrames, dicts and a batch of all repeats
    import    `import` of a CSV from a cold process, against the rate of that `submit`
    commands  each command on the ledger, from a cold process
    calls     each Python call on it, once loaded
    routes    each HTTP route on it, from one connection
    fixed     `--help`, a first run, and the commands that take no ledger

Each figure is also given against the uniform shape's, which always runs. `commands` and `calls` take minutes a shape
at 10 M rows. The `cluster` commands need a cluster, and deploy/drill runs them.
"""

import argparse
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa
from harness import command, parser_for, scratch, seconds, show, target
from surfaces import Sample, Timing, calls, commands, routes
from workload import BATCH_ROWS, Workload, submit_all, warm_up

import eloledger
from eloledger_actors.on_ray.embedded import embedded_ray

SHAPES = {
    "uniform": Workload(),
    "uuids": Workload(random_ids=True),
    "hot-learner": Workload(learners=1),
    "hot-item": Workload(items=1),
    "million-learners": Workload(learners=10**6),
    "million-items": Workload(items=10**6),
    "many-skills": Workload(skills=1000, skills_per_item=3),
}
SURFACES = {"commands": commands.timings, "calls": calls.timings, "routes": routes.timings}
SECTIONS = ("submit", "import", *SURFACES, "fixed")
MOST_DICTS = 1_000_000
"""More would take gigabytes."""
IMPORT_TARGETS_FROM_ROWS = 10_000_000


class Size:
    """All that is measured at one number of rows."""

    def __init__(self, rows: int, runtime: str) -> None:
        self._rows, self._runtime = rows, runtime
        self._uniform_seconds: dict[str, float] = {}
        self._submit_seconds: dict[str, float] = {}

    def run(self, section: str, shape: str) -> None:
        print(f"\n{section}, {self._rows:,} rows, {shape}", flush=True)
        with scratch() as ledger:
            sample = Sample(ledger, SHAPES[shape], self._rows, self._runtime)
            own = {"submit": self._submit, "import": self._import}
            for timing in own[section](sample, shape) if section in own else SURFACES[section](sample):
                self._show(timing, f"{section} {timing.like or timing.name}")

    def _show(self, timing: Timing, key: str) -> None:
        rate = f"{self._rows / timing.seconds:,.0f}/s" if timing.per_row else ""
        against = []
        if key in self._uniform_seconds:
            ratio = timing.seconds / self._uniform_seconds[key]
            against = [f"{ratio:.1f}× uniform's time", target(ratio, under=3) if timing.per_row else ""]
        self._uniform_seconds.setdefault(key, timing.seconds)
        show(f"  {timing.name}", f"{timing.seconds * 1000:,.1f} ms", rate, *against, *timing.notes)

    def _submit(self, sample: Sample, shape: str, *, tables_only: bool = False) -> Iterator[Timing]:
        batches = list(sample.workload.batches(self._rows, BATCH_ROWS))
        self._submit_seconds[shape], *again = self._timed_submit(sample, batches, times=1 if tables_only else 2)
        yield Timing("submit", self._submit_seconds[shape], per_row=True)
        if tables_only:
            return
        yield Timing("submit, all repeats", again[0], per_row=True, like="submit")
        if shape == "uniform":
            [taken] = self._timed_submit(sample, [pa.concat_tables(batches)])
            yield Timing("submit, in one call", taken, per_row=True, like="submit")
            [taken] = self._timed_submit(sample, [batch.to_pandas() for batch in batches])
            yield Timing("submit, DataFrames", taken, per_row=True, like="submit")
            few = min(self._rows, MOST_DICTS)
            [taken] = self._timed_submit(sample, list(map(pa.Table.to_pylist, sample.workload.batches(few, 8192))))
            yield Timing(f"submit, {few:,} dicts", taken, notes=[f"{few / taken:,.0f}/s"])

    def _timed_submit(self, sample: Sample, batches: list, times: int = 1) -> list[float]:
        """Into a new ledger, so that every time but the first is all repeats."""
        with scratch() as path, eloledger.open(path, runtime=self._runtime) as engine:
            for _ in range(times):
                warm_up(engine, sample.workload, min(self._rows, BATCH_ROWS), batches=4)
            return [seconds(submit_all, engine, batches) for _ in range(times)]

    def _import(self, sample: Sample, shape: str) -> Iterator[Timing]:
        if shape not in self._submit_seconds:
            yield from self._submit(sample, shape, tables_only=True)
        done = command("import", sample.ledger, sample.write_csv())
        share = self._submit_seconds[shape] / done.seconds
        notes = [f"{share:.2f}× submit's rate", f"{done.peak_mb:,.0f} MB", f"{done.cpu_seconds:.1f} s of CPU"]
        if self._rows >= IMPORT_TARGETS_FROM_ROWS:
            notes.insert(2, target(done.peak_mb, under=2000, unit=" MB"))
            notes.insert(1, target(share, at_least=0.5))
        yield Timing("import", done.seconds, per_row=True, notes=notes)


def compile_kernels(ledger: Path) -> None:
    """So that no figure includes compiling."""
    sample = Sample(ledger, Workload(), 1000, "local")
    command("import", ledger, sample.write_csv())
    for arguments in (["replay"], ["next", sample.learner], ["mastery"], ["what-if", "--rule=classic"]):
        command(arguments[0], ledger, *arguments[1:])


def run(given: argparse.Namespace) -> None:
    sections, shapes = given.only or SECTIONS, dict.fromkeys(["uniform", *(given.shape or SHAPES)])
    sizes = [Size(rows, given.runtime) for rows in given.rows or (1000, 1_000_000)]
    with scratch() as ledger:
        compile_kernels(ledger)
    for section in sections:
        if section == "fixed":
            print("\nfixed")
            commands.show_fixed()
            continue
        needs_ray = given.runtime == "ray" and section in ("submit", "import", "calls")
        with embedded_ray() if needs_ray else nullcontext():
            for size in sizes:
                for shape in shapes:
                    size.run(section, shape)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, action="append", help="by default 1000 and 1000000")
    parser.add_argument("--only", action="append", choices=SECTIONS)
    parser.add_argument("--shape", action="append", choices=SHAPES)
    parser.add_argument("--runtime", choices=["ray", "local"], default="ray")
    run(parser.parse_args())


if __name__ == "__main__":
    main()
