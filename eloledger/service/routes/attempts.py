"""Attempts come in here. An answer of 200 means that they are on disk."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa

from eloledger.service import bodies
from eloledger.service.replies import ARROW, JSON, RefusalError, Reply
from eloledger.service.routing import Request, route
from eloledger.service.service import Service
from eloledger.service.shapes import Attempt, Choice, Filter, NextItem, Result, records

_FEW_ROWS = 256
_FEW_FIELDS = 32
_ROWS_AT_ONCE = 2048
"""Results become Python objects this many at a time, so that a long list never holds the interpreter for long."""


class Answered(msgspec.Struct):
    result: Result
    next_item: NextItem | None


@route("POST", "/v1/attempts", body=Attempt | list[Attempt], returns=Result | list[Result], content_types=(JSON, ARROW))
async def submit_attempts(service: Service, request: Request) -> Result | Reply:
    """Rate one attempt, or a list or Arrow stream of them in order.

    A repeat gets its first result, with the status `duplicate`. One attempt that is rejected gets 409 for a conflict
    and otherwise 422. In a list, each result has its own `status` and `reason`.
    """
    given = await service.read(request)
    if type(given) is dict:
        return _accepted(await _rate_one(service, request, given))
    heavy = bool(request.held_bytes) or len(given) > _FEW_ROWS
    with service.rows.held(len(given)):
        rating = await service.compute(heavy, service.engine.submit_later, given)
        del given  # As Python objects, the rows take several times the memory that they do in the engine's queue.
        results = await asyncio.wrap_future(rating)
        service.metrics.count(results)
        if _wants_arrow(request):
            return Reply(await service.compute(heavy, bodies.arrow_stream, results), ARROW)
        return Reply(await service.compute(heavy, _json_list, results))


@route("POST", "/v1/answers", body=Attempt, query=Filter, returns=Answered)
async def answer(service: Service, request: Request) -> Answered:
    """Rate one attempt, and choose its learner's next item.

    `next_item` is null if no item matches.
    """
    given = await service.read(request)
    if type(given) is not dict:
        raise RefusalError(422, "The body must be one attempt, as a JSON object. Send a list to /v1/attempts.")
    result = _accepted(await _rate_one(service, request, given))
    items = await service.choices.ask((result.learner_id, Choice(*msgspec.structs.astuple(request.query))))
    return Answered(result, items[0] if items else None)


def _rate_one(service: Service, request: Request, attempt: dict[str, Any]) -> Awaitable[Result]:
    """An outsize attempt takes long to check, and its neighbours in a batch would have to wait."""
    outsize = request.held_bytes or len(attempt) > _FEW_FIELDS
    return _rate_alone(service, attempt) if outsize else service.attempts.ask(attempt)


async def _rate_alone(service: Service, attempt: dict[str, Any]) -> Result:
    submit = partial(service.engine.submit_later, [attempt], ordered=False)
    results = await asyncio.wrap_future(await service.compute(True, submit))
    service.metrics.count(results)
    return records(Result, results)[0]


def _accepted(result: Result) -> Result:
    if result.status == "rejected":
        raise RefusalError(409 if result.reason.startswith("conflict") else 422, result.reason)
    return result


def _wants_arrow(request: Request) -> bool:
    accepted = request.headers.get(b"accept", b"").decode("latin-1").lower()
    return ARROW in accepted or (bodies.is_arrow(request) and JSON not in accepted)


def _json_list(results: pa.Table) -> bytes:
    slices = (results.slice(start, _ROWS_AT_ONCE) for start in range(0, len(results), _ROWS_AT_ONCE))
    return b"[%b]" % b",".join(msgspec.json.encode(records(Result, rows))[1:-1] for rows in slices)
