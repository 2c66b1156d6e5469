"""Cluster mode on the private Ray, which is a cluster of one node. The drill has several."""

import asyncio
import os
import queue
import signal
import time
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime

import pytest

import eloledger
from eloledger import cluster
from eloledger_actors import packing
from tests.traffic import attempt, attempts

SHARDS = {"learner_shards": 1, "item_shards": 1}


@pytest.fixture(scope="module")
def shared(ray_running, tmp_path_factory):
    """A ledger whose engine is running, with no client."""
    ledger = tmp_path_factory.mktemp("cluster") / "ledger"
    cluster.start(ledger, "auto", rule="classic", **SHARDS)
    yield ledger
    cluster.stop(ledger, "auto")


@pytest.fixture
def client(shared):
    with eloledger.open(shared, address="auto") as engine:
        yield engine


def test_clients_share_one_engine_that_outlives_them(shared, client, cli):
    with eloledger.open(shared, address="auto") as other:
        first = other.submit([attempt("shared")]).to_pylist()
        shards = other.shards()
    assert client.submit([attempt("shared")]).to_pylist() == [{**first[0], "status": "duplicate"}]
    assert client.shards() == shards
    assert [item.item_id for item in client.next_items("someone")] == ["7x8"]
    found = cli("status", shared, "--address", "auto", "--json").json["cluster"]
    assert (found["state"], [shard["pid"] for shard in found["shards"]]) == ("running", [it.pid for it in shards])


def test_what_is_refused_leaves_the_engine_running(shared, client, cli):
    before = cluster.status(shared, "auto")
    for options, cause in (
        ({"address": "auto", "item_shards": 3}, "cluster reshard"),
        ({"address": "auto", "rule": "steady"}, "has rule classic"),
        ({"address": "auto", "runtime": "local"}, "must be ray"),
        ({"address": "ray://head"}, "not a Ray address"),
    ):
        with pytest.raises(eloledger.InputError, match=cause):
            eloledger.open(shared, **options)
    with pytest.raises(eloledger.LedgerInUseError):
        eloledger.open(shared, runtime="local")
    with pytest.raises(eloledger.InputError, match="cannot change"):
        client.change_rule(rating_per="skill")
    assert cli("cluster", "reshard", shared, "--item-shards", 0).status == 2
    assert cluster.status(shared, "auto") == before


def test_a_client_of_another_build_is_turned_away(shared, client, monkeypatch):
    from eloledger_actors.on_ray import line, wire

    monkeypatch.setattr(wire, "BUILD", "another")
    monkeypatch.setattr(line, "PATIENCE_SECONDS", -1)
    with pytest.raises(eloledger.UnavailableError, match="this client another"):
        client.digest()
    with pytest.raises(eloledger.InputError, match="has build another"):
        eloledger.open(shared, address="auto")
    with pytest.raises(eloledger.InputError, match="not another"):
        cluster.roll_over(shared, "auto")


def test_an_alarm_rings_in_a_client_until_its_handler_succeeds(shared, client):
    rung, outcomes = queue.Queue(), [None, ZeroDivisionError()]

    def handler(name):
        rung.put(name)
        if error := outcomes.pop():
            raise error

    with eloledger.open(shared, address="auto") as listener:
        listener.on_alarm(handler)
        client.set_alarm("ada", datetime.now(UTC))
        assert [rung.get(timeout=60), rung.get(timeout=60)] == ["ada", "ada"]
    assert any(client.get_alarm("ada") is None for _ in range(10_000))


def test_a_crash_a_reshard_and_a_stop_lose_nothing_and_keep_the_order(ray_running, ledger, tmp_path, cli, monkeypatch):
    from eloledger_actors.on_ray import line

    monkeypatch.setattr(line, "PATIENCE_SECONDS", 600)
    batches = [attempts(50, seed=seed) for seed in range(30)]
    with eloledger.open(tmp_path / "reference", runtime="local") as reference:
        for batch in batches:
            reference.submit(batch)
        digest = reference.digest()
    try:
        with eloledger.open(ledger, address="auto", **SHARDS) as engine, ThreadPoolExecutor() as pool:
            pid = cluster.status(ledger, "auto").pid
            calls = [engine.submit_later(batch) for batch in batches[:15]]
            calls[2].result()
            os.kill(pid, signal.SIGKILL)
            calls[-1].result()
            resharding = pool.submit(cluster.reshard, ledger, "auto", learner_shards=2)
            for batch in batches[15:]:
                engine.submit(batch)
                wait([resharding], timeout=0.5)
            assert sorted(shard.kind for shard in resharding.result().shards) == ["item", "learner", "learner"]
            assert engine.digest() == digest
            assert cli("cluster", "stop", ledger, "--json").json == {"stopped": True}
            monkeypatch.setattr(line, "PATIENCE_SECONDS", -1)
            with pytest.raises(eloledger.UnavailableError, match="has been stopped"):
                engine.digest()
    finally:
        stopped_again = cluster.stop(ledger, "auto")
    assert (stopped_again, list(ledger.glob("logs/*"))) == (False, [])
    assert cli("replay", ledger, "--json").json["digest"] == digest


def test_an_engine_that_cannot_open_says_why_and_is_gone(ray_running, engine, ledger):
    with pytest.raises(eloledger.LedgerInUseError):
        cluster.start(ledger, "auto")
    assert cluster.status(ledger, "auto").state == "stopped"


def test_a_start_that_never_finishes_ends_its_host(ray_running, monkeypatch):
    from eloledger_actors.on_ray import nodes, runtime

    class StuckCharter:
        def __reduce__(self):
            return time.sleep, (600,)

    async def start():
        return await runtime.RayHost(StuckCharter(), *nodes.live_nodes()).ended

    monkeypatch.setattr(runtime, "_SILENT_PINGS_AT_START", 2)
    assert "stopped answering" in str(asyncio.run(asyncio.wait_for(start(), 60)))


def test_a_slice_travels_without_its_parent(ray_running):
    from eloledger_actors.on_ray import wire

    table = attempts(20_000)
    for rows in (table.slice(7, 2), table.to_batches()[0].slice(7, 2), table.slice(0, 0)):
        assert len(wire.pack(rows)) < 5000
        assert packing.unpack(wire.pack(rows)).equals(rows)


def test_a_node_needs_a_token(cli, monkeypatch):
    monkeypatch.delenv("RAY_AUTH_TOKEN", raising=False)
    monkeypatch.setattr(os, "execve", lambda *_: pytest.fail("Ray would have started"))
    ran = cli("cluster", "node", "--head")
    assert (ran.status, "RAY_AUTH_TOKEN" in ran.err) == (2, True)
