"""When requests arrive, and whose they are. Nothing here waits for an answer, and one seed gives one day."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_model.errors import InputError
from eloledger_model.state import POINTS_PER_LOGIT, TARGET, Array
from eloledger_simulation.population import Population
from eloledger_simulation.scenarios.settings import Traffic

MOST_REQUESTS = 60_000_000
_THINK_SHAPE = 3.0


class Requests(NamedTuple):
    """In order of arrival. A retry has the attempt, learner and item of the request that it repeats."""

    seconds: Array
    attempt: Array
    learner: Array
    item: Array
    is_retry: Array

    def take(self, rows: Array | slice) -> Requests:
        return Requests(*(column[rows] for column in self))

    def between(self, start: float, end: float) -> Requests:
        """With the clock set to 0 at `start`."""
        part = self.take(slice(*self.seconds.searchsorted([start, end])))
        return part._replace(seconds=part.seconds - start)

    def busiest(self, seconds: float) -> float:
        """When the busiest stretch of this length starts."""
        starts = np.arange(self.seconds[0], max(self.seconds[-1] - seconds, self.seconds[0]) + 1)
        return float(starts[np.argmax(self.seconds.searchsorted(starts + seconds) - self.seconds.searchsorted(starts))])


def day(traffic: Traffic, population: Population, seed: int) -> Requests:
    """Sessions in lessons and outside them, some of which are played offline and uploaded later."""
    random, cohort = np.random.default_rng([seed, 2]), len(population.learner_ids)
    sessions = max(round(cohort * traffic.sessions_per_learner), 1)
    _check_size(sessions * traffic.attempts_per_session * (1 + traffic.retry_share))
    learners = np.arange(sessions, dtype=np.int32) % cohort
    starts = _session_starts(traffic, sessions, random)
    lengths = 1 + random.poisson(traffic.attempts_per_session - 1, sessions)
    gaps = random.gamma(_THINK_SHAPE, traffic.think_seconds / _THINK_SHAPE, lengths.sum())
    firsts, offline = np.cumsum(lengths) - lengths, random.random(sessions) < traffic.offline_share
    starts += offline * (np.add.reduceat(gaps, firsts) + random.exponential(60 * traffic.offline_minutes, sessions))
    gaps[offline.repeat(lengths)] = 1 / traffic.upload_per_second
    starts += gaps[firsts]
    seconds = np.cumsum(gaps, out=gaps)
    seconds += (starts - seconds[firsts]).repeat(lengths)
    return _requests(traffic, population, seconds, learners.repeat(lengths), random)


def steady(traffic: Traffic, population: Population, rate: float, seconds: float, seed: int) -> Requests:
    """Poisson arrivals from any learner, at `rate` a second with the retries."""
    random = np.random.default_rng([seed, 3])
    _check_size(rate * seconds)
    # The retries of attempts from before the start keep the rate even.
    lead = min(4 * traffic.retry_seconds, seconds)
    count = max(round(rate * (lead + seconds) / (1 + traffic.retry_share)), 1)
    times = random.uniform(0, lead + seconds, count)
    times[0] = lead  # There is always a request.
    learners = random.integers(len(population.learner_ids), size=count, dtype=np.int32)
    return _requests(traffic, population, times, learners, random).between(lead, lead + seconds)


def attempts_of(requests: Requests, population: Population, prefix: str = "") -> pa.Table:
    """A row for each request. Every id starts with `prefix`."""

    def prefixed(ids: pa.Array) -> pa.Array:
        return pc.binary_join_element_wise(prefix, ids, "")

    numbers, firsts, repeats = np.unique(requests.attempt, return_index=True, return_inverse=True)
    learners, items = requests.learner[firsts], requests.item[firsts]
    ids = {
        "attempt_id": prefixed(pa.array(numbers).cast(pa.string())),
        "learner_id": prefixed(population.learner_ids.take(learners)),
        "item_id": prefixed(population.item_ids.take(items)),
    }
    return pa.table(ids | population.answer(learners, items)).take(repeats)


def _session_starts(traffic: Traffic, sessions: int, random: np.random.Generator) -> Array:
    classes = np.arange(sessions) // traffic.class_size
    count = classes[-1] + 1
    bells = 60.0 * random.choice(traffic.lesson_minutes, count) + random.exponential(
        traffic.class_spread_seconds, count
    )
    in_lessons = bells[classes] + random.exponential(traffic.child_spread_seconds, sessions)
    in_class = random.random(count) < traffic.class_share
    return np.where(in_class[classes], in_lessons, random.uniform(0, 3600 * traffic.hours, sessions))


def _requests(
    traffic: Traffic, population: Population, seconds: Array, learners: Array, random: np.random.Generator
) -> Requests:
    items, count = _items(traffic, population, learners, random), len(seconds)
    retried = np.flatnonzero(random.random(count, np.float32) < traffic.retry_share).astype(np.int32)
    seconds = np.append(seconds, seconds[retried] + random.exponential(traffic.retry_seconds, len(retried)) + 1e-6)
    order = np.argsort(seconds)
    attempts = np.append(np.arange(count, dtype=np.int32), retried)[order]
    return Requests(seconds[order], attempts, learners[attempts], items[attempts], order >= count)


def _items(traffic: Traffic, population: Population, learners: Array, random: np.random.Generator) -> Array:
    """Items that suit their learners, as selection's would, so that the middle of the bank is the busiest."""
    order = np.argsort(population.difficulties).astype(np.int32)
    suited = population.abilities - POINTS_PER_LOGIT * np.log(TARGET / (1 - TARGET))
    ranks = population.difficulties[order].searchsorted(suited).astype(np.int32)[learners]
    reach = len(order) // 20 + 1
    ranks = ranks.clip(reach, len(order) - reach) + random.integers(-reach, reach, len(ranks), np.int32)
    items: Array = order.take(ranks, mode="clip")
    hot = np.flatnonzero(random.random(len(items), np.float32) < traffic.hot_share)
    items[hot] = random.integers(min(traffic.hot_items, len(order)), size=len(hot))
    return items


def _check_size(requests: float) -> None:
    if requests > MOST_REQUESTS:
        raise InputError(f"That is about {requests:,.0f} requests, and a simulation has at most {MOST_REQUESTS:,}.")
