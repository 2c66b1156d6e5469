"""Starts and stops a ledger's engine on the cluster that this process has joined. Each call is safe to repeat."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import ray

from eloledger_actors.coordinator import Setup, agreed_settings
from eloledger_actors.on_ray import check_actors, wire
from eloledger_actors.on_ray.keeper import find_keeper, start_keeper
from eloledger_actors.on_ray.line import Line
from eloledger_actors.on_ray.nodes import admit, check_witness, live_nodes, visit, witness_of
from eloledger_actors.packing import unpack
from eloledger_actors.session import Work
from eloledger_ledger.store import Store
from eloledger_model.errors import InputError, StorageError, UnavailableError

_ANSWER_SECONDS = 120
_CLOSE_SECONDS = 300
_POLL_SECONDS = 0.1


def describe(ledger: str) -> dict[str, Any] | None:
    """What the ledger's keeper says of itself, or None if it has none."""
    deadline = time.monotonic() + _ANSWER_SECONDS
    while keeper := find_keeper(ledger):
        try:
            return dict(ray.get(keeper.describe.remote(), timeout=_ANSWER_SECONDS))
        except ray.exceptions.RayError as error:
            if time.monotonic() > deadline:
                raise UnavailableError(f"The engine of {ledger} does not answer: {error}") from error
            time.sleep(_POLL_SECONDS)
    return None


def ask_once[T](ledger: str, work: Work[T]) -> T:
    """Raises `UnavailableError` if the engine is away."""
    with ThreadPoolExecutor(1) as thread:  # The caller may have an event loop of its own.
        return thread.submit(asyncio.run, Line(ledger).call(work, patient=False)).result()


def ensure_running(setup: Setup) -> dict[str, Any]:
    """Returns once the engine takes calls. One that is already there stays as it is, whatever `setup` says."""
    ledger = str(setup.store)
    if setup.settings:
        agreed_settings(setup.store, setup.settings)
    keeper, deadline = start_keeper(setup), time.monotonic() + _ANSWER_SECONDS
    while (found := describe(ledger)) and found["state"] != "running":
        if found["state"] == "refused":
            _kill(keeper, ledger)
            raise unpack(found["failure"])
        if time.monotonic() > deadline and (found["trouble"] or found["state"] == "stopping"):
            raise UnavailableError(f"The engine of {ledger} is still {found['state']}. {found['trouble'] or ''}")
        time.sleep(_POLL_SECONDS)
    if found is None:
        raise UnavailableError(f"The engine of {ledger} was stopped, or could not start: is eloledger on the head?")
    try:
        wire.check_build(found["build"])
        check_witness(setup.store, found["witness"])
    except InputError as error:
        raise InputError(f"This machine cannot use the engine: {error}") from None
    return found


def stop(ledger: str) -> bool:
    """Returns whether there was an engine. One that cannot close is ended all the same, which loses nothing."""
    if not (keeper := find_keeper(ledger)):
        return False
    try:
        trouble = ray.get(keeper.stop.remote(), timeout=_CLOSE_SECONDS)
    except ray.exceptions.RayError as error:
        trouble = str(error)
    _kill(keeper, ledger)
    if trouble:
        raise StorageError(f"The engine has stopped without sealing. Every acknowledged attempt is safe. ({trouble})")
    return True


def check_nodes(store: Store, shards: int, freed: int) -> None:
    """For before an engine is stopped: whether every node is fit for its successor, and there is room."""
    nodes = live_nodes()
    rooms = visit(nodes, partial(admit, wire.BUILD, store, witness_of(store), lambda: None))
    for node, room in rooms.items():
        if not isinstance(room, int):
            raise InputError(f"The node {nodes[node]} cannot take part: {room}")
    check_actors(shards, sum(rooms.values()) + freed)


def _kill(keeper: Any, ledger: str) -> None:
    """Returns once its name is free."""
    with suppress(ray.exceptions.RayError):
        ray.kill(keeper)
    deadline = time.monotonic() + _ANSWER_SECONDS
    while find_keeper(ledger) == keeper and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
