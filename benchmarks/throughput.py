"""Times durable `submit` and replay beside their peers and their floors, all in one run.

    python benchmarks/throughput.py [--rows 4194304] [--rounds 3] [--only submit --only replay ...]
    python benchmarks/throughput.py --only submit --peer SQLite [--shape uniform] [--runtime ray]    a quick look

The peers are SQLite, PostgreSQL and workerd (see peers/batched.py), and a Ray actor for each learner. One that is not
installed is skipped. We and they take turns, so that a slow spell of the machine falls on all. Each figure is the
median of its rounds, and each round of `submit` starts a new ledger. Ours include the repeat check, and end only when
every row is sealed. Files go to the temporary folder, so TMPDIR chooses the disk.
"""

import argparse
import shutil
import statistics
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from harness import parser_for, scratch, seconds, show, target
from peers import batched, plain, sqlite
from workload import BATCH_ROWS, Workload, submit_all, warm_up

import eloledger
from eloledger_actors.on_ray.embedded import embedded_ray

UNIFORM = Workload()
SHAPES = {"uniform": UNIFORM, "grouped": Workload(run_length=100), "ten-skills": Workload(skills=10)}
PARTS = ("submit", "replay", "floors", "single", "simulate")
RUNTIMES = ("ray", "local")
ACTORS, ACTOR_LEARNERS = "actors", 8
"""A process for each learner leaves room for only a few."""
SINGLE_ATTEMPTS = 2000
RAY_TARGETS = {BATCH_ROWS: 8, batched.BATCH_ROWS: 4}


def submit_rate(workload: Workload, rows: int, size: int, **options: object) -> float:
    batches = list(workload.batches(rows, size))
    with scratch() as path, eloledger.open(path, **options) as engine:
        earlier = warm_up(engine, workload, size)
        taken = seconds(submit_all, engine, batches)
        assert engine.summary().attempts == earlier + rows
    return rows / taken


