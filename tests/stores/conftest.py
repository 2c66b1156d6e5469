import http.client
import os
import shutil
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from deploy.drill.seaweed import BUCKET, seaweed
from eloledger_ledger import lease
from eloledger_ledger.store import store_at


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on the PATH")
    with seaweed(tmp_path_factory.mktemp("seaweed"), "127.0.0.1") as environment:
        yield environment


@pytest.fixture
def s3(s3_server, monkeypatch, tmp_path):
    """The address of a ledger that does not exist yet."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "ELOLEDGER_S3_"))]:
        monkeypatch.delenv(name)
    for name, value in {**s3_server, "ELOLEDGER_SNAPSHOT_DIR": str(tmp_path / "snapshots")}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)
    return f"s3://{BUCKET}/{uuid.uuid4().hex}/ledger"


@pytest.fixture(params=["folder", "s3"])
def address(request, ledger):
    return request.getfixturevalue("s3") if request.param == "s3" else str(ledger)


@pytest.fixture
def store(address):
    return store_at(address)


class Relay(BaseHTTPRequestHandler):
    """Passes requests on to the real server, with the faults that its own server is told to have."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        faults, real = self.server, http.client.HTTPConnection(self.server.real, timeout=30)
        real.request(self.command, self.path, body, dict(self.headers))
        answer = real.getresponse()
        status, headers, content = answer.status, answer.getheaders(), answer.read()
        real.close()
        if status == 412 and faults.ignored and faults.ignored in self.headers:
            status, headers, content = 200, [("ETag", '"0"'), ("Content-Length", "0")], b""
        if self.command == "PUT" and faults.lost_answers:
            faults.lost_answers -= 1
            status, headers, content = 503, [("Content-Length", "0")], b""
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@pytest.fixture
def faults(s3, s3_server, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        relay.real, relay.ignored, relay.lost_answers = s3_server["AWS_ENDPOINT_URL"].removeprefix("http://"), None, 0
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{relay.server_port}")
        yield relay
        relay.shutdown()
