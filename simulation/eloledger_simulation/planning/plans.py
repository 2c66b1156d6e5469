"""Plays a day as configured, finds the fewest shards and databases that meet the goals, and plays it with those."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from eloledger_simulation.casting import Cast
from eloledger_simulation.planning.costs import Charge, monthly_charges, stored_gb
from eloledger_simulation.planning.events import BIN_SECONDS, D1, ITEMS, PARTS
from eloledger_simulation.planning.runs import Run, percentiles_ms, simulate
from eloledger_simulation.scenarios import Scenario
from eloledger_simulation.scenarios.settings import MOST_OBJECTS, Platform
from eloledger_simulation.traffic import Requests, day

_COUNTS = sorted({min(round(2 ** (step / 3)), MOST_OBJECTS) for step in range(37)})
"""The numbers of shards and databases that are tried, each about a quarter more than the last."""

_RUSH_SECONDS, _LEAD_SECONDS = 60, 20
_BINS_A_MINUTE = round(60 / BIN_SECONDS)


@dataclass(frozen=True)
class Day:
    item_shards: int
    databases: int
    holds: bool
    """Nothing was refused, and latency and D1's lag met their goals, over the day and in its busiest minute."""
    latency_ms: dict[str, float]
    rush_p99_ms: float
    d1_lag_p99_ms: float
    refused_requests: int
    refused_inserts: int
    cold_start_share: float
    bottleneck: str
    saturation_per_second: float
    peak_utilisation: dict[str, float]
    days_until_full: float
    by_minute: dict[str, list[float]]


@dataclass(frozen=True)
class Plan:
    scenario: str
    learners: int
    attempts: int
    requests: int
    peak_per_second: float
    configured: Day
    needed: Day
    """With the fewest shards and databases that meet the goals or, if none do, past which more hardly help."""
    databases_for_rate: int
    databases_for_size: int
    obstacle: str | None
    """Why no number of shards meets the goals."""
    monthly_dollars: float
    charges: list[Charge]
    assumptions: dict[str, Any]


def make_plan(cast: Cast) -> Plan:
    scenario, seed = cast.scenario, cast.scenario.seed
    requests = day(scenario.traffic, cast.population(scenario.learners.count, seed), seed)
    attempts, rush_start = int((~requests.is_retry).sum()), requests.busiest(_RUSH_SECONDS)
    configured = _day(scenario, scenario.platform, simulate(scenario.platform, requests, seed), attempts, rush_start)
    rush = requests.between(rush_start - _LEAD_SECONDS, rush_start + _RUSH_SECONDS)
    shards, obstacle = _shards_needed(scenario, rush)
    for_rate = _databases_needed(scenario, shards, rush)
    for_size = math.ceil(stored_gb(scenario, attempts) / scenario.platform.database_gb)
    platform = replace(scenario.platform, item_shards=shards, databases=max(for_rate, for_size))
    run = simulate(replace(platform, databases=min(platform.databases, MOST_OBJECTS)), requests, seed)
    charges = monthly_charges(replace(scenario, platform=platform), run, attempts)
    return Plan(
        scenario=scenario.name,
        learners=scenario.learners.count,
        attempts=attempts,
        requests=len(requests.seconds),
        peak_per_second=float(run.rates.max()),
        configured=configured,
        needed=_day(scenario, platform, run, attempts, rush_start),
        databases_for_rate=for_rate,
        databases_for_size=for_size,
        obstacle=obstacle,
        monthly_dollars=sum(charge.dollars for charge in charges),
        charges=charges,
        assumptions={name: it for name, it in msgspec.to_builtins(scenario).items() if name != "experiment"},
    )


def _shards_needed(scenario: Scenario, rush: Requests) -> tuple[int, str | None]:
    goals, tried = scenario.goals, {}
    for shards in _COUNTS:
        run = simulate(replace(scenario.platform, item_shards=shards), rush, scenario.seed)
        [p99_ms] = percentiles_ms(run.latencies[rush.seconds >= _LEAD_SECONDS], 99)
        p99_ms, fullest = math.inf if run.refused else p99_ms, float(run.utilisation[ITEMS].max())
        if p99_ms <= goals.p99_ms and fullest <= goals.most_utilisation:
            return shards, None
        tried[shards] = fullest, p99_ms
    enough = max(1.05 * min(fullest for fullest, _ in tried.values()), goals.most_utilisation)
    shards = next(shards for shards, (fullest, _) in tried.items() if fullest <= enough)
    fullest, best_ms = tried[shards][0], min(p99_ms for _, p99_ms in tried.values())
    if fullest > goals.most_utilisation:
        return shards, f"One hot item asks for about {fullest:.0%} of a shard's time, and an item cannot be split."
    if math.isinf(best_ms):
        return shards, "Requests are refused before they reach an item shard, however many there are."
    return shards, f"With any number of shards, the busiest minute's p99 is at least {best_ms:,.0f} ms."


def _databases_needed(scenario: Scenario, shards: int, rush: Requests) -> int:
    for databases in _COUNTS:
        run = simulate(replace(scenario.platform, item_shards=shards, databases=databases), rush, scenario.seed)
        quick = percentiles_ms(run.lags, 99)[0] <= scenario.goals.d1_lag_ms and not run.refused_inserts
        if quick and run.utilisation[D1].max() <= scenario.goals.most_utilisation:
            break
    return databases


def _day(scenario: Scenario, platform: Platform, run: Run, attempts: int, rush_start: float) -> Day:
    rush = slice(*run.requests.seconds.searchsorted([rush_start, rush_start + _RUSH_SECONDS]))
    latency_ms = dict(zip(("p50", "p90", "p99", "p99.9"), percentiles_ms(run.latencies, 50, 90, 99, 99.9), strict=True))
    [rush_p99_ms], goals = percentiles_ms(run.latencies[rush], 99), scenario.goals
    lag_ms = max(*percentiles_ms(run.lags, 99), *percentiles_ms(run.lags[rush], 99))
    quick = max(latency_ms["p99"], rush_p99_ms) <= goals.p99_ms and lag_ms <= goals.d1_lag_ms
    bottleneck, saturation = run.bottleneck()
    used = {part: shares for part, shares in zip(PARTS, run.utilisation, strict=True) if shares.any()}
    return Day(
        item_shards=platform.item_shards,
        databases=platform.databases,
        holds=quick and not run.refused and not run.refused_inserts,
        latency_ms=latency_ms,
        rush_p99_ms=rush_p99_ms,
        d1_lag_p99_ms=lag_ms,
        refused_requests=run.refused,
        refused_inserts=run.refused_inserts,
        cold_start_share=run.cold_starts / run.turns,
        bottleneck=bottleneck,
        saturation_per_second=saturation,
        peak_utilisation={part: float(shares.max()) for part, shares in used.items()},
        days_until_full=platform.databases * platform.database_gb * 1e9 / (attempts * platform.row_bytes),
        by_minute=_by_minute(run, {"requests_per_second": run.rates, **used}),
    )


def _by_minute(run: Run, series: dict[str, Any]) -> dict[str, list[float]]:
    """Each minute's p99, which is 0 if nothing was answered, and the peak of each series."""
    firsts = np.arange(0, run.utilisation.shape[1], _BINS_A_MINUTE)
    minutes = np.split(run.latencies, run.requests.seconds.searchsorted(firsts[1:] * BIN_SECONDS))
    peaks = {name: np.maximum.reduceat(values, firsts).round(4).tolist() for name, values in series.items()}
    return {"p99_ms": [round(percentiles_ms(latencies, 99)[0], 1) for latencies in minutes], **peaks}
