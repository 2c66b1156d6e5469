"""The exports that are recognised by their headers, and how each one's columns become an attempt's fields.

Where a row sums up several tries, the attempt is the first of them, and a hint counts only if it came before it.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from eloledger.files.sources import Header, Source, Sources
from eloledger.files.spellings import among, present, split
from eloledger.files.tables import Table
from eloledger.files.tables.delimited import Delimited
from eloledger.intake.casts import matching

NOT_AN_ANSWER = "study"
"""The outcome, in any letter case, of a row that is left out and counted."""
ORDER = "order"
"""A field beside the attempt's own: the number of a row in the log that it was exported from."""

_ZERO = r"^0([.,]0*)?$"


class Format(NamedTuple):
    name: str
    marks: tuple[str, ...]
    """The headers that it is recognised by."""
    sources: Callable[[Header], Sources]
    repeats_for_skills: bool = False
    """An answer has a row for each of its skills."""
    local_learners: bool = False
    """Learners are known only by their place in the file."""
    skills: Callable[..., pa.Array] | None = None
    """How to read a column of skills that the user chose."""
    in_order: bool = False
    """Rows are in the order to rate them, whatever their times."""


def _blank(text: pa.Array, pattern: str) -> pa.Array:
    return _replaced(text, pattern, None)


def _replaced(text: pa.Array, pattern: str, by: str | None) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(text, pattern), by, text)


def _duration(text: pa.Array) -> pa.Array:
    """These exports write a negative time where the clock failed or nothing was timed."""
    return _blank(text, r"^-\d")


def _above_zero(text: pa.Array) -> pa.Array:
    return pc.invert(pc.match_substring_regex(present(text), _ZERO))


def _full_credit(text: pa.Array) -> pa.Array:
    return _replaced(text, r"^0[.,]\d+$", "0")


def _numbered_skills(text: pa.Array) -> pa.Array:
    return split(pc.replace_substring_regex(_blank(present(text), "^(?i:nan)$"), r"^(\d+)[.,]0$", r"\1"), "[_,]")


def _assistments(header: Header) -> Sources:
    hint = Source(header.first("hint_count"), _above_zero)
    if header.has("first_action"):
        hint = Source(header.first("first_action"), lambda action: among(action, ("1", "1.0", "1,0")))
    skill = Source(header.first("skill_id"), _numbered_skills)
    return {
        "learner_id": Source(header.first("user_id")),
        "item_id": Source(header.first("problem_id", "sequence_id")),
        "correct": Source(header.first("correct"), _full_credit),
        "skill_ids": skill if skill.columns else Source(header.first("skill_name", "skill")),
        "timestamp": Source(header.first("start_time")),
        "response_time_ms": Source(header.first("ms_first_response"), _duration),
        "hint_used": hint,
        ORDER: Source(header.first("order_id", "problem_log_id", "log_id")),
    }


def _assistments_challenge(header: Header) -> Sources:
    return {
        "learner_id": Source(header.first("studentId")),
        "item_id": Source(header.first("problemId")),
        "correct": Source(header.first("correct")),
        "skill_ids": Source(header.first("skill"), lambda skill: _blank(skill, "^noskill$")),
        "timestamp": Source(header.first("startTime")),
        "response_time_ms": Source(header.first("timeTaken"), _duration, seconds=True),
        "hint_used": Source(header.first("hint")),
    }


def _prepared(header: Header) -> Sources:
    return {"learner_id": Source(header.first("user_id")), "skill_ids": Source(header.first("skill_id"))}


def _three_lines(header: Header) -> Sources:
    return {"learner_id": Source((0,)), "item_id": Source((1,)), "skill_ids": Source((1,)), "correct": Source((2,))}


def _anki(header: Header) -> Sources:
    def recalled(rating: pa.Array) -> pa.Array:
        return _replaced(_replaced(_replaced(rating, "^0$", NOT_AN_ANSWER), "^1$", "0"), "^[234]$", "1")

    return {
        "item_id": Source(header.first("card_id")),
        "correct": Source(header.first("review_rating"), recalled),
        "timestamp": Source(header.first("review_time")),
        "response_time_ms": Source(header.first("review_duration")),
    }


def _joined(separator: str, *parts: pa.Array) -> pa.Array:
    def join(left: pa.Array, right: pa.Array) -> pa.Array:
        return pc.coalesce(pc.binary_join_element_wise(left, right, separator), left, right)

    return functools.reduce(join, parts)


def _components(*columns: pa.Array) -> pa.Array:
    return split(_joined("~~", *map(present, columns)), "~~")