class Run:
    def __init__(self, given: argparse.Namespace) -> None:
        self.rows, self.rounds = given.rows, given.rounds
        self.peers, self.runtimes = given.peer or [*batched.PEERS, ACTORS], given.runtime or RUNTIMES
        self.shapes = given.shape or list(SHAPES)

    def median(self, measure: Callable[..., float], *arguments: object, **keywords: object) -> float:
        return statistics.median(measure(*arguments, **keywords) for _ in range(self.rounds))

    def submit(self) -> None:
        for shape in self.shapes:
            everything = [(runtime, size) for runtime in self.runtimes for size in RAY_TARGETS]
            self._submit(shape, everything if shape == "uniform" else everything[:1])
        if ACTORS in self.peers:
            cohort, size = replace(UNIFORM, learners=ACTOR_LEARNERS), batched.BATCH_ROWS
            rate = submit_rate(cohort, min(self.rows, 64 * size), size, actor_per_learner=True)
            show(f"an actor for each of {ACTOR_LEARNERS} learners, batches of {size:,}", f"{rate:,.0f}/s")

    def _submit(self, shape: str, cases: list[tuple[str, int]]) -> None:
        theirs, ours = defaultdict(list), defaultdict(list)
        for _ in range(self.rounds):
            for peer, rate in self._peer_rates(SHAPES[shape]).items():
                theirs[peer].append(rate)
            for runtime, size in cases:
                ours[runtime, size].append(submit_rate(SHAPES[shape], self.rows, size, runtime=runtime))
        peers = {peer: statistics.median(rates) for peer, rates in theirs.items()}
        for peer, rate in peers.items():
            show(f"{peer}, batches of {batched.BATCH_ROWS:,}, {shape}", f"{rate:,.0f}/s")
        for (runtime, size), rates in ours.items():
            rate, notes = statistics.median(rates), []
            if best := max(peers, key=peers.get, default=None):
                ratio = rate / peers[best]
                notes = [f"{ratio:.1f}× {best}", target(ratio, at_least=RAY_TARGETS[size]) if runtime == "ray" else ""]
            show(f"submit, {runtime}, batches of {size:,}, {shape}", f"{rate:,.0f}/s", *notes)

    def _peer_rates(self, workload: Workload) -> dict[str, float]:
        rates, rows = {}, self.rows // 8 + batched.BATCH_ROWS
        for peer in [peer for peer in self.peers if peer != ACTORS]:
            try:
                rates[peer] = batched.rate_of(peer, workload.batches(rows, batched.BATCH_ROWS))
            except (FileNotFoundError, ModuleNotFoundError) as missing:
                print(f"Skipping {peer}: {missing}.", flush=True)
                self.peers.remove(peer)
        return rates

    def replay(self) -> None:
        for rule in ("classic", "steady"):
            with scratch() as path:
                with eloledger.open(path, runtime="local", rule=rule) as engine:
                    submit_all(engine, UNIFORM.batches(self.rows, BATCH_ROWS))
                self._replay(path, rule)

    def _replay(self, path: Path, rule: str) -> None:
        assert eloledger.replay(path).ok
        files, wrong = sorted((path / "segments").iterdir()), []
        ours, read = _in_turns(
            3 * self.rounds, lambda: eloledger.replay(path), lambda: [len(pq.read_table(file)) for file in files]
        )
        loop = seconds(lambda: wrong.append(plain.replay(path)))
        assert (wrong == [0]) == (rule == "classic")  # On the other ledger the loop does the cheaper rule's work.
        show("plain Python loop", f"{self.rows / loop:,.0f}/s")
        show("pyarrow, reading the files", f"{self.rows / read:,.0f}/s")
        show(
            f"replay, {rule}",
            f"{self.rows / ours:,.0f}/s",
            f"{loop / ours:.1f}× the loop",
            target(loop / ours, at_least=8),
            f"{ours / read:.2f}× pyarrow's time",
            target(ours / read, under=1.5),
        )
        cache = sum(file.stat().st_size for file in (path / "cache").rglob("*") if file.is_file())
        shutil.rmtree(path / "cache")
        size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
        show(f"bytes an attempt, {rule}", f"{size / self.rows:.0f}", f"and {cache / self.rows:.0f} in the cache")

    def floors(self) -> None:
        from floors import show_floors

        show_floors()

    def single(self) -> None:
        cases = {runtime: {"runtime": runtime} for runtime in self.runtimes}
        if ACTORS in self.peers:
            cases[f"an actor for each of {ACTOR_LEARNERS} learners"] = {"actor_per_learner": True}
        for name, options in cases.items():
            cohort = replace(UNIFORM, learners=ACTOR_LEARNERS) if "actor_per_learner" in options else UNIFORM
            rows = cohort.batch(0, SINGLE_ATTEMPTS)
            with scratch() as path, eloledger.open(path, **options) as engine:
                calls = {
                    "submit": lambda it: engine.submit([it]),
                    "next_items": lambda it: engine.next_items(it["learner_id"]),
                }
                for call, work in calls.items():
                    taken, commit = _beside_commits(work, rows)
                    ratio = taken / commit
                    wanted = target(ratio, under=4 if call == "submit" else 1) if name == "local" else ""
                    against = f"{ratio:.2f}× a one-row SQLite commit of {commit * 1e6:,.0f} µs"
                    show(f"{call} of one, {name}", f"{taken * 1e6:,.0f} µs", against, wanted)

    def simulate(self) -> None:
        """A learner gives one answer a round, so a small cohort makes small batches."""
        for learners, attempts in ((100_000, 10_000_000), (10_000, 3_000_000), (1000, 500_000)):
            submit = self.median(submit_rate, Workload(learners=learners), self.rows, BATCH_ROWS)
            with scratch() as path:
                rate = attempts / eloledger.simulate(path, learners=learners, items=1000, attempts=attempts).seconds
            note = f"{rate / submit:.2f}× submit's {submit:,.0f}/s for that cohort"
            show(f"simulate, {learners:,} learners, {attempts:,} attempts", f"{rate:,.0f}/s", note)


def _in_turns(rounds: int, *works: Callable[[], object]) -> list[float]:
    """The median seconds of each."""
    times = [list(map(seconds, works)) for _ in range(rounds)]
    return list(map(statistics.median, zip(*times, strict=True)))


def _beside_commits(work: Callable[[dict], object], rows: pa.Table) -> tuple[float, float]:
    """The median seconds of the work on one attempt, and of SQLite's commit. They take turns, a hundred at a time."""
    ours, theirs = [], []
    with sqlite.ledger() as ledger:
        for start in range(0, len(rows), 100):
            part = rows.slice(start, 100)
            ours += [seconds(work, attempt) for attempt in part.to_pylist()]
            theirs += [seconds(ledger.submit, [row]) for row in batched.tuples(part)]
    return statistics.median(ours), statistics.median(theirs)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, default=1 << 22)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--peer", action="append", choices=[*batched.PEERS, ACTORS], help="of submit and single")
    parser.add_argument("--runtime", action="append", choices=RUNTIMES, help="of submit and single")
    parser.add_argument("--shape", action="append", choices=SHAPES, help="of submit")
    given = parser.parse_args()
    run = Run(given)
    on_ray = {"simulate", *(("submit",) if "ray" in run.runtimes or ACTORS in run.peers else ())}
    for part in given.only or PARTS:
        with embedded_ray() if part in on_ray else nullcontext():
            getattr(run, part)()


if __name__ == "__main__":
    main()
