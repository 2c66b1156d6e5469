"""Real processes, really killed. `benchmarks/chaos.py` does the same to the shards a hundred times."""

import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import wait
from contextlib import suppress

import psutil
import pyarrow as pa
import pytest

import eloledger
from eloledger_model.compiled import CACHE_ROOT
from eloledger_model.keys import keys_of
from tests.traffic import attempts

WRITER = """
import itertools, sys, eloledger
from tests.traffic import attempts
with eloledger.open(sys.argv[1], runtime=sys.argv[2], learner_shards=1, item_shards=1) as engine:
    for seed in itertools.count():
        engine.submit(attempts(100, seed=seed))
        print(seed, flush=True)
"""


def still_running(processes):
    def running():
        return [it for it in processes if it.is_running() and it.status() != psutil.STATUS_ZOMBIE]

    deadline = time.monotonic() + 60
    while running() and time.monotonic() < deadline:
        time.sleep(0.1)
    return running()


@pytest.mark.parametrize("runtime", ["local", "ray"])
def test_after_kill_9_every_acknowledged_attempt_is_there_once(request, ledger, runtime):
    command = [sys.executable, "-c", WRITER, ledger, runtime]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=request.config.rootpath) as writer:
        for _ in range(20):
            assert writer.stdout.readline()
        children = psutil.Process(writer.pid).children(recursive=True)
        writer.kill()
        acknowledged = 20 + len(writer.stdout.readlines())
    assert still_running(children) == []
    with eloledger.open(ledger, runtime="local") as engine:
        assert engine.summary().attempts in (100 * acknowledged, 100 * acknowledged + 100)
        for seed in range(acknowledged):
            assert set(engine.submit(attempts(100, seed=seed))["status"].to_pylist()) == {"duplicate"}
    assert eloledger.replay(ledger).ok


def test_killed_and_paused_shards_only_delay_the_caller(tmp_path, ray_running):
    batches = [attempts(500, seed=seed) for seed in range(8)]
    with eloledger.open(tmp_path / "calm", runtime="local") as calm:
        expected = [calm.submit(batch).drop_columns("recorded_at") for batch in batches]
        digest = calm.digest()
    with eloledger.open(tmp_path / "stormy", learner_shards=2, item_shards=1) as engine:
        for number, batch in enumerate(batches):
            shards = {(shard.kind, shard.number): shard.pid for shard in engine.shards()}
            if number == 5:
                paused = psutil.Process(shards["item", 0])
                paused.suspend()
            call = engine.submit_later(batch)
            if number in (1, 3):
                os.kill(shards[("item", 0) if number == 1 else ("learner", 1)], signal.SIGKILL)
            assert call.result().drop_columns("recorded_at") == expected[number]
            if number == 6:
                with suppress(psutil.NoSuchProcess):
                    paused.resume()
        assert engine.digest() == digest
        assert sum(shard.restarts for shard in engine.shards()) >= 3
    assert eloledger.replay(tmp_path / "stormy").digest == digest


@pytest.mark.parametrize("kind", ["learner", "item"])
def test_independent_attempts_go_round_a_paused_shard(ledger, ray_running, monkeypatch, kind):
    monkeypatch.setattr("eloledger_actors.on_ray.runtime._SILENT_PINGS", 10**6)  # So that it is never replaced.
    rows = attempts(40).to_pylist()
    with eloledger.open(ledger, learner_shards=2, item_shards=2) as engine:
        [shard] = [it for it in engine.shards() if (it.kind, it.number) == (kind, 0)]
        spared = keys_of(pa.array([row[f"{kind}_id"] for row in rows]))["owner"] % 2 == 1
        (paused := psutil.Process(shard.pid)).suspend()
        try:
            calls = [engine.submit_later([row], ordered=False) for row in rows]
            assert not wait(list(itertools.compress(calls, spared)), timeout=60).not_done
            assert [call.done() for call in calls] == spared.tolist()
        finally:
            paused.resume()
        assert {call.result()["status"][0].as_py() for call in calls} == {"applied"}
    assert eloledger.replay(ledger).attempts == len(rows)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_ray_is_silent_stays_on_loopback_and_leaves_nothing_behind(tmp_path, ledger):
    trace, home = tmp_path / "trace", tmp_path / "home"
    home.mkdir()
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto", "-o", trace]
    simulate = [sys.executable, "-m", "eloledger", "simulate", ledger, "--attempts", "2000", "--learner-shards", "1"]
    environment = os.environ | {"HOME": str(home), "ELOLEDGER_CACHE_DIR": str(CACHE_ROOT)}
    # strace returns only when every process that it followed has ended.
    ran = subprocess.run([*strace, *simulate], env=environment, capture_output=True, text=True, check=True, timeout=300)
    addresses = set(re.findall(r'inet_(?:addr|pton)\([^"]*"([^"]+)"', trace.read_text()))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert [line for line in ran.stderr.splitlines() if not line.startswith("Compiling")] == []
    assert not list(home.iterdir())
