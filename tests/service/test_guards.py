import json
import re
import select
import socket
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from eloledger.service import limits
from eloledger.service.routes import ROUTES
from tests.traffic import attempt


def test_no_route_but_health_answers_without_a_token(served):
    calls = [(it.method, re.sub(r"{\w+}", "x", it.path)) for it in ROUTES] + [("GET", "/nothing"), ("PUT", "/health")]
    token = served.game.headers["Authorization"]
    for headers in ({}, *({"Authorization": it} for it in ("Bearer", token[:-1], token + "x", token.split()[1]))):
        answers = {call: served.stranger.request(*call, headers=headers) for call in calls}
        answered = {call for call, answer in answers.items() if answer.status_code != 401}
        assert answered == {("GET", "/health"), ("GET", "/health/ready")}
    assert answers["GET", "/metrics"].headers["WWW-Authenticate"] == "Bearer"
    forbidden = {call for call in calls if served.game.request(*call).status_code == 403}
    assert forbidden == {("POST", "/v1/items"), ("DELETE", "/v1/items/x"), ("DELETE", "/v1/learners/x")}


def test_tokens_are_made_once_and_every_file_is_private(serving, engine, ledger, cli):
    with serving(engine) as first:
        first.game.post("/v1/attempts", json=attempt()).raise_for_status()
        assert not [path for path in (ledger, *ledger.rglob("*")) if stat.S_IMODE(path.stat().st_mode) & 0o077]
    with serving(engine) as second:
        assert second.game.headers["Authorization"] == first.game.headers["Authorization"]
        assert second.admin.headers["Authorization"] == f"Bearer {cli('token', ledger, '--admin').out.strip()}"


def test_a_token_from_the_environment_replaces_the_stored_one_and_is_not_stored(serving, engine, ledger, monkeypatch):
    with serving(engine) as first:
        old = {"Authorization": first.game.headers["Authorization"]}
    monkeypatch.setenv("ELOLEDGER_TOKEN", "from-outside")
    with serving(engine) as second:
        assert second.stranger.get("/v1/status", headers={"Authorization": "bearer from-outside"}).status_code == 200
        assert second.stranger.get("/v1/status", headers=old).status_code == 401
        assert not [path for path in ledger.rglob("*") if path.is_file() and b"from-outside" in path.read_bytes()]


@pytest.mark.parametrize(("game", "admin"), [("", "b"), ("a b", "c"), ("same", "same")])
def test_a_bad_token_stops_the_start(cli, ledger, monkeypatch, game, admin):
    monkeypatch.setenv("ELOLEDGER_TOKEN", game)
    monkeypatch.setenv("ELOLEDGER_ADMIN_TOKEN", admin)
    ran = cli("serve", ledger, "--port", 0)
    assert (ran.status, "ELOLEDGER_TOKEN" in ran.err, ledger.exists()) == (2, True, False)


def test_a_port_in_use_stops_the_start(cli, ledger):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = cli("serve", ledger, "--port", taken.getsockname()[1])
    assert (ran.status, "Cannot listen" in ran.err, ledger.exists()) == (2, True, False)


def test_the_excess_is_refused_while_the_engine_is_stuck(serving, engine):
    release = threading.Event()

    async def stall(_):
        release.wait()

    with serving(engine, max_requests=4) as served, ThreadPoolExecutor(4) as pool:
        engine.session.start(stall)
        try:
            admitted = [pool.submit(served.game.post, "/v1/attempts", json=attempt(str(n))) for n in range(4)]
            while served.server.service.requests.used < 4:
                time.sleep(0.01)
            for rows in (1, 1, 5000, 1):  # A connection's later requests are refused on a shorter path.
                refused = served.game.post("/v1/attempts", json=[attempt("excess")] * rows)
                assert (refused.status_code, refused.headers["Retry-After"], refused.json()["status"]) == (
                    429,
                    "1",
                    429,
                )
            assert served.stranger.post("/v1/attempts", json=attempt()).status_code == 401
            assert served.stranger.get("/health").status_code == 200
        finally:
            release.set()
        assert [call.result().json()["status"] for call in admitted] == ["applied"] * 4
        assert served.game.post("/v1/attempts", json=attempt("excess")).json()["status"] == "applied"


def _connect(served):
    return socket.create_connection(("127.0.0.1", served.game.base_url.port), timeout=30)


def _upload_head(served, size):
    token = served.game.headers["Authorization"]
    return f"POST /v1/attempts HTTP/1.1\r\nHost: a\r\nAuthorization: {token}\r\nContent-Length: {size}\r\n\r\n".encode()


def _until_closed(client):
    received = b""
    with client:
        try:
            while piece := client.recv(1 << 16):
                received += piece
        except ConnectionResetError:
            pass
    return received


