"""`loadtest`: open-loop traffic against the real engine, and then an audit of what it stored."""

import os
import secrets
from collections.abc import Mapping
from contextlib import nullcontext
from numbers import Real
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from eloledger import arguments
from eloledger.queries import sql
from eloledger.questions.inputs import read_cast
from eloledger.questions.load_results import LoadAudit, LoadTest, sheet_of
from eloledger.questions.sheets import page_at
from eloledger.questions.venues import Venue, ledger_for, venue
from eloledger.records import Location, Progress, quiet
from eloledger.replaying import replay
from eloledger.writing import outside
from eloledger_model.errors import InputError, UnavailableError
from eloledger_simulation import traffic
from eloledger_simulation.casting import Cast
from eloledger_simulation.load.chaos import killing
from eloledger_simulation.load.pacing import ANSWERED, Sent
from eloledger_simulation.load.steps import MOST_STEPS, Step, next_rate, step_of
from eloledger_simulation.traffic import Requests

MOST_SECONDS, MOST_REQUESTS = 3600, 5_000_000
"""Of one step."""

_FIRST_RATE, _WARM_UP_REQUESTS = 500.0, 64


def loadtest(
    scenario: Location | None = None,
    *,
    changes: Mapping[str, Any] | None = None,
    rate: float | None = None,
    seconds: float | None = None,
    ramp: bool = False,
    p99_ms: float | None = None,
    http: bool = False,
    generators: int = 0,
    chaos: bool = False,
    url: str | None = None,
    ledger: Location | None = None,
    write_synthetic_learners: bool = False,
    out: Location | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> LoadTest:
    """Sends the busiest `seconds` of a scenario's day, or a steady `rate`, or with `ramp` one rate after another.

    The target is a scratch ledger unless `ledger` is named, and an engine of its own unless `url` is. `generators` is
    a number of Ray tasks, which send over HTTP. `options` are those of `open`.
    """
    cast, seconds = read_cast(scenario, changes), _positive("seconds", seconds, MOST_SECONDS) or (3 if ramp else 10)
    p99_ms = _positive("p99_ms", p99_ms, 1e6) or cast.scenario.goals.p99_ms
    rate = _positive("rate", rate, MOST_REQUESTS / seconds) or (_FIRST_RATE if ramp else None)
    arguments.whole_number("generators", generators, 0, os.cpu_count() or 1)
    if url is not None and (chaos or options):
        raise InputError(f"{'chaos' if chaos else min(options)} applies only to an engine that the test starts itself.")
    if chaos and options.get("runtime") == "local":
        raise InputError("chaos needs the Ray runtime, where each shard is a process.")
    page = None if out is None else outside(out, ledger, scenario)
    run = _Run(cast, seconds, p99_ms, chaos)
    requests = run.requests_at(rate)
    with page_at(page) as write, ledger_for(ledger, url, write_synthetic_learners) as path:
        with venue(path, url, http, generators, options) as place:
            run.warm_up(place)
            tried: list[tuple[float, bool]] = []
            while True:
                tried.append((rate or 0, run.step(place, requests).met))
                progress(1, MOST_STEPS if ramp else 1)
                if not (ramp and (rate := next_rate(tried, 10 / seconds, MOST_REQUESTS / seconds))):
                    break
                requests = run.requests_at(rate)
        write(sheet_of(result := run.result(place.name, ramp, run.audit(path))))
    return result


class _Run:
    def __init__(self, cast: Cast, seconds: float, p99_ms: float, chaos: bool) -> None:
        self._scenario, self._seconds, self._p99_ms, self._chaos = cast.scenario, seconds, p99_ms, chaos
        self._population = cast.population(cast.scenario.learners.count, cast.scenario.seed)
        self._prefix, self._attempts = f"loadtest-{secrets.token_hex(4)}-", 0
        self._steps: list[Step] = []
        self._killed: list[str] = []
        self._acknowledged: list[pa.Array] = []

    def requests_at(self, rate: float | None) -> Requests:
        shape, seed = self._scenario.traffic, self._scenario.seed + len(self._steps)
        if rate:
            return traffic.steady(shape, self._population, rate, self._seconds, seed)
        whole = traffic.day(shape, self._population, seed)
        rush = whole.between(start := whole.busiest(self._seconds), start + self._seconds)
        if len(rush.seconds) > MOST_REQUESTS:
            raise InputError(f"That is {len(rush.seconds):,} requests, and a step has at most {MOST_REQUESTS:,}.")
        return rush

    def warm_up(self, place: Venue) -> None:
        """Kernels are loaded on first use, and a repeat takes a path of its own. None of that is load."""
        requests = traffic.steady(self._scenario.traffic, self._population, 5 * _WARM_UP_REQUESTS, 0.2, 0)
        attempts = self._attempts_of(requests)
        for _ in range(4):  # With nothing compiled yet, a round may run out of patience.
            answered = self._offer(place, requests, attempts).outcome == ANSWERED
            if answered.all() and len(self._acknowledged) > 1:
                return
        if not answered.any():
            raise UnavailableError(f"The engine {place.name} accepts nothing. Check its log, and ELOLEDGER_TOKEN.")

    def step(self, place: Venue, requests: Requests) -> Step:
        attempts, engine = self._attempts_of(requests), place.engine if self._chaos else None
        with killing(engine.shards, self._seconds, self._scenario.seed, self._killed) if engine else nullcontext():
            sent = self._offer(place, requests, attempts)
        self._steps.append(step_of(sent, self._seconds, self._p99_ms))
        return self._steps[-1]

    def audit(self, path: Location) -> LoadAudit:
        replayed, acknowledged = replay(path), pa.chunked_array(self._acknowledged, pa.string()).unique()
        if replayed.finding:
            return LoadAudit(False, str(replayed.finding), len(acknowledged), None, None, None)
        stored = sql(path, "SELECT attempt_id FROM attempts WHERE starts_with(attempt_id, ?)", [self._prefix])[0]
        missing, doubled = pc.index_in(acknowledged, stored).null_count, len(stored) - len(stored.unique())
        return LoadAudit(not (missing or doubled), None, len(acknowledged), len(stored), missing, doubled)

    def result(self, target: str, ramp: bool, audit: LoadAudit) -> LoadTest:
        best = max((step for step in self._steps if step.met), key=lambda it: it.offered_per_second, default=None)
        misses = [step for step in self._steps if not step.met]
        deciding = min(misses, key=lambda it: it.offered_per_second) if misses else best
        return LoadTest(
            scenario=self._scenario.name,
            target=target,
            ok=audit.ok,
            met=best is not None,
            goal_p99_ms=self._p99_ms,
            latency_ms=(best or deciding or self._steps[0]).latency_ms,
            highest_per_second=best.offered_per_second if best and ramp else None,
            generator_limited=bool(deciding and deciding.generator_limited),
            steps=self._steps,
            killed=self._killed,
            audit=audit,
        )

    def _attempts_of(self, requests: Requests) -> pa.Table:
        numbered = requests._replace(attempt=requests.attempt.astype("i8") + self._attempts)
        self._attempts = int(numbered.attempt.max()) + 1
        return traffic.attempts_of(numbered, self._population, self._prefix)

    def _offer(self, place: Venue, requests: Requests, attempts: pa.Table) -> Sent:
        sent = place.offer(requests.seconds, attempts)
        self._acknowledged.append(attempts["attempt_id"].filter(sent.outcome == ANSWERED).combine_chunks())
        return sent


def _positive(name: str, value: object, highest: float) -> float | None:
    if value is None:
        return None
    if not (isinstance(value, Real) and 0 < float(value) <= highest):
        raise InputError(f"{name} is {value!r}, but must be above 0 and at most {highest:,.0f}.")
    return float(value)
