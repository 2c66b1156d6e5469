import itertools
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import msgspec
from prometheus_client.parser import text_string_to_metric_families

import eloledger
from eloledger.service import presence
from eloledger.service.logs import json_logs
from eloledger_ledger.store import store_at
from eloledger_ledger.writer import Writer
from tests.traffic import attempt


def test_metrics_count_requests_and_attempts_and_name_nobody(game):
    game.post("/v1/attempts", json=[attempt(), attempt(), attempt("2", correct=7)])
    game.get("/v1/learners/ada")
    text = game.get("/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(it.name.removeprefix("eloledger_"), *it.labels.values()): it.value for it in samples}
    assert [values["attempts_total", status] for status in ("applied", "duplicate", "rejected")] == [1, 1, 1]
    assert values["request_seconds_count", "GET /v1/learners/{learner_id}", "200"] == 1
    assert (values["unsealed_rows",], values["shards_up",], values["ready",]) == (1, 2, 1)
    assert "ada" not in text


def test_a_fault_is_logged_without_ids_or_tokens(serving, engine, capsys, monkeypatch):
    def broken(learner_id, scope):
        raise KeyError(learner_id)

    monkeypatch.setattr(engine, "learner", broken)
    with json_logs(), serving(engine, log_requests=True) as served:
        answer = served.game.get("/v1/learners/secret-child")
        served.game.post("/v1/attempts", json=attempt("1", "secret-child", correct="secret-child"))
        served.admin.delete("/v1/learners/secret-child")
    log = capsys.readouterr().err
    [failure] = [line for line in map(json.loads, log.splitlines()) if line["level"] == "error"]
    assert (answer.status_code, failure["error"], failure["where"][-1].split()[-1]) == (500, "KeyError", "broken")
    for secret in ("secret-child", *(it.headers["Authorization"].split()[1] for it in (served.game, served.admin))):
        assert secret not in log + answer.text


def test_a_server_that_has_lost_its_ledger_is_alive_but_not_ready(serving, ledger, cli):
    engine = eloledger.open(ledger, runtime="local")
    with serving(engine) as served:
        assert served.stranger.get("/health/ready").status_code == 200
        Writer(store_at(ledger), time.time_ns, engine.settings())
        assert [served.stranger.get(path).status_code for path in ("/health", "/health/ready")] == [200, 503]
        refused = served.game.post("/v1/attempts", json=attempt())
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert "NOT ready" in cli("status", ledger).out
    with suppress(eloledger.LedgerInUseError):
        engine.close()


def test_status_with_and_without_a_server(serving, engine, ledger, cli, tmp_path):
    engine.submit([attempt()])
    with serving(engine) as served:
        [server] = cli("status", ledger, "--json").json["servers"]
        assert (server["url"], server["status"]["engine"]["unsealed_rows"]) == (served.server.url, 1)
        assert server["status"]["engine"]["shards"] == [shard._asdict() for shard in engine.shards()]
        assert "learner shard 0" in cli("status", ledger).out
    ran = cli("status", ledger)
    assert (ran.status, "1 rows" in ran.out, "No server is running." in ran.out) == (0, True, True)
    assert cli("status", tmp_path / "nothing").status == 2


def test_status_sends_no_token_to_whoever_took_over_a_port(serving, engine, ledger):
    with serving(engine) as served:
        [note] = presence.notes(store_at(ledger)).values()
        with presence.announced(store_at(ledger), msgspec.structs.replace(note, instance="older")):
            [server] = eloledger.status(ledger).servers
        assert "something else" in server.error
        assert "/v1/status" not in served.game.get("/metrics").text


def test_sigterm_under_load_answers_what_it_took_and_seals_it(ledger):
    command = [sys.executable, "-m", "eloledger", "serve", ledger, "--runtime=local", "--port=0"]
    environment = os.environ | {"ELOLEDGER_TOKEN": "game"}
    with subprocess.Popen([*command, "--drain-delay-seconds=1"], env=environment, stderr=subprocess.PIPE) as process:
        try:
            log = map(json.loads, process.stderr)
            url = next(line["url"] for line in log if line["event"] == "listening")
            assert url.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=url, headers={"Authorization": "Bearer game"}, trust_env=False) as game:
                acknowledged = _play_through_a_drain(game, process, log)
            assert ([line["event"] for line in log][-1], process.wait()) == ("stopped", 0)
        finally:
            process.kill()
    assert sorted(eloledger.sql(ledger, "SELECT attempt_id FROM attempts")[0].to_pylist()) == sorted(acknowledged)
    status = eloledger.status(ledger)
    assert (status.unsealed_rows, status.servers, eloledger.replay(ledger).ok) == (0, [], True)


def _play_through_a_drain(game, process, log):
    acknowledged, numbers = [], itertools.count()

    def play():
        with suppress(httpx.TransportError):
            for number in numbers:
                sent = attempt(str(number), f"learner-{number % 9}")
                acknowledged.append(game.post("/v1/attempts", json=sent).raise_for_status().json()["attempt_id"])

    with ThreadPoolExecutor(8) as pool:
        players = [pool.submit(play) for _ in range(8)]
        while len(acknowledged) < 50 and not any(player.done() for player in players):
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        assert next(log)["event"] == "draining"
        assert game.get("/health/ready").status_code == 503
        for player in players:
            player.result()
    return acknowledged
