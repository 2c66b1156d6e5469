"""One learner's progress, as a page for a parent or teacher: what is mastered, what is due, and no jargon."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import pyarrow as pa

from eloledger import arguments
from eloledger.mastering.results import FEWEST_RECENT_CORRECT
from eloledger.mastering.stored import mastery_of
from eloledger.pages import render, write_page
from eloledger.records import Location
from eloledger.writing import outside
from eloledger_ledger.cut import Cut
from eloledger_ledger.store import store_at
from eloledger_model.mastery.practice import RECENT


class Skill(NamedTuple):
    name: str
    stage: str
    mastery: float
    attempts: int
    recent: str
    last_practised: str
    review: str


STAGES = MASTERED, GETTING_THERE, NEEDS_PRACTICE, JUST_STARTED = (
    "Mastered",
    "Getting there",
    "Needs practice",
    "Just started",
)


def progress(path: Location, learner_id: str, *, out: Location | None = None) -> pa.Table:
    """A learner's rows of the latest mastery results. `out` names an HTML file for their page."""
    [learner_id] = arguments.ids("learner_id", [learner_id]).to_pylist()
    cut = Cut.take(store_at(path))
    rows = mastery_of(cut.store, len(cut.manifest.erased), learner_id)
    if out is not None:
        write_page(outside(out, path), progress_page(rows))
    return rows


def progress_page(rows: pa.Table) -> str:
    skills, first = skills_in(rows), rows.slice(0, 1).to_pylist()[0]
    return render(
        __package__,
        "progress.html",
        title=f"Progress of {first['learner_id']}",
        as_of=_day(first["computed_at"]),
        stages={stage: [skill for skill in skills if skill.stage == stage] for stage in STAGES},
        due=sum(skill.review == "Now" for skill in skills),
        model=first["model"],
        head=first["head"],
    )


def skills_in(rows: pa.Table) -> list[Skill]:
    """In words, with the strongest first."""
    now = datetime.now(UTC)
    return [
        Skill(
            row["skill_id"] or "General practice",
            _stage(row),
            row["mastery"],
            row["attempts"],
            f"{row['recent_correct']} of {min(row['attempts'], RECENT)}",
            _day(row["last_attempt_at"]),
            "" if not row["mastered"] else "Now" if row["due_at"] <= now else _day(row["due_at"]),
        )
        for row in rows.sort_by([("mastery", "descending")]).to_pylist()
    ]


def _stage(row: dict[str, Any]) -> str:
    if row["mastered"]:
        return MASTERED
    if row["attempts"] < FEWEST_RECENT_CORRECT:
        return JUST_STARTED
    promising = row["mastery"] >= 0.5 and 2 * row["recent_correct"] >= min(row["attempts"], RECENT)
    return GETTING_THERE if promising else NEEDS_PRACTICE


def _day(time: datetime) -> str:
    return f"{time.day} {time:%b %Y}"
