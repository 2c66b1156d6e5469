"""Times durable attempts over HTTP beside Durable Objects on workerd and PostgreSQL, and then overloads the service.

    python benchmarks/serving.py [--seconds 4] [--rounds 3] [--only local --only ray --only workerd --only postgres]

It needs wrk, npm and PostgreSQL. The load and the system under it share this machine, and every system's files are in
the temporary folder, so TMPDIR chooses the disk. workerd has 500 resident learners and the others 10,000.
"""

import argparse
import json
import os
import resource
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from harness import memory_samples
from http_load import ITEMS, Figures, Target, closed_loop, open_loop
from peers import postgres, workerd

import eloledger

SYSTEMS = ("local", "ray", "workerd", "postgres")
LEARNERS, RESIDENT_LEARNERS = 10_000, 500
MANY = 256
WARM_UP_SECONDS = 2
LIST_ROWS = 1000

type Results = dict[int, Figures]
"""By the number of connections."""


@contextmanager
def serving(ledger: Path, runtime: str) -> Iterator[tuple[Target, psutil.Process]]:
    token = secrets.token_hex()
    command = [sys.executable, "-m", "eloledger", "serve", ledger, f"--runtime={runtime}", "--port=0"]
    with psutil.Popen(command, env=os.environ | {"ELOLEDGER_TOKEN": token}, stderr=subprocess.PIPE) as process:
        try:
            url = next(json.loads(line)["url"] for line in process.stderr if b'"listening"' in line)
            yield Target(int(url.rpartition(":")[2]), LEARNERS, token), process
        finally:
            process.terminate()
            process.communicate()


def over_http(name: str, target: Target, seconds: int) -> tuple[Results, int]:
    results, acknowledged = {}, 0
    for _ in range(10):  # Shards load their kernels on their first attempts.
        if (acknowledged := acknowledged + closed_loop(target, MANY, WARM_UP_SECONDS)[1]) > 4 * MANY:
            break
    for connections in (MANY, 1):
        results[connections], count = closed_loop(target, connections, seconds)
        acknowledged += count
        show(name, connections, results[connections])
    return results, acknowledged


def ours(runtime: str, seconds: int) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        with serving(Path(folder), runtime) as (target, _):
            results, acknowledged = over_http(runtime, target, seconds)
        check_stored(folder, acknowledged)
    return results


def overloads(seconds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with serving(Path(folder), "local") as (target, process):
            acknowledged = overload(target, process, seconds, rows=1, connections=MANY)
            acknowledged += overload(target, process, seconds, rows=LIST_ROWS, connections=8)
        check_stored(folder, acknowledged)


def check_stored(folder: str, acknowledged: int) -> None:
    replayed = eloledger.replay(folder)
    assert replayed.ok and replayed.attempts >= acknowledged, "an acknowledged attempt was not rated and stored"


def overload(target: Target, process: psutil.Process, seconds: int, *, rows: int, connections: int) -> int:
    """Finds the capacity, and offers twice that. Returns how many attempts were acknowledged."""
    with memory_samples(process) as before:
        capacity, acknowledged = closed_loop(target, connections, max(seconds // 8, 1), rows)
    with memory_samples(process) as during:
        offered = open_loop(target, 2 * capacity.attempts_per_second, seconds, rows, 4096 if rows == 1 else 512)
    scale = rows / seconds
    print(f"  overload, {rows:,} a request: capacity {capacity.attempts_per_second:,.0f}/s,", end=" ")
    print(f"offered {offered.requests * scale:,.0f}/s")
    for status, times in sorted(offered.seconds_by_status.items()):
        p50_ms, p99_ms = np.percentile(times, [50, 99]) * 1000
        print(f"    {status}: {len(times) * scale:>9,.0f}/s  p50 {p50_ms:,.1f} ms  p99 {p99_ms:,.1f} ms")
    quarters = ", ".join(f"{max(part) / 1e6:,.0f}" for part in np.array_split(during, 4))
    print(f"    peak memory: {max(before) / 1e6:,.0f} MB at capacity, then by quarter {quarters}", flush=True)
    assert set(offered.seconds_by_status) <= {200, 429}
    return acknowledged + rows * len(offered.seconds_by_status.get(200, ()))


def on_workerd(seconds: int) -> Results:
    learners = [f"learner-{number}" for number in range(1, RESIDENT_LEARNERS + 1)]
    with workerd.running() as objects:
        objects.rows(learners)  # Every object is then resident.
        results, acknowledged = over_http("workerd", Target(objects.port, RESIDENT_LEARNERS), seconds)
        assert objects.rows(learners).count(b"\n") >= acknowledged
    return results


def on_postgres(seconds: int) -> Results:
    """It is also tried with the few connections that a pool would give it, and compared at its best."""
    results = {}
    with postgres.running(LEARNERS, ITEMS) as database:
        database.load(16, WARM_UP_SECONDS)
        for connections in (MANY, 32, 8, 1):
            rate, times_us = database.load(connections, seconds)
            results[connections] = Figures(rate, *np.percentile(times_us, [50, 99]) / 1000)
            show("postgres", connections, results[connections])
    return results


def show(name: str, connections: int, figures: Figures) -> None:
    rate, p50_ms, p99_ms = figures
    print(f"{name:<9} {connections:>11} {rate:>11,.0f} {p50_ms:>9.2f} {p99_ms:>9.2f}", flush=True)


def medians(name: str, rounds: list[Results]) -> Results:
    results = {size: Figures(*np.median([found[size] for found in rounds], axis=0)) for size in rounds[0]}
    for connections, figures in results.items():
        show(name, connections, figures)
    return results


def compare(found: dict[str, Results]) -> None:
    if {"ray", "workerd"} <= found.keys():
        ratio = found["ray"][MANY].attempts_per_second / found["workerd"][MANY].attempts_per_second
        print(f"Ray's rate is {ratio:.2f} times workerd's (target: 10 or more).")
    if {"local", "postgres"} <= found.keys():
        rate, theirs = found["local"][MANY].attempts_per_second, found["postgres"]
        alike, best = rate / theirs[MANY].attempts_per_second, rate / max(theirs.values()).attempts_per_second
        print(f"The local rate is {alike:.2f} times PostgreSQL's, and {best:.2f} times its best (target: 1.5 or more).")
    if {"local", "workerd"} <= found.keys():
        ratio = found["local"][1].p50_ms / found["workerd"][1].p50_ms
        print(f"At one connection the local median is {ratio:.2f} times workerd's (target: 1 or less).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=4, help="of each measurement")
    parser.add_argument("--only", action="append", choices=SYSTEMS)
    parser.add_argument("--rounds", type=int, default=3, help="in which the systems take turns")
    parser.add_argument("--overload-seconds", type=int, default=32, help="0 for none")
    given = parser.parse_args()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    print("system    connections  attempts/s    p50 ms    p99 ms")
    peers, systems = {"workerd": on_workerd, "postgres": on_postgres}, given.only or SYSTEMS
    rounds = [
        {name: peers[name](given.seconds) if name in peers else ours(name, given.seconds) for name in systems}
        for _ in range(given.rounds)
    ]
    print("medians")
    compare({name: medians(name, [found[name] for found in rounds]) for name in systems})
    if given.overload_seconds and "local" in systems:
        overloads(given.overload_seconds)


if __name__ == "__main__":
    main()
