"""Sends new attempts to a port on loopback: as fast as they are answered with wrk, or at a fixed rate."""

import asyncio
import itertools
import json
import random
import subprocess
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

import httptools
import uvloop

ITEMS = 1000

_ATTEMPT = (
    '{"attempt_id":"%04d%022d","learner_id":"learner-%d","item_id":"item-%d","correct":%s,"response_time_ms":%d,'
    '"time_limit_ms":20000,"skill_ids":["times"],"timestamp":"2026-01-01T10:00:00Z","input_method":"keypad",'
    '"hint_used":false,"sequence_index_in_session":1}'
)
_HEAD = "POST /v1/attempts HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n"
_SCRIPT = """
local number, attempt, head, run, learners, items, rows, token = 0, %s, %s, %d, %d, %d, %d, %s
function request()
  local attempts = {}
  for row = 1, rows do
    number = number + 1
    local correct, time_ms = tostring(math.random(4) > 1), math.random(300, 20000)
    attempts[row] = attempt:format(run, number, math.random(learners), math.random(items), correct, time_ms)
  end
  local body = rows == 1 and attempts[1] or "[" .. table.concat(attempts, ",") .. "]"
  return head:format(token, #body) .. body
end
function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99), failed)
end
"""
_runs = itertools.count()


class Target(NamedTuple):
    port: int
    learners: int
    token: str = "none"


class Figures(NamedTuple):
    attempts_per_second: float
    p50_ms: float
    p99_ms: float


def closed_loop(target: Target, connections: int, seconds: int, rows: int = 1) -> tuple[Figures, int]:
    """Also returns how many attempts were acknowledged. Any other answer than 200 is an error."""
    texts = json.dumps(_ATTEMPT), json.dumps(_HEAD)
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(_SCRIPT % (*texts, next(_runs), target.learners, ITEMS, rows, json.dumps(target.token)))
        script.flush()
        size = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s"]
        report = subprocess.check_output(["wrk", *size, "-s", script.name, f"http://127.0.0.1:{target.port}"])
    requests, duration_us, p50_us, p99_us, failed = map(float, report.splitlines()[-1].split())
    if failed:
        raise RuntimeError(f"{failed:.0f} of {requests:.0f} requests failed.")
    return Figures(requests * rows / duration_us * 1e6, p50_us / 1000, p99_us / 1000), int(requests) * rows


class Offered(NamedTuple):
    requests: int
    """Sent, which is fewer than were due if every connection was waiting or this process fell behind."""
    seconds_by_status: dict[int, list[float]]


class _Client(asyncio.Protocol):
    def __init__(self, idle: deque[_Client], seconds_by_status: dict[int, list[float]]) -> None:
        self._idle, self._seconds_by_status = idle, seconds_by_status
        self._parser = httptools.HttpResponseParser(self)

    def connection_made(self, transport) -> None:
        self.transport = transport
        self._idle.append(self)

    def send(self, request: bytes) -> None:
        self._sent_at = time.perf_counter()
        self.transport.write(request)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        self._seconds_by_status[self._parser.get_status_code()].append(time.perf_counter() - self._sent_at)
        self._idle.append(self)


def open_loop(target: Target, attempts_per_second: float, seconds: int, rows: int, connections: int) -> Offered:
    """Sends on schedule whatever the answers are, and ignores Retry-After."""
    return uvloop.run(_offer(target.port, _requests(target, rows), attempts_per_second / rows, seconds, connections))


def _requests(target: Target, rows: int) -> Callable[[], bytes]:
    """Each request is one of a few templates under new attempt ids, so that making it costs next to nothing."""
    draws, run, numbers, blank = random.Random(0), next(_runs), itertools.count(), b"9" * 16

    def template() -> list[bytes]:
        who = [(draws.randint(1, target.learners), draws.randint(1, ITEMS)) for _ in range(rows)]
        attempts = [_ATTEMPT % (run, int(blank) * 10**6 + row, *it, "true", 4000) for row, it in enumerate(who)]
        body = attempts[0] if rows == 1 else f"[{','.join(attempts)}]"
        return (_HEAD % (target.token, len(body)) + body).encode().split(blank)

    templates = itertools.cycle([template() for _ in range(50_000 // rows)])
    return lambda: (b"%016d" % next(numbers)).join(next(templates))


async def _offer(port: int, request: Callable[[], bytes], rate: float, seconds: int, connections: int) -> Offered:
    loop, idle, answers = asyncio.get_running_loop(), deque[_Client](), defaultdict(list)
    for _ in range(connections):
        await loop.create_connection(lambda: _Client(idle, answers), "127.0.0.1", port)
    started, due, sent = time.perf_counter(), 0, 0
    while (elapsed := time.perf_counter() - started) < seconds:
        for _ in range(min(int(elapsed * rate) - due, len(idle))):
            idle.popleft().send(request())
            sent += 1
        due = int(elapsed * rate)
        await asyncio.sleep(0.001)
    async with asyncio.timeout(60):
        while len(idle) < connections:
            await asyncio.sleep(0.01)
    for client in idle:
        client.transport.close()
    return Offered(sent, dict(answers))
