"""What one stretch of load came to, and which rate a ramp tries next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from hdrh.histogram import HdrHistogram

from eloledger_model.state import Array
from eloledger_simulation.load.pacing import ANSWERED, OUTCOMES, TIMED_OUT, UNSENT, Sent

PERCENTILES = {"p50": 50, "p75": 75, "p90": 90, "p95": 95, "p99": 99, "p99.9": 99.9, "max": 100}
MOST_STEPS = 16

_LONGEST_US = 2 * 3600 * 10**6
_CLOSE_ENOUGH = 1.15
_LATE_MS, _LATE_SHARE_OF_LATENCY, _FLAT_OUT = 5.0, 0.25, 0.85


@dataclass(frozen=True)
class Step:
    offered_per_second: float
    answered_per_second: float
    requests: int
    outcomes: dict[str, int]
    latency_ms: dict[str, float]
    """From when each request was due, for those that were answered or timed out."""
    generator_lag_p99_ms: float
    generator_busy_share: float
    generator_limited: bool
    """The generator could not keep to its schedule, so the target may be better than this step makes it look."""
    met: bool
    """Every request was answered, and the p99 was within the goal."""
    slowest_ms_by_second: list[float]
    histogram: str
    """The latencies in microseconds, in HdrHistogram's compressed encoding."""


def step_of(sent: Sent, seconds: float, p99_ms: float) -> Step:
    timed, left = np.isin(sent.outcome, (ANSWERED, TIMED_OUT)), sent.outcome != UNSENT
    latencies, counts = (sent.ended - sent.due)[timed], np.bincount(sent.outcome, minlength=len(OUTCOMES))
    histogram, slowest = _histogram(latencies), np.zeros(math.ceil(seconds))
    np.maximum.at(slowest, np.minimum(sent.due[timed].astype(np.int64), len(slowest) - 1), 1000 * latencies)
    values = histogram.get_percentile_to_value_dict(list(PERCENTILES.values()))
    latency_ms = {name: values.get(percent, 0) / 1000 for name, percent in PERCENTILES.items()}
    lag_ms = _histogram((sent.left - sent.due)[left]).get_value_at_percentile(99) / 1000
    late = lag_ms > max(_LATE_MS, _LATE_SHARE_OF_LATENCY * latency_ms["p99"])
    return Step(
        offered_per_second=len(sent.due) / seconds,
        answered_per_second=float(counts[ANSWERED] / sent.ended[left].max(initial=seconds)),
        requests=len(sent.due),
        outcomes=dict(zip(OUTCOMES, counts.tolist(), strict=True)),
        latency_ms=latency_ms,
        generator_lag_p99_ms=lag_ms,
        generator_busy_share=sent.busy_share,
        generator_limited=late or sent.busy_share > _FLAT_OUT,
        met=bool(counts[ANSWERED] == len(sent.due)) and latency_ms["p99"] <= p99_ms,
        slowest_ms_by_second=slowest.round(3).tolist(),
        histogram=histogram.encode().decode(),
    )


def next_rate(tried: Sequence[tuple[float, bool]], lowest: float, highest: float) -> float | None:
    """Doubles or halves until one rate meets the goal and a higher one misses it, and then closes in."""
    good = max((rate for rate, met in tried if met), default=None)
    bad = min((rate for rate, met in tried if not met), default=None)
    if len(tried) >= MOST_STEPS or (good or 0) >= highest or (bad or math.inf) <= lowest:
        return None
    if good and bad:
        return math.sqrt(good * bad) if bad > _CLOSE_ENOUGH * good else None
    return min(2 * good, highest) if good else max((bad or 0) / 2, lowest)


def _histogram(seconds: Array) -> HdrHistogram:
    """Values are first grouped more finely than the histogram tells them apart, to spare a call for each."""
    histogram = HdrHistogram(1, _LONGEST_US, 3)
    fractions, exponents = np.frexp(np.clip(seconds * 1e6, 0, _LONGEST_US))
    grouped = np.ldexp(np.floor(fractions * 4096) / 4096, exponents).astype(np.int64)
    for value, count in np.transpose(np.unique(grouped, return_counts=True)).tolist():
        histogram.record_value(value, count)
    return histogram
