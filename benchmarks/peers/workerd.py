"""Real Durable Objects, on Cloudflare's workerd. It needs npm, and can reach no host.

Single attempts go to the design's objects (`objects.js`), and batches to one object (`one_object.js`).
workerd is run directly, because wrangler and Miniflare contact outside hosts.
"""

import http.client
import json
import resource
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

VERSION = "1.20270101.1"

_HERE = Path(__file__).parent
_CONFIG = """
using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  services = [
    (name = "main", worker = (
      modules = [(name = "main.js", esModule = embed "%s"), (name = "classic.js", esModule = embed "classic.js")],
      compatibilityDate = "2026-12-01",
      durableObjectNamespaces = [%s],
      durableObjectStorage = (localDisk = "storage"),
      bindings = [%s],
    )),
    (name = "storage", disk = (path = "storage", writable = true)),
    (name = "internet", network = (allow = [])),
  ],
  sockets = [(name = "http", http = (), service = "main")],
);
"""
_NAMESPACE = '(className = "{0}", uniqueKey = "{0}", enableSql = true, preventEviction = true)'


class Objects(NamedTuple):
    port: int

    def submit(self, attempt: dict[str, Any]) -> dict[str, Any]:
        return json.loads(_post(self.port, "/v1/attempts", json.dumps(attempt).encode()))

    def rows(self, learner_ids: Iterable[str]) -> bytes:
        """These learners' stored rows, as JSON Lines."""
        return _post(self.port, "/rows", json.dumps(list(learner_ids)).encode())


class Ledger(NamedTuple):
    port: int

    def prepare(self, rows: list[tuple]) -> bytes:
        return json.dumps(rows, separators=(",", ":")).encode()

    def submit(self, body: bytes) -> None:
        _post(self.port, "/batch", body)

    def totals(self) -> tuple[int, float]:
        return tuple(json.loads(_post(self.port, "/totals", b"[]")))


def _post(port: int, path: str, body: bytes) -> bytes:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", path, body)
        answer = connection.getresponse()
        if answer.status != 200:
            raise RuntimeError(f"workerd answered {answer.status}: {answer.read()!r}")
        return answer.read()


def program() -> Path:
    """Installs workerd into an ignored folder, the first time."""
    modules = _HERE / "node_modules"
    manifest = modules / "workerd" / "package.json"
    if not (manifest.exists() and json.loads(manifest.read_bytes())["version"] == VERSION):
        if not shutil.which("npm"):
            raise FileNotFoundError("npm, which fetches workerd, is not installed")
        quiet = ["--no-save", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        install = ["npm", "install", "--prefix", _HERE, "--no-update-notifier", *quiet, f"workerd@{VERSION}"]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
    return next(modules.glob("@cloudflare/workerd-*/bin/workerd"))


@contextmanager
def running(*, hold_turn: bool = True) -> Iterator[Objects]:
    """With `hold_turn=False` a learner takes the next attempt while it awaits an item, and updates get lost."""
    turn = f'(name = "HOLD_TURN", json = "{json.dumps(hold_turn)}")'
    with _serving("objects.js", {"LEARNERS": "Learner", "ITEMS": "Items"}, turn) as port:
        yield Objects(port)


@contextmanager
def ledger() -> Iterator[Ledger]:
    with _serving("one_object.js", {"LEDGER": "Ledger"}) as port:
        yield Ledger(port)


@contextmanager
def _serving(script: str, classes: dict[str, str], *bindings: str) -> Iterator[int]:
    """Gives the port. `classes` are the script's kinds of object, by the names that it reaches them under."""
    bindings += tuple(f'(name = "{name}", durableObjectNamespace = "{kind}")' for name, kind in classes.items())
    config = _CONFIG % (script, ", ".join(map(_NAMESPACE.format, classes.values())), ", ".join(bindings))
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))  # Each object keeps its files open.
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        folder, port = Path(name), listener.getsockname()[1]
        (folder / "storage").mkdir()
        (folder / "config.capnp").write_text(config)
        for module in (script, "classic.js"):
            shutil.copy(_HERE / module, folder)
        command = [program(), "serve", "config.capnp", f"--socket-fd=http={listener.fileno()}"]
        with subprocess.Popen(command, cwd=folder, pass_fds=[listener.fileno()]) as process:
            listener.close()
            try:
                yield port
            finally:
                process.kill()
