"""One learner's mastery of each skill, as the last batch found it."""

import asyncio

import pyarrow as pa
from msgspec import Struct

from eloledger.mastering.progress import progress_page
from eloledger.mastering.stored import NoMasteryError, mastery_of
from eloledger.service.replies import RefusalError, Reply
from eloledger.service.routing import Request, route
from eloledger.service.service import Service
from eloledger.service.shapes import Time, records
from eloledger_actors.coordinator import Coordinator

_HTML = "text/html; charset=utf-8"


class SkillMastery(Struct):
    skill_id: str | None
    mastery: float
    mastered: bool
    p_correct: float
    attempts: int
    correct: int
    recent_correct: int
    last_attempt_at: Time
    half_life_days: float
    due_at: Time


class Stamp(Struct):
    learner_id: str
    model: str
    head: str
    computed_at: Time


class Mastery(Stamp):
    skills: list[SkillMastery]


@route("GET", "/v1/learners/{learner_id}/mastery", returns=Mastery)
async def get_mastery(service: Service, request: Request, learner_id: str) -> Mastery:
    """Get a learner's mastery of each skill.

    It is as `eloledger mastery`, or the nightly run, last found it. `head` says which ledger that run read.
    """
    rows = await _rows(service, learner_id)
    [it] = records(Stamp, rows.slice(0, 1))
    return Mastery(it.learner_id, it.model, it.head, it.computed_at, records(SkillMastery, rows))


@route("GET", "/v1/learners/{learner_id}/progress", returns=str, content_types=(_HTML,))
async def get_progress(service: Service, request: Request, learner_id: str) -> Reply:
    """Get a learner's mastery as a page for a parent or teacher."""
    page = await asyncio.to_thread(progress_page, await _rows(service, learner_id))
    return Reply(page.encode(), _HTML, headers=((b"cache-control", b"no-store"),))


async def _rows(service: Service, learner_id: str) -> pa.Table:
    store = service.engine.session.setup.store
    with service.histories.held(1):
        async with service.scanning:
            try:
                return await asyncio.to_thread(mastery_of, store, await service.run(_erasures), learner_id)
            except NoMasteryError as error:
                raise RefusalError(404, str(error)) from None


async def _erasures(engine: Coordinator) -> int:
    engine.journal.writer.check()
    return len(engine.journal.writer.manifest.erased)
