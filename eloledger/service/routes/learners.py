"""One learner: their rating, their next items, their history, and their erasure."""

import asyncio
import logging
from functools import partial
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from eloledger.records import Learner
from eloledger.service.history import history
from eloledger.service.logs import event
from eloledger.service.replies import RefusalError
from eloledger.service.routing import Access, Request, route
from eloledger.service.service import Service
from eloledger.service.shapes import Choice, Id, NextItem, PageSize, RecordedAttempt, Time, Whole, records
from eloledger_ledger.cut import END_OF_TIME


class Scope(Struct, forbid_unknown_fields=True):
    scope: Annotated[Id | None, Meta(description="The scale or skill, if the ledger has a rating for each.")] = None


class NextItems(Struct):
    items: list[NextItem]


class HistoryPage(Struct, forbid_unknown_fields=True):
    limit: PageSize = 100
    before: Annotated[Whole | None, Meta(description="The `next` of the page before.")] = None


class History(Struct):
    attempts: list[RecordedAttempt]
    next: str | None


class Timing(Struct, forbid_unknown_fields=True):
    untimed: bool


class Erasure(Struct):
    """Links the ledger's head before the erasure to its head after."""

    learner_key: str
    rows: int
    old_head: str
    new_head: str
    erased_at: Time


@route("GET", "/v1/learners/{learner_id}", query=Scope, returns=Learner)
async def get_learner(service: Service, request: Request, learner_id: str) -> Learner:
    """Get a learner's rating."""
    if learner := await asyncio.to_thread(service.engine.learner, learner_id, request.query.scope):
        return learner
    raise RefusalError(404, "This learner has no rating. If the ledger has one per domain or skill, give `scope`.")


@route("GET", "/v1/learners/{learner_id}/next", query=Choice, returns=NextItems)
async def next_items(service: Service, request: Request, learner_id: str) -> NextItems:
    """Choose items that a learner should get right about three times in four.

    The learner may be new. Send an item's `selection` back with its attempt.
    """
    return NextItems(await service.choices.ask((learner_id, request.query)))


@route("GET", "/v1/learners/{learner_id}/history", query=HistoryPage, returns=History)
async def get_history(service: Service, request: Request, learner_id: str) -> History:
    """List a learner's attempts, newest first.

    If `next` is not null, pass it as `before` for the page that follows.
    """
    limit, before = request.query.limit, request.query.before
    with service.histories.held(1):
        async with service.scanning:
            rows = await service.run(partial(history, learner_id, END_OF_TIME if before is None else before, limit + 1))
    following = str(rows["recorded_at"][limit - 1].as_py()) if len(rows) > limit else None
    return History(records(RecordedAttempt, rows.slice(0, limit)), following)


@route("PUT", "/v1/learners/{learner_id}/timing", body=Timing, returns=Timing)
async def set_timing(service: Service, request: Request, learner_id: str) -> Timing:
    """Let a learner play untimed, or timed again.

    Only accuracy counts for an untimed learner, whatever times their attempts carry.
    """
    try:
        timing = msgspec.convert(await service.read(request), Timing)
    except msgspec.ValidationError as error:
        raise RefusalError(422, f'The body must be like {{"untimed": true}}: {error}') from None
    await asyncio.to_thread(service.engine.set_untimed, [learner_id], timing.untimed)
    return timing


@route("DELETE", "/v1/learners/{learner_id}", returns=Erasure, access=Access.ADMIN)
async def erase_learner(service: Service, request: Request, learner_id: str) -> Erasure:
    """Erase a learner from every file, for good.

    Nobody else's rating changes, and the learner's attempts are refused from now on.
    """
    receipt = await asyncio.to_thread(service.engine.erase, learner_id)
    event(logging.INFO, "learner erased", rows=receipt.rows, head=receipt.new_head)
    erased_at = f"{np.datetime64(receipt.erased_at, 'ns')}Z"
    return Erasure(receipt.learner_key, receipt.rows, receipt.old_head, receipt.new_head, erased_at)
