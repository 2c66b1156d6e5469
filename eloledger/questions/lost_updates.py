"""The same traffic through a read-modify-write design on SQLite and through the actors, with as many requests at once.

Both are judged alike, from their stored rows alone: `audit` counts the lost updates, and rating those rows one by one
gives the values that should have come out.
"""

import sqlite3
import tempfile
from collections import deque
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

import eloledger
from eloledger.engine import Engine
from eloledger.queries import connection_to
from eloledger.records import Progress
from eloledger.writing import write_table
from eloledger_model.keys import keys_of
from eloledger_model.ratings import Ratings
from eloledger_model.settings import Settings
from eloledger_simulation import traffic
from eloledger_simulation.casting import Cast
from eloledger_simulation.experiments import Estimate, estimate, seeds_of
from eloledger_simulation.racing import race

ATTEMPTS_A_SEED = 1000
CANNOT_SHOW = (
    "The naive design's workers are always busy, as at the peak of a day, and a seeded scheduler interleaves them. How "
    "many updates yours loses depends on your own concurrency: the audit command counts them in your real table."
)
_RULE = Settings("classic")
_INPUTS = ["learner_id", "item_id", "correct", "response_time_ms", "time_limit_ms"]


@dataclass(frozen=True)
class LostUpdatesResult:
    """Each figure is given for `naive` and for `actors`."""

    scenario: str
    seeds: int
    workers: int
    attempts: dict[str, int]
    lost_updates: dict[str, int]
    """Over all the seeds. An attempt makes two updates."""
    lost_share: dict[str, Estimate]
    rating_error: dict[str, Estimate]
    """The root mean square, in points, of the final ratings' distances from those of a serial run."""
    difficulty_error: dict[str, Estimate]
    cannot_show: str = CANNOT_SHOW


class _Judged(NamedTuple):
    attempts: int
    lost: int
    rating_error: float
    difficulty_error: float


def compare(cast: Cast, runtime: str, progress: Progress) -> LostUpdatesResult:
    workers, seeds = cast.scenario.experiment.workers, seeds_of(cast.scenario)
    runs: dict[str, list[_Judged]] = {"naive": [], "actors": []}
    with tempfile.TemporaryDirectory(prefix="eloledger-race-") as folder:
        ledger = Path(folder, "ledger")
        with eloledger.open(ledger, runtime=runtime, rule=_RULE.rule, learner_shards=2, item_shards=2) as engine:
            for seed in seeds:
                attempts = _rush(cast, seed)
                runs["naive"].append(_naive(Path(folder, f"{seed}.sqlite"), attempts, workers, seed))
                _submit_at_once(engine, attempts, workers)
                progress(1, len(seeds))
        with connection_to(ledger) as stored:
            runs["actors"] = [_actors(stored, Path(folder, f"{seed}.parquet"), seed) for seed in seeds]
    return LostUpdatesResult(
        scenario=cast.scenario.name,
        seeds=len(seeds),
        workers=workers,
        attempts={name: sum(it.attempts for it in judged) for name, judged in runs.items()},
        lost_updates={name: sum(it.lost for it in judged) for name, judged in runs.items()},
        lost_share={name: estimate(it.lost / (2 * it.attempts) for it in judged) for name, judged in runs.items()},
        rating_error={name: estimate(it.rating_error for it in judged) for name, judged in runs.items()},
        difficulty_error={name: estimate(it.difficulty_error for it in judged) for name, judged in runs.items()},
    )


def _rush(cast: Cast, seed: int) -> pa.Table:
    """Without retries, which the naive design would count twice: that is another fault. Seeds share no ids."""
    population = cast.population(cast.scenario.experiment.learners, seed)
    requests = traffic.day(cast.scenario.traffic, population, seed)
    requests = requests.take(~requests.is_retry)
    middle = int(requests.seconds.searchsorted(requests.busiest(60) + 30))
    first = max(min(middle - ATTEMPTS_A_SEED // 2, len(requests.seconds) - ATTEMPTS_A_SEED), 0)
    return traffic.attempts_of(requests.take(slice(first, first + ATTEMPTS_A_SEED)), population, f"{seed}-")


def _naive(file: Path, attempts: pa.Table, workers: int, seed: int) -> _Judged:
    raced = race(file, attempts, workers, seed, _RULE)
    with closing(sqlite3.connect(file)) as database:
        rows = database.execute(f"SELECT {', '.join(_INPUTS)} FROM attempts ORDER BY rowid")
        columns = dict(zip(_INPUTS, zip(*rows, strict=True), strict=True))
    stored = pa.table({name: pa.array(values).cast(attempts[name].type) for name, values in columns.items()})
    return _judge(file, stored, raced.ratings, raced.difficulties)


def _submit_at_once(engine: Engine, attempts: pa.Table, workers: int) -> None:
    waiting = deque[Future[pa.Table]]()
    for row in range(len(attempts)):
        waiting.append(engine.submit_later(attempts.slice(row, 1), ordered=False))
        if len(waiting) == workers:
            waiting.popleft().result()
    for last in waiting:
        last.result()


def _actors(ledger: duckdb.DuckDBPyConnection, file: Path, seed: int) -> _Judged:
    def of_seed(view: str, owner: str) -> duckdb.DuckDBPyRelation:
        return ledger.sql(f"FROM {view} WHERE starts_with({owner}_id, '{seed}-')")

    stored = of_seed("attempts", "learner").order("recorded_at").to_arrow_table()
    write_table(stored, file)
    ratings = dict(of_seed("learners", "learner").select("learner_id, rating").fetchall())
    difficulties = dict(of_seed("items", "item").select("item_id, difficulty").fetchall())
    return _judge(file, stored.select(_INPUTS), ratings, difficulties)


def _judge(file: Path, stored: pa.Table, *finals: dict[Any, float]) -> _Judged:
    serial, errors = Ratings([_RULE]), []
    serial.rate(serial.answers(stored.combine_chunks().to_batches()[0]))
    for table, name, final in zip(serial.tables[::2], ("rating", "difficulty"), finals, strict=True):
        misses = table.get(keys_of(pa.array(list(final))))[name] - list(final.values())
        errors.append(float(np.sqrt(np.mean(misses**2))))
    audited = eloledger.audit(file, rule=_RULE.rule)
    return _Judged(audited.attempts, audited.lost_updates, *errors)
