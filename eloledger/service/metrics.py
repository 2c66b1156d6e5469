"""Prometheus metrics. A request only adds to plain counters, and the rest is done when they are scraped."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

import pyarrow as pa
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from eloledger.service.shapes import Status

_BOUNDS_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)


class _Timings:
    def __init__(self) -> None:
        self.buckets, self.seconds = [0] * (len(_BOUNDS_SECONDS) + 1), 0.0


class Metrics(Collector):
    def __init__(self) -> None:
        self._timings: defaultdict[tuple[str, int], _Timings] = defaultdict(_Timings)
        self._attempts = Counter({"applied": 0, "duplicate": 0, "rejected": 0})
        self._batches = 0
        self._status: Status | None = None
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def observe(self, route: str, status: int, seconds: float) -> None:
        timings = self._timings[route, status]
        timings.buckets[bisect_left(_BOUNDS_SECONDS, seconds)] += 1
        timings.seconds += seconds

    def count(self, results: pa.Table) -> None:
        self._attempts.update(results["status"].to_pylist())
        self._batches += 1

    def text(self, status: Status | None) -> bytes:
        """`status` is None if the engine does not answer."""
        self._status = status
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        requests = HistogramMetricFamily("eloledger_request_seconds", "Time to answer.", labels=["route", "status"])
        for (route, code), timings in self._timings.items():
            buckets = list(zip([*map(str, _BOUNDS_SECONDS), "+Inf"], accumulate(timings.buckets), strict=True))
            requests.add_metric([route, str(code)], buckets, timings.seconds)
        attempts = CounterMetricFamily("eloledger_attempts", "Attempts through this front end.", labels=["status"])
        for verdict, count in self._attempts.items():
            attempts.add_metric([verdict], count)
        yield from (requests, attempts)
        yield CounterMetricFamily("eloledger_batches", "Calls that carried those attempts.", self._batches)
        yield GaugeMetricFamily("eloledger_ready", "1 while ready.", bool(self._status and self._status.ready))
        if self._status:
            yield from _gauges(self._status)


def _gauges(status: Status) -> Iterator[Metric]:
    engine = status.engine
    for name, meaning, value in (
        ("requests_in_progress", "Requests admitted and not yet answered.", status.requests_in_progress),
        ("queued_rows", "Attempts waiting in the engine.", engine.queued_rows),
        ("queued_calls", "Calls waiting in the engine.", engine.queued_calls),
        ("unsealed_rows", "Durable rows that are not yet in Parquet.", engine.unsealed_rows),
        ("unsealed_seconds", "The age of the oldest of those.", engine.unsealed_seconds),
        ("shards", "Shards that the engine has.", len(engine.shards)),
        ("shards_up", "Shards that are answering.", sum(shard.pid is not None for shard in engine.shards)),
    ):
        yield GaugeMetricFamily(f"eloledger_{name}", meaning, value)
    restarts = sum(shard.restarts for shard in engine.shards)
    yield CounterMetricFamily("eloledger_shard_restarts", "Shards that were replaced.", restarts)
