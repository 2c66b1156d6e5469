"""Times durable `submit` and replay beside their peers and their floors, all in one run.

    python benchmarks/throughput.py [--rows 4194304] [--rounds 3] [--only submit --only replay ...]

Each figure is the median of its rounds, and each round starts a new ledger. Ours include the repeat check, and end
only when every row is sealed. Files go to the temporary folder, so TMPDIR chooses the disk.
"""

import argparse
import hashlib
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pyarrow.parquet as pq
from peers import plain, sqlite
from workload import Workload, seconds, show

import eloledger
from eloledger_actors.on_ray.embedded import embedded_ray
from eloledger_ledger import segments
from eloledger_ledger.log import frame
from eloledger_ledger.rows import BATCH_ROWS, one_batch
from eloledger_ledger.store import FolderStore
from eloledger_model.keys import keys_of
from eloledger_model.ratings import Ratings
from eloledger_model.settings import Settings

UNIFORM, GROUPED = Workload(), Workload(run_length=100)
PARTS = ("submit", "replay", "floors", "single", "simulate")
WARM_UP = 10**12
"""Where the attempt ids of a warm-up start."""


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / "ledger"


def sqlite_rate(workload: Workload, rows: int) -> float:
    batches = list(map(sqlite.tuples, workload.batches(rows, 8192)))
    with scratch() as file:
        ledger = sqlite.Ledger(file)
        return rows / seconds(lambda: list(map(ledger.submit, batches)))


def submit_rate(workload: Workload, rows: int, size: int, **options: object) -> float:
    batches = list(workload.batches(rows, size))
    with scratch() as path, eloledger.open(path, **options) as engine:
        for number in range(8):
            engine.submit(workload.batch(WARM_UP + number * size, size))
        engine.head()
        taken = seconds(lambda: ([len(engine.submit(batch)) for batch in batches], engine.head()))
        assert engine.summary().attempts == rows + 8 * size
    return rows / taken


