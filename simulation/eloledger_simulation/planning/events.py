"""Plays requests through Durable Objects and D1, event by event. No clock is read, so a run repeats exactly.

A learner's object takes one turn at a time. In a turn it wakes if it has hibernated, checks the attempt, calls the
item's shard, writes, and replies; then the row goes to D1. Work occupies an object's one thread, behind its input
gate. A write holds only the reply, behind the output gate, and the thread takes other work meanwhile. Whatever would
queue for too long is refused as overloaded.
"""

import heapq
from typing import Any

import numpy as np

from eloledger_model.compiled import formula, kernel
from eloledger_model.draws import below
from eloledger_model.keys import Word
from eloledger_model.state import Array, Record, record

BIN_SECONDS = 10.0
PARTS = ("learner objects", "item shards", "D1", "shared threads")
LEARNERS, ITEMS, D1, THREADS = range(len(PARTS))

TIMES = ("network", "hop", "learner", "item", "write", "cold_start", "query")
MODEL = record(**dict.fromkeys((*TIMES, "hibernate", "queue", "billed_idle"), "f8"), rows_per_insert="i8")
"""In seconds."""

STATION = record(
    free_at="f8",  # when its thread has done all that it has been given
    active_until="f8",
    billed_until="f8",
    demand="f8",  # the seconds of work asked of it in this bin, refused or not
    bin="i4",
    part="i4",
    thread="i4",  # the station whose thread it runs on
    database="i4",
    unsent_rows="i4",
    last_in_line="i4",  # -1 unless a turn is being taken
)
"""An object, a database or a shared thread."""

TALLY = record(object_requests="i8", cold_starts="i8", turns="i8", refused_inserts="i8", billed_seconds="f8")

_TURN, _CALL, _RETURN, _END = range(4)
_LINE_END = -1


@kernel
def run(
    models: Array, requests: tuple[Array, ...], shard_of: Array, stations: Array, noise: Array, results: tuple[Any, ...]
) -> None:
    """Learners are the first stations. Fills in each request's latency and D1 lag, which stay NaN if it has none."""
    arrivals, learners, items, is_retry = requests
    latencies, lags, peaks, tallies = results
    model, tally = models[0], tallies[0]
    behind = np.full(len(arrivals), _LINE_END, np.int32)
    events, arrived = [(np.inf, 0)], 0
    while arrived < len(arrivals) or len(events) > 1:
        if arrived < len(arrivals) and arrivals[arrived] <= events[0][0]:
            now, request, event = arrivals[arrived], arrived, _TURN
            arrived += 1
            tally.object_requests += 1
            learner = stations[learners[request]]
            ahead, learner.last_in_line = learner.last_in_line, request
            if ahead != _LINE_END:
                behind[ahead] = request
                continue
        else:
            now, code = heapq.heappop(events)
            request, event = divmod(code, 4)
        learner, luck = stations[learners[request]], Word(request)
        if event == _TURN:
            tally.turns += 1
            waiting = model.hop + model.item + 2 * model.write
            _ask(learner, now, 0.0 if is_retry[request] else waiting, peaks)
            work = _varied(model.learner, noise, luck, 0)
            done = _work(model, stations, learner, arrivals[request], now, work, peaks, tally)
            if np.isnan(done):
                then, event = now, _END
            elif is_retry[request]:  # The first result is at hand.
                then, event = done, _END
                latencies[request] = done - arrivals[request] + _varied(model.network, noise, luck, 1)
            else:
                then, event = done + _varied(model.hop, noise, luck, 2) / 2, _CALL
        elif event == _CALL:
            tally.object_requests += 1
            shard = stations[shard_of[items[request]]]
            done = _work(model, stations, shard, now, now, _varied(model.item, noise, luck, 3), peaks, tally)
            if np.isnan(done):
                then, event = now + model.hop / 2, _END
            else:
                done += _varied(model.write, noise, luck, 4)
                _stay_awake(model, shard, now, done, tally)
                then, event = done + _varied(model.hop, noise, luck, 2) / 2, _RETURN
        elif event == _RETURN:
            then, event = now + _varied(model.write, noise, luck, 5), _END
            latencies[request] = then - arrivals[request] + _varied(model.network, noise, luck, 1)
            work = _varied(model.query, noise, luck, 6)
            lags[request] = _insert(model, stations[learner.database], now, work, peaks, tally)
        else:
            _stay_awake(model, learner, arrivals[request], now, tally)
            if behind[request] == _LINE_END:
                learner.last_in_line = _LINE_END
                continue
            then, request, event = now, behind[request], _TURN
        heapq.heappush(events, (then, 4 * request + event))


@formula
def _varied(mean: float, noise: Array, luck: Word, draw: int) -> float:
    return float(mean * noise[below(luck, draw, len(noise))])


@formula
def _work(
    model: Record, stations: Array, station: Record, since: float, now: float, work: float, peaks: Array, tally: Record
) -> float:
    """Queues work for an object's thread. Returns when it will be done, or NaN if it is refused."""
    thread, cold = stations[station.thread], now - station.active_until > model.hibernate
    work += model.cold_start * cold
    _ask(station, now, work, peaks)
    if thread.part == THREADS:
        _ask(thread, now, work, peaks)
    start = max(now, thread.free_at)
    if start - since > model.queue:
        return np.nan
    tally.cold_starts += cold and station.part == LEARNERS
    thread.free_at = start + work
    return float(start + work)


@formula
def _insert(model: Record, database: Record, now: float, work: float, peaks: Array, tally: Record) -> float:
    """Returns how long the insert takes, or NaN if it is refused or waits for more rows."""
    database.unsent_rows += 1
    if database.unsent_rows < model.rows_per_insert:
        return np.nan
    database.unsent_rows = 0
    _ask(database, now, work, peaks)
    if database.free_at - now > model.queue:
        tally.refused_inserts += 1
        return np.nan
    database.free_at = max(now, database.free_at) + work
    return float(database.free_at - now)


@formula
def _ask(station: Record, now: float, work: float, peaks: Array) -> None:
    """`peaks` has, for each part and bin, the most work that was asked of any one station."""
    current = min(int(now / BIN_SECONDS), peaks.shape[1] - 1)
    station.demand = work + (station.demand if current == station.bin else 0.0)
    station.bin = current
    peaks[station.part, current] = max(peaks[station.part, current], station.demand)


@formula
def _stay_awake(model: Record, station: Record, start: float, end: float, tally: Record) -> None:
    """Time in which requests overlap is billed once."""
    station.active_until = max(station.active_until, end)
    tally.billed_seconds += max(end + model.billed_idle - max(start, station.billed_until), 0.0)
    station.billed_until = max(station.billed_until, end + model.billed_idle)
