"""What operators and their tools ask. These are answered even when the service is full."""

import asyncio
import functools
from contextlib import suppress
from typing import Any

import msgspec

from eloledger.service.openapi import document
from eloledger.service.replies import RefusalError, Reply
from eloledger.service.routing import ROUTES, Access, Request, route
from eloledger.service.service import Service
from eloledger.service.shapes import Status
from eloledger_model.errors import EloledgerError

_PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"
_PATIENCE_SECONDS = 3


class Health(msgspec.Struct):
    ok: bool
    instance: str


@route("GET", "/health", returns=Health, access=Access.OPEN, always_admitted=True)
async def health(service: Service, request: Request) -> Health:
    """Tell whether this front end is alive."""
    return Health(True, service.instance)


@route("GET", "/health/ready", returns=Health, access=Access.OPEN, always_admitted=True)
async def readiness(service: Service, request: Request) -> Health:
    """Tell whether this front end should get traffic.

    It is 503 during a drain, and when the engine is silent, has lost the ledger or cannot start a shard.
    """
    if (found := await _status(service)) and found.ready:
        return Health(True, service.instance)
    raise RefusalError(503, "Not ready. /v1/status says why.")


@route("GET", "/v1/status", returns=Status, always_admitted=True)
async def status(service: Service, request: Request) -> Status:
    """Get the shards, nodes, queues and lag."""
    if found := await _status(service):
        return found
    raise RefusalError(503, "The engine does not answer.")


@route("GET", "/metrics", returns=str, content_types=(_PROMETHEUS,), always_admitted=True)
async def metrics(service: Service, request: Request) -> Reply:
    """Get metrics for Prometheus."""
    return Reply(service.metrics.text(await _status(service)), _PROMETHEUS)


@route("GET", "/openapi.json", returns=dict[str, Any], always_admitted=True)
async def openapi(service: Service, request: Request) -> Reply:
    """Get this document."""
    return _document()


@functools.cache
def _document() -> Reply:
    return Reply(msgspec.json.encode(document(ROUTES)))


async def _status(service: Service) -> Status | None:
    with suppress(TimeoutError, EloledgerError):
        return await asyncio.wait_for(service.statuses.ask(None), _PATIENCE_SECONDS)
    return None