def _skill_model(header: Header, item: tuple[int, ...]) -> tuple[int, ...]:
    """The columns of the default KC model, or else of the first that DataShop did not make up by itself."""
    models = [key for at, key in enumerate(header.keys) if key.startswith("kc") and at not in item]
    real = [key for key in models if not key.startswith(("kccategory", "kcsinglekc", "kcuniquestep"))]
    return header.every("kcdefault" if "kcdefault" in real else real[0]) if real else ()


def _is_hint(outcome: pa.Array) -> pa.Array:
    return pc.match_substring(outcome, "hint", ignore_case=True)


def _outcome(outcome: pa.Array, try_number: pa.Array | None = None) -> pa.Array:
    """Asking for a hint at the first try is a miss, as DataShop counts it. Later requests are not answers."""
    first = True if try_number is None else pc.equal(try_number, "1").fill_null(False)
    outcome = _replaced(_replaced(present(outcome), "^(?i:ok)$", "1"), "^(?i:error|bug)$", "0")
    return pc.if_else(_is_hint(outcome), pc.if_else(first, "0", NOT_AN_ANSWER), outcome).fill_null(NOT_AN_ANSWER)


def _hint_came_first(hints: pa.Array, incorrects: pa.Array, correct: pa.Array) -> pa.Array:
    unanswered = pc.and_(matching(incorrects, _ZERO).is_valid(), matching(correct, _ZERO).is_valid())
    return pc.and_(_above_zero(hints), unanswered)


def _datashop(header: Header) -> Sources:
    item = header.first("Problem Name") + header.first("Step Name") or header.first("KC (Default)")
    outcome = header.first("Outcome", "First Attempt", "Correct First Attempt")
    hint = Source(outcome, _is_hint)
    if not header.first("Outcome", "First Attempt"):
        counts = header.first("Hints") + header.first("Incorrects")
        hint = Source(counts + outcome if len(counts) == 2 else (), _hint_came_first)
    time = Source(header.first("CF (End Latency)"), _duration)
    if not time.columns:
        time = Source(header.first("Duration (sec)", "Step Duration (sec)"), _duration, seconds=True)
    when = header.first("Time") or header.first("First Transaction Time") + header.first("Step Start Time")
    return {
        "learner_id": Source(header.first("Anon Student Id")),
        "item_id": Source(item, functools.partial(_joined, " / ")),
        "correct": Source(outcome and outcome + header.first("Attempt At Step"), _outcome),
        "skill_ids": Source(_skill_model(header, item), _components),
        "timestamp": Source(when, lambda *times: pc.coalesce(*map(present, times))),
        "response_time_ms": time,
        "hint_used": hint,
        "session_id": Source(header.first("Session Id")),
    }


PLAIN = Format("", ("learner_id", "item_id", "correct"), lambda header: {})
EXPORT = Format("eloledger export", ("attempt_id", "rating_scope", "item_adjusted_from"), PLAIN.sources, in_order=True)
FORMATS = (
    EXPORT,
    PLAIN,
    Format("ASSISTments export", ("order_id", "user_id", "problem_id", "correct"), _assistments, True),
    Format("ASSISTments export", ("problem_log_id", "user_id", "problem_id", "correct"), _assistments, True),
    Format("ASSISTments export", ("log_id", "user_id", "sequence_id", "correct"), _assistments, True),
    Format("ASSISTments export", ("user_id", "problem_id", "correct", "ms_first_response"), _assistments),
    Format("ASSISTments challenge data", ("studentId", "problemId", "startTime", "correct"), _assistments_challenge),
    Format("DataShop transactions", ("Anon Student Id", "Outcome"), _datashop, skills=_components),
    Format("DataShop student steps", ("Anon Student Id", "First Attempt"), _datashop, skills=_components),
    Format("DataShop student steps", ("Anon Student Id", "Correct First Attempt"), _datashop, skills=_components),
    Format("prepared knowledge-tracing data", ("user_id", "item_id", "timestamp", "correct", "skill_id"), _prepared),
    Format("knowledge-tracing sequences", ("learner number", "skill", "outcome"), _three_lines, local_learners=True),
    Format("Anki review log", ("card_id", "review_rating", "review_time"), _anki),
)


def as_exported(table: Table, sources: Sources) -> Sources:
    """The sources of one of our own exports, whose text is read back exactly."""
    guarded = isinstance(table, Delimited)
    return {name: source._replace(guarded=guarded, exact=not guarded) for name, source in sources.items()}


def recognise(header: Header) -> Format:
    return next((each for each in FORMATS if header.has(*each.marks)), PLAIN)
