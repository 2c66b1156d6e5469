"""The actor that holds a ledger's coordinator on a cluster. It is named after the ledger, and outlives its clients.

It lives on the head, whose loss ends the cluster anyway, so no other node's loss can take it. When its process dies
Ray starts it again, and it opens the ledger afresh, which fences the old self. Its shards end with it.

`describe`, `run` and `stop` take and give only plain values, because a client of any build may call them.
"""

import asyncio
import logging
import os
import socket
import threading
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import asdict
from typing import Any

import ray

from eloledger_actors.coordinator import Coordinator, Setup
from eloledger_actors.on_ray import wire
from eloledger_actors.on_ray.joined import NAMESPACE
from eloledger_actors.on_ray.nodes import ClusterRuntime
from eloledger_actors.packing import unpack
from eloledger_actors.session import Session
from eloledger_ledger.chain import entry_name
from eloledger_model.errors import InputError, LedgerInUseError, StorageError

_ROUND_SECONDS = 2.0

_log = logging.getLogger("eloledger")


class Keeper:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._session: Session | None = None
        self._runtime: ClusterRuntime | None = None
        self._first_opening = not ray.get_runtime_context().was_current_actor_reconstructed
        self._failure: Exception | None = None
        self._stopping = threading.Event()
        self._keeping = threading.Thread(target=self._keep, daemon=True)
        self._keeping.start()

    async def describe(self) -> dict[str, Any]:
        runtime = self._runtime
        return {
            "build": wire.BUILD,
            "state": self._state(),
            "node": socket.gethostname(),
            "pid": os.getpid(),
            "topology": asdict(self._setup.topology),
            "memory_budget_bytes": self._setup.limits.memory_budget_bytes,
            "trouble": self._failure and str(self._failure),
            "failure": wire.pack(self._failure),
            "witness": runtime and runtime.witness,
            "unfit_nodes": runtime.unfit if runtime else {},
        }

    async def run(self, build: str, work: bytes) -> bytes | str:
        """The work's result and error, packed. Text instead says why the client must try again."""
        if build != wire.BUILD:
            return f"it runs build {wire.BUILD} of eloledger, and this client {build}"
        if not (session := self._session) or self._stopping.is_set():
            return str(self._failure or f"it is {self._state()}")
        job = unpack(work)
        try:
            call: Future[Any] = session.start(job)
        except InputError as closed:
            return str(closed)
        try:
            return wire.pack((await asyncio.wrap_future(call), None))
        except LedgerInUseError as error:
            return str(error)
        except Exception as error:
            return wire.pack((None, error))

    async def stop(self) -> str | None:
        """Answers the calls that have begun, and closes the ledger. Returns what went wrong, if anything did."""
        was_open = self._session is not None
        self._stopping.set()
        await asyncio.to_thread(self._keeping.join)
        return str(self._failure) if was_open and self._failure else None

    def _state(self) -> str:
        if self._stopping.is_set():
            return "stopping"
        if self._session:
            return "running"
        return "refused" if self._first_opening and self._failure else "opening"

    def _keep(self) -> None:
        """A first opening that fails is the starter's to report. Later ones are tried until they succeed."""
        while not self._stopping.is_set():
            try:
                self._hold()
            except Exception as error:
                self._failure = error
                _log.warning("%s is not open: %s", self._setup.store, error)
                if self._first_opening:
                    return
                self._stopping.wait(_ROUND_SECONDS)

    def _hold(self) -> None:
        setup = self._setup
        if setup.store.exists(entry_name(0)):  # The starter has checked its settings, and they may have changed since.
            setup = setup._replace(settings={})
        self._runtime = runtime = ClusterRuntime(setup.store, refuse_unfit=self._first_opening)
        with closing(Session(setup, runtime)) as session:
            self._session, self._failure, self._first_opening = session, None, False
            try:
                while not self._stopping.wait(_ROUND_SECONDS):
                    runtime.survey()
                    session.run(_check_writer)
            finally:
                self._session = None


async def _check_writer(coordinator: Coordinator) -> None:
    """Raises if only opening the ledger again can help."""
    writer = coordinator.journal.writer
    with suppress(StorageError):
        await asyncio.to_thread(writer.check)
    if writer.ended:
        raise writer.ended


def find_keeper(ledger: str) -> Any:
    """None if the ledger has no engine on this cluster."""
    with suppress(ValueError):
        return ray.get_actor(ledger, NAMESPACE)
    return None


def start_keeper(setup: Setup) -> Any:
    """Of several callers at once, one starts it and the others find it."""
    options: dict[str, Any] = {
        "name": str(setup.store),
        "namespace": NAMESPACE,
        "lifetime": "detached",
        "get_if_exists": True,
        "max_restarts": -1,
        "max_concurrency": 2 * setup.limits.queued_calls,  # So that it is the engine that refuses an overload.
        "num_cpus": 0,
        "resources": {"node:__internal_head__": 0.001},
        "enable_task_events": False,
    }
    keeper: Any = ray.remote(Keeper)
    return keeper.options(**options).remote(setup)
