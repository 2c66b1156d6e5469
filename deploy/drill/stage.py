"""Three Ray nodes, two front ends and a ledger on S3, with the steps that an operator would take."""

import json
import os
import secrets
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from deploy.drill.load import Load, ask
from deploy.drill.machines import Machine
from deploy.drill.seaweed import BUCKET

LEDGER = f"s3://{BUCKET}/drill"
ELOLEDGER = sys.executable, "-m", "eloledger"

_PATIENCE_SECONDS = 300
_RAY_PORT = 6379
_HEAD = "--head", "--no-monitor", f"--port={_RAY_PORT}"
_SMALL = "--num-cpus=1", "--num-gpus=0", f"--object-store-memory={80 << 20}", "--include-log-monitor=false"


class DrillError(Exception):
    pass


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise DrillError(otherwise)


class Stage:
    def __init__(self, folder: Path) -> None:
        self.local, self.token = folder / "local", secrets.token_hex(16)
        self.admin_token = secrets.token_hex(16)
        environment = os.environ | {
            "ELOLEDGER_TOKEN": self.token,
            "ELOLEDGER_ADMIN_TOKEN": self.admin_token,
            "ELOLEDGER_SNAPSHOT_DIR": str(self.local / "snapshots"),
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": str(self.local),
            # Three nodes share one machine here, so they start no more than they must.
            "RAY_enable_worker_prestart": "0",
            "RAY_enable_metrics_collection": "0",
        }
        names = "head", "east", "west"
        self.machines = [Machine(name, number, self.local, environment) for number, name in enumerate(names)]
        self.head, self.east, self.west = self.machines
        self.address = f"{self.head.address}:{_RAY_PORT}"
        self.load: Load | None = None
        self._began = time.monotonic()

    def say(self, text: str) -> None:
        count = len(self.load.acknowledged) if self.load else 0
        print(f"{time.monotonic() - self._began:4.0f} s {count:7,} acknowledged  {text}", flush=True)

    def until(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            expect(time.monotonic() < deadline, f"Waited in vain for {what}.")
            expect(not (self.load and self.load.failure), f"A game failed: {self.load and self.load.failure!r}")
            time.sleep(0.2)

    def start_nodes(self, *machines: Machine) -> None:
        """The head, if it is among them, comes first."""
        for machine in machines:
            machine.boot()
            (machine.disk / "ray.log").unlink(missing_ok=True)
            role = _HEAD if machine is self.head else (f"--address={self.address}",)
            machine.start("ray", *ELOLEDGER, "cluster", "node", *role, *_SMALL, f"--node-ip-address={machine.address}")
            self.until("the head", self._head_listens)
        logs = [machine.disk / "ray.log" for machine in machines]
        self.until("the nodes", lambda: all("Ray runtime started" in log.read_text() for log in logs))

    def start_front_ends(self, *machines: Machine) -> None:
        for it in machines:
            it.start("serve", *ELOLEDGER, "serve", LEDGER, f"--address={self.address}", f"--host={it.address}")
        self.until("the front ends", lambda: all(ask(it.address, self.token, "/v1/status") for it in machines))

    def command(self, *arguments: str) -> Any:
        ran = self.head.run(*ELOLEDGER, "cluster", *arguments, f"--address={self.address}", "--json")
        expect(ran.stdout.startswith("{"), f"`cluster {arguments[0]}` failed: {ran.stdout} {ran.stderr}")
        return json.loads(ran.stdout)

    def shard_nodes(self) -> set[str | None]:
        """None stands for a shard that is starting."""
        status = ask(self.head.address, self.token, "/v1/status")
        return {shard["node"] for shard in status["engine"]["shards"]} if status else {None}

    def nicenesses(self) -> set[int]:
        """Of the coordinator and the shards."""
        actors = [it for it in psutil.process_iter(["name"]) if it.info["name"].startswith(("ray::Keep", "ray::Shard"))]
        return {it.nice() for it in actors if it.status() != psutil.STATUS_ZOMBIE}

    def expect_traffic(self, *through: Machine) -> None:
        load = self.load
        assert load
        before = load.answers.copy()
        self.until("traffic", lambda: all(load.answers[it.address] >= before[it.address] + 10 for it in through))

    def _head_listens(self) -> bool:
        with suppress(OSError), socket.create_connection((self.head.address, _RAY_PORT), 1):
            return True
        return False
