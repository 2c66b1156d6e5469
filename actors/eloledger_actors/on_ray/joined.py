"""Joining a Ray cluster that someone else runs, from one of its machines."""

import logging
import os
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from eloledger_actors.on_ray.embedded import embedded_ray
from eloledger_model.errors import InputError, UnavailableError

NAMESPACE = "eloledger"

_CONNECT_SECONDS = 5

_joined_as: str | None = None


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    """`address` is the head's `HOST:PORT`, or `auto` for the Ray that this process or this machine already runs."""
    head = None if address == "auto" else _host_and_port(address)
    with embedded_ray(partial(_connection, address, head)):
        import ray

        current = ray.get_runtime_context().gcs_address
        if address not in ("auto", current, _joined_as):
            raise InputError(f"This process already uses the Ray at {current}, and can use only one. Name it as auto.")
        yield


@contextmanager
def _connection(address: str, head: tuple[str, int] | None) -> Iterator[None]:
    global _joined_as
    if head:
        try:
            socket.create_connection(head, _CONNECT_SECONDS).close()  # Ray would keep trying for minutes.
        except OSError as error:
            raise UnavailableError(f"No Ray head answers at {address}: {error}") from None
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0")
    import ray

    ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False  # In case the program imported Ray before we did.
    ray._private.worker._worker_logs_enabled = False  # News of lost nodes would land on the standard output.
    join = partial(ray.init, address, namespace=NAMESPACE, log_to_driver=False, logging_level=logging.ERROR)
    try:
        with ThreadPoolExecutor(1) as thread:  # Off the main thread, Ray leaves the program's signal handlers alone.
            thread.submit(join).result()
    except Exception as error:
        raise UnavailableError(
            f"Cannot join the Ray cluster at {address}. This machine must be one of its nodes, and RAY_AUTH_TOKEN "
            f"must hold its token. ({error})"
        ) from error
    _joined_as = address
    try:
        yield
    finally:
        _joined_as = None
        ray.shutdown()


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and "/" not in host and port.isdecimal() and 0 < int(port) < 65_536):
        raise InputError(f"{address!r} is not a Ray address. Give the head's HOST:PORT, or auto.")
    return host.strip("[]"), int(port)