def test_a_client_that_waits_to_be_asked_for_its_body_is_asked(served):
    body = json.dumps(attempt()).encode()
    with _connect(served) as client:
        client.sendall(_upload_head(served, len(body))[:-2] + b"Expect: 100-continue\r\nConnection: close\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 100 ")
        client.sendall(body)
        assert b'"status":"applied"' in _until_closed(client)


@pytest.mark.parametrize("piece_bytes", [7, 1 << 16])
def test_an_offer_of_http_2_is_declined_and_the_request_served(served, piece_bytes):
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
    sized, chunked, last = (json.dumps(attempt(attempt_id=name)).encode() for name in "abc")
    unsized = re.sub(rb"(?i)content-length: 0", b"Transfer-Encoding: chunked", _upload_head(served, 0))
    sent = b"".join(
        [
            _upload_head(served, len(sized))[:-2] + offer + b"\r\n" + sized,
            b"GET /health HTTP/1.1\r\nHost: a\r\n" + offer + b"\r\n",
            unsized[:-2] + offer + b"\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(chunked), chunked),
            _upload_head(served, len(last))[:-2] + offer + b"Connection: close\r\n\r\n" + last,
        ]
    )
    with _connect(served) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(sent), piece_bytes):
            client.sendall(sent[start : start + piece_bytes])
        answers = _until_closed(client)
    assert re.findall(rb"HTTP/1.1 (\d+)", answers) == [b"200"] * 4
    assert answers.count(b'"status":"applied"') == 3


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"GET /health HTTP/1.1\r\n\r\n", b"Host header"),
        (b"GET /health HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n", b"Host header"),
        (b"CONNECT /health HTTP/1.1\r\nHost: a\r\n\r\n", b"The token is missing"),
    ],
)
def test_a_request_that_cannot_be_served_is_told_why(served, sent, cause):
    with _connect(served) as client:
        client.sendall(sent)
        assert cause in _until_closed(client)


def test_large_bodies_share_a_budget_that_small_ones_do_not_need(served):
    with _connect(served) as one, _connect(served) as two:
        for client in (one, two):
            client.sendall(_upload_head(served, limits.MOST_BODY_BYTES))
        while served.server.service.body_bytes.used < limits.HELD_BYTES:
            time.sleep(0.01)
        assert served.game.post("/v1/attempts", json=[attempt()] * 1000).status_code == 429
        assert served.game.post("/v1/attempts", json=attempt()).status_code == 200


def test_slow_clients_are_cut_off_and_idle_ones_are_not(served, monkeypatch):
    monkeypatch.setattr(limits, "PATIENCE_SECONDS", 0.2)
    idle = _connect(served)
    idle.sendall(b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n")
    slow = {start: _connect(served) for start in (b"", b"GET /hea", _upload_head(served, 100_000) + b"[")}
    for start, client in slow.items():
        client.sendall(start)
    assert list(map(_until_closed, slow.values())) == [b""] * 3
    idle.sendall(b"GET /health HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
    assert _until_closed(idle).count(b"200 OK") == 2
    assert (served.server.service.requests.used, served.server.service.body_bytes.used) == (0, 0)


@pytest.mark.parametrize(("requests", "patience_seconds"), [(100, 0.2), (2 * limits.MOST_PIPELINED, 300)])
def test_a_client_that_never_reads_is_cut_off(served, engine, monkeypatch, caplog, requests, patience_seconds):
    monkeypatch.setattr(limits, "PATIENCE_SECONDS", patience_seconds)
    engine.register_items([{"item_id": f"{number:01000}"} for number in range(1000)])
    request = (
        f"GET /v1/items?limit=1000 HTTP/1.1\r\nHost: a\r\nAuthorization: {served.game.headers['Authorization']}\r\n\r\n"
    )
    with _connect(served) as client:
        client.sendall(request.encode() * requests)
        hangups = select.poll()
        hangups.register(client, select.POLLHUP)
        assert hangups.poll(20_000)
    while served.server.server_state.tasks:
        time.sleep(0.01)
    assert not caplog.records


def test_an_endless_head_and_too_many_connections_are_refused(served, monkeypatch):
    for sent, status in (
        (b"GET / HTTP/1.1\r\nA: " + b"a" * limits.MOST_HEAD_BYTES, b"431"),
        (b"hello\r\n\r\n", b"400"),
    ):
        client = _connect(served)
        client.sendall(sent)
        assert _until_closed(client).split()[1] == status
    monkeypatch.setattr(limits, "MOST_CONNECTIONS", 0)
    assert re.match(rb"HTTP/1.1 503 .*problem\+json.*retry-after: 1", _until_closed(_connect(served)), re.DOTALL)
