"""The design as real Durable Objects (`objects.js`), on Cloudflare's workerd. It needs npm, and can reach no host.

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

VERSION = "1.20261217.1"

_HERE = Path(__file__).parent
_CONFIG = """
using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  services = [
    (name = "main", worker = (
      modules = [(name = "objects.js", esModule = embed "objects.js")],
      compatibilityDate = "2026-12-01",
      durableObjectNamespaces = [
        (className = "Learner", uniqueKey = "learners", enableSql = true, preventEviction = true),
        (className = "Items", uniqueKey = "items", enableSql = true, preventEviction = true),
      ],
      durableObjectStorage = (localDisk = "storage"),
      bindings = [
        (name = "LEARNERS", durableObjectNamespace = "Learner"),
        (name = "ITEMS", durableObjectNamespace = "Items"),
        (name = "HOLD_TURN", json = "%s"),
      ],
    )),
    (name = "storage", disk = (path = "storage", writable = true)),
    (name = "internet", network = (allow = [])),
  ],
  sockets = [(name = "http", http = (), service = "main")],
);
"""


class Objects(NamedTuple):
    port: int

    def submit(self, attempt: dict[str, Any]) -> dict[str, Any]:
        return json.loads(self._post("/v1/attempts", attempt))

    def rows(self, learner_ids: Iterable[str]) -> bytes:
        """These learners' stored rows, as JSON Lines."""
        return self._post("/rows", list(learner_ids))

    def _post(self, path: str, body: Any) -> bytes:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("POST", path, json.dumps(body))
            answer = connection.getresponse()
            if answer.status != 200:
                raise RuntimeError(f"workerd answered {answer.status}: {answer.read()!r}")
            return answer.read()


def program() -> Path:
    """Installs workerd into an ignored folder, the first time."""
    modules = _HERE / "node_modules"
    manifest = modules / "workerd" / "package.json"
    if not (manifest.exists() and json.loads(manifest.read_bytes())["version"] == VERSION):
        quiet = ["--no-save", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        install = ["npm", "install", "--prefix", _HERE, "--no-update-notifier", *quiet, f"workerd@{VERSION}"]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
    return next(modules.glob("@cloudflare/workerd-*/bin/workerd"))


@contextmanager
def running(*, hold_turn: bool = True) -> Iterator[Objects]:
    """With `hold_turn=False` a learner takes the next attempt while it awaits an item, and updates get lost."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))  # Each object keeps its files open.
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        folder, port = Path(name), listener.getsockname()[1]
        (folder / "storage").mkdir()
        (folder / "config.capnp").write_text(_CONFIG % json.dumps(hold_turn))
        shutil.copy(_HERE / "objects.js", folder)
        command = [program(), "serve", "config.capnp", f"--socket-fd=http={listener.fileno()}"]
        with subprocess.Popen(command, cwd=folder, pass_fds=[listener.fileno()]) as process:
            listener.close()
            try:
                yield Objects(port)
            finally:
                process.kill()
