"""One configuration under one stream of requests."""

from dataclasses import dataclass

import numpy as np

from eloledger_model.state import Array
from eloledger_simulation.planning import events
from eloledger_simulation.planning.events import BIN_SECONDS, ITEMS, LEARNERS, PARTS
from eloledger_simulation.scenarios.settings import Platform
from eloledger_simulation.traffic import Requests

_NOISE_DRAWS = 1 << 14


@dataclass(frozen=True)
class Run:
    requests: Requests
    latencies: Array
    """In seconds, and NaN where the request was refused."""
    lags: Array
    """How long each D1 insert took, in the place of the request that sent it."""
    utilisation: Array
    """For each of `PARTS` and each bin, the share of its time that was asked of the busiest one."""
    object_requests: int
    cold_starts: int
    turns: int
    refused_inserts: int
    billed_seconds: float

    @property
    def refused(self) -> int:
        return int(np.isnan(self.latencies).sum())

    @property
    def rates(self) -> Array:
        """Requests a second, in each bin."""
        edges = np.arange(self.utilisation.shape[1] + 1) * BIN_SECONDS
        return np.diff(self.requests.seconds.searchsorted(edges)) / BIN_SECONDS

    def bottleneck(self) -> tuple[str, float]:
        """The part that is asked for the most, and the rate at which traffic like that moment's would fill it.

        More children ask no more of any one learner's object, so those count only once they are full.
        """
        shares = self.utilisation.copy()
        shares[LEARNERS] *= shares[LEARNERS].max() >= 1 or not shares[ITEMS:].any()
        part, moment = np.unravel_index(shares.argmax(), shares.shape)
        fullest = self.utilisation[part, moment]
        return PARTS[part], float(self.rates[moment] / fullest) if fullest else np.inf


def simulate(platform: Platform, requests: Requests, seed: int = 0) -> Run:
    random, count = np.random.default_rng([seed, 4]), len(requests.seconds)
    learners, items = int(requests.learner.max()) + 1, int(requests.item.max()) + 1
    shard_of = learners + (random.random(items) * platform.item_shards).astype(np.int32)  # As a hash would deal them.
    latencies, lags = np.full((2, count), np.nan, np.float32)
    peaks, tallies = np.zeros((len(PARTS), int(requests.seconds[-1] / BIN_SECONDS) + 2)), np.zeros(1, events.TALLY)
    given = requests.seconds, requests.learner, requests.item, requests.is_retry
    stations, noise = _stations(platform, learners), _noise(platform.variation)
    events.run(_model(platform), given, shard_of, stations, noise, (latencies, lags, peaks, tallies))
    return Run(requests, latencies, lags, peaks / BIN_SECONDS, *tallies[0].item())


def percentiles_ms(seconds: Array, *percents: float) -> list[float]:
    """Of the values that are there. With none, each is 0."""
    present = seconds[~np.isnan(seconds)]
    return [1000 * float(value) for value in np.percentile(present if len(present) else [0.0], percents)]


def _model(platform: Platform) -> Array:
    model = np.zeros(1, events.MODEL)
    for name in events.TIMES:
        model[name] = getattr(platform, f"{name}_ms") / 1000
    model["hibernate"], model["queue"] = platform.hibernate_seconds, platform.queue_seconds
    model["billed_idle"] = platform.hibernate_seconds * platform.billed_until_hibernation
    model["rows_per_insert"] = platform.rows_per_insert
    return model


def _stations(platform: Platform, learners: int) -> Array:
    counts = learners, platform.item_shards, platform.databases, platform.shared_threads
    stations, objects = np.zeros(sum(counts), events.STATION), learners + platform.item_shards
    numbers, threads = np.arange(len(stations)), platform.shared_threads
    stations["part"] = np.arange(len(PARTS)).repeat(counts)
    stations["thread"] = objects + platform.databases + numbers % threads if threads else numbers
    stations["database"] = objects + numbers % platform.databases
    stations["active_until"], stations["last_in_line"] = -np.inf, -1
    return stations


def _noise(variation: float) -> Array:
    """Evenly spaced quantiles of the gamma distribution that has this spread and a mean of 1."""
    from scipy.special import gammaincinv

    if variation < 1e-3:
        return np.ones(1)
    quantiles = gammaincinv(variation**-2, (np.arange(_NOISE_DRAWS) + 0.5) / _NOISE_DRAWS)
    return np.asarray(quantiles / quantiles.mean())