class Run:
    def __init__(self, rows: int, rounds: int) -> None:
        self.rows, self.rounds = rows, rounds

    def median(self, measure: Callable[..., float], *arguments: object, **keywords: object) -> float:
        return statistics.median(measure(*arguments, **keywords) for _ in range(self.rounds))

    def submit(self) -> None:
        """We and the peer take turns, so that a slow spell of the machine falls on both."""
        usual = [("ray", 65_536)]
        for shape, workload, cases in (
            ("uniform", UNIFORM, [*usual, ("ray", 8192), ("local", 65_536), ("local", 8192)]),
            ("grouped by learner", GROUPED, usual),
            ("ten skills", Workload(skills=10), usual),
        ):
            rounds = [
                [
                    sqlite_rate(workload, self.rows // 8),
                    *(submit_rate(workload, min(self.rows, 256 * size), size, runtime=it) for it, size in cases),
                ]
                for _ in range(self.rounds)
            ]
            peer, *ours = map(statistics.median, zip(*rounds, strict=True))
            show(f"SQLite, batches of 8,192, {shape}", f"{peer:,.0f}/s")
            for (runtime, size), rate in zip(cases, ours, strict=True):
                show(f"submit, {runtime}, batches of {size:,}, {shape}", f"{rate:,.0f}/s", f"{rate / peer:.1f}× SQLite")

    def replay(self) -> None:
        for rule in ("classic", "steady"):
            with scratch() as path:
                with eloledger.open(path, runtime="local", rule=rule) as engine:
                    for batch in UNIFORM.batches(self.rows, BATCH_ROWS):
                        engine.submit(batch)
                self._replay(path, rule)

    def _replay(self, path: Path, rule: str) -> None:
        assert eloledger.replay(path).ok
        files, wrong = sorted((path / "segments").iterdir()), []
        ours = self.median(seconds, lambda: eloledger.replay(path))
        read = self.median(seconds, lambda: [len(pq.read_table(file)) for file in files])
        loop = seconds(lambda: wrong.append(plain.replay(path)))
        assert (wrong == [0]) == (rule == "classic")  # On the other ledger the loop does the cheaper rule's work.
        show("plain Python loop", f"{self.rows / loop:,.0f}/s")
        show("pyarrow, reading the files", f"{self.rows / read:,.0f}/s")
        show(
            f"replay, {rule}",
            f"{self.rows / ours:,.0f}/s",
            f"{loop / ours:.1f}× the loop",
            f"{ours / read:.2f}× pyarrow's time",
        )
        cache = sum(file.stat().st_size for file in (path / "cache").rglob("*") if file.is_file())
        shutil.rmtree(path / "cache")
        size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
        show(f"bytes an attempt, {rule}", f"{size / self.rows:.0f}", f"and {cache / self.rows:.0f} in the cache")

    def floors(self) -> None:
        """Each stage alone on one core, for one batch."""
        batch, ratings = one_batch(UNIFORM.batch(0, BATCH_ROWS)), Ratings([Settings()])
        with scratch() as path:
            with eloledger.open(path, runtime="local") as engine:
                engine.submit(batch)
            rows = pq.read_table(path / "segments")
            store, answers, file = FolderStore(path), ratings.answers(batch), segments.encode(rows)
            logged = frame(
                one_batch(rows.select([name for name in rows.column_names if rows[name].null_count < len(rows)]))
            )
            logs = (f"logs/{number}" for number in range(10**6))
            stages = {
                "hashing three ids": lambda: [keys_of(batch[column]) for column in range(3)],
                "the steady kernel": lambda: ratings.rate(answers),
                "writing and syncing the log": lambda: store.append(next(logs), 0, logged),
                "encoding Parquet": lambda: segments.encode(rows),
                "SHA-256 of the segment": lambda: hashlib.sha256(file),
                "writing and syncing the segment": lambda: store.create(next(logs), [memoryview(file)]),
            }
            for name, stage in stages.items():
                show(f"floor: {name}", f"{min(seconds(stage) for _ in range(10)) / BATCH_ROWS * 1e9:.0f} ns a row")

    def single(self) -> None:
        table = UNIFORM.batch(0, 2000)
        with scratch() as file:
            ledger = sqlite.Ledger(file)
            commit = _latency(lambda row: ledger.submit([row]), sqlite.tuples(table))
        show("SQLite, one row a commit", f"{commit * 1e6:,.0f} µs")
        attempts = table.to_pylist()
        cohort = [attempt | {"learner_id": str(number % 8)} for number, attempt in enumerate(attempts[:400])]
        cases = {
            "local": {"runtime": "local"},
            "ray": {},
            "an actor for each of 8 learners": {"actor_per_learner": True},
        }
        for name, options in cases.items():
            given = cohort if "actor_per_learner" in options else attempts
            with scratch() as path, eloledger.open(path, **options) as engine:
                calls = {
                    "submit": lambda it: engine.submit([it]),
                    "next_items": lambda it: engine.next_items(it["learner_id"]),
                }
                for call, work in calls.items():
                    taken = _latency(work, given)
                    show(f"{call} of one, {name}", f"{taken * 1e6:,.0f} µs", f"{taken / commit:.1f}× that commit")

    def simulate(self) -> None:
        """A learner gives one answer a round, so a small cohort makes small batches."""
        for learners, attempts in ((100_000, 10_000_000), (10_000, 3_000_000), (1000, 500_000)):
            submit = self.median(submit_rate, Workload(learners=learners), self.rows, BATCH_ROWS)
            with scratch() as path:
                rate = attempts / eloledger.simulate(path, learners=learners, items=1000, attempts=attempts).seconds
            note = f"{rate / submit:.2f}× submit's {submit:,.0f}/s for that cohort"
            show(f"simulate, {learners:,} learners, {attempts:,} attempts", f"{rate:,.0f}/s", note)


def _latency(work: Callable[[object], object], inputs: list) -> float:
    return statistics.median(seconds(lambda given=given: work(given)) for given in inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1 << 22)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", action="append", choices=PARTS)
    options = parser.parse_args()
    for part in options.only or PARTS:
        with embedded_ray() if part in ("submit", "single", "simulate") else nullcontext():
            getattr(Run(options.rows, options.rounds), part)()


if __name__ == "__main__":
    main()
