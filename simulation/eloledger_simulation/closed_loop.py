"""Synthetic learners play against the real engine: each answers the item that it picks for them, round after round."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_actors.session import Session
from eloledger_ledger.rows import BATCH_ROWS, one_batch, repeated, with_columns
from eloledger_model.errors import InputError
from eloledger_model.keys import keys_of
from eloledger_model.state import Array
from eloledger_model.table import Table
from eloledger_simulation.population import Population


@dataclass(frozen=True)
class Simulated:
    simulated_attempts: int
    seconds: float
    attempts_per_second: float
    """After the first round, which loads or compiles the kernels, unless that is the only one."""
    success_rate: float | None
    ability_correlation: float | None
    """Between the true abilities and the ratings of the learners who played."""
    ability_error: float | None
    """The root mean square of their differences in Elo points, once the mean difference is taken out."""


def play(
    session: Session, population: Population, attempts: int, seed: int, progress: Callable[[int], None]
) -> Simulated:
    """The same population and seed give the same ledger on any topology. A second run carries on from the first."""
    catalog = one_batch(population.catalog)
    # A scale of their own keeps the learners away from whatever other items the ledger has.
    scale = f"simulation-{seed}-{len(catalog)}"
    catalog = with_columns(catalog, {"scale": repeated(scale, pa.string(), len(catalog))})
    session.run(lambda engine: engine.controls.register(catalog))
    earlier = session.run(lambda engine: engine.reads.totals()).attempts
    item_numbers = Table(np.dtype(np.bool_))
    item_numbers.place(keys_of(population.item_ids))
    cohort = len(population.learner_ids)
    size = cohort if cohort <= BATCH_ROWS else min(cohort // 2, BATCH_ROWS)
    ratings, correct, started = np.full(cohort, np.nan), 0, time.perf_counter()
    timed_from, timed_attempts = started, attempts

    def choose(first: int) -> tuple[Array, pa.RecordBatch]:
        learners = np.arange(first, min(first + size, attempts)) % cohort
        learner_ids = population.learner_ids.take(learners)
        keys = keys_of(learner_ids)
        return learners, session.run(lambda engine: engine.reads.choose(keys, 1, None, scale, seed)).batch(learner_ids)

    def answer(first: int, learners: Array, picks: pa.RecordBatch) -> pa.Table:
        answers = population.answer(learners, item_numbers.find(keys_of(picks["item_id"])))
        attempt_ids = pa.array(earlier + np.arange(first, first + len(learners))).cast(pa.string())
        chosen = {name: picks[name] for name in ("learner_id", "item_id", "selection")}
        return pa.table({"attempt_id": attempt_ids, **chosen, **answers})

    def submit(rows: pa.Table) -> Future[list[pa.RecordBatch]]:
        return session.start(lambda engine: engine.lanes.submit(rows, ordered=True))

    def rounds() -> Iterator[tuple[Array, pa.RecordBatch]]:
        """In a large cohort, one half thinks while the other half's answers are being rated."""
        answered: tuple[Array, pa.Table] | None = None
        for first in range(0, attempts, size):
            if answered and size == cohort:
                yield answered[0], submit(answered[1]).result()[0]
                answered = None
            learners, picks = choose(first)
            rating = answered and (answered[0], submit(answered[1]))
            answered = learners, answer(first, learners, picks)
            if rating:
                yield rating[0], rating[1].result()[0]
        if answered:
            yield answered[0], submit(answered[1]).result()[0]

    for number, (learners, results) in enumerate(rounds()):
        if results["reason"].null_count < len(results):
            raise InputError(f"The ledger refused a simulated attempt: {results['reason'].drop_null()[0]}.")
        ratings[learners] = results["learner_rating_after"].to_numpy()
        correct += pc.sum(results["correct"]).as_py()
        progress(len(learners))
        if number == 0 and attempts > size:
            timed_from, timed_attempts = time.perf_counter(), attempts - size
    ended = time.perf_counter()
    rate, success_rate = timed_attempts / (ended - timed_from), correct / attempts if attempts else None
    return Simulated(attempts, ended - started, rate, success_rate, *_recovery(ratings, population.abilities))


def _recovery(ratings: Array, abilities: Array) -> tuple[float | None, float | None]:
    played = ~np.isnan(ratings)
    ratings, abilities = ratings[played], abilities[played]
    if len(np.unique(ratings)) < 2:
        return None, None
    return float(np.corrcoef(ratings, abilities)[0, 1]), float(np.std(ratings - abilities))
