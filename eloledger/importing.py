"""`import`, as users call it: reading a file, then `submit` on the local runtime."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from eloledger import engine
from eloledger.files import BadRow, read_attempts
from eloledger.intake import attempts_from
from eloledger.records import Location, Progress, Summary, quiet
from eloledger.submitting import submit_all

_REJECTIONS_LISTED = 100


@dataclass(frozen=True)
class Imported(Summary):
    format: str
    applied: int
    duplicates: int
    rejected: int
    rejections: list[dict[str, str]]
    """The first of the rows that the ledger refused, such as an attempt id that it holds with other content."""
    not_answers: int
    merged: int
    skipped: list[BadRow]
    ignored_columns: list[str]


def import_file(
    path: Location,
    file: Location,
    *,
    rule: str | None = None,
    constants: Mapping[str, float] | None = None,
    rating_per: str | None = None,
    progress: Progress = quiet,
    **reading: Any,
) -> Imported:
    """Rates a file's attempts. The whole file is checked first, so a bad one changes nothing.

    `reading` takes the command's options as keywords: `columns`, `encoding`, `time_limit_ms`, `skip_invalid` and so on.
    """
    attempts = read_attempts(file, **reading)
    statuses: Counter[str] = Counter()
    rejections: list[dict[str, str]] = []

    def count(results: pa.Table) -> None:
        statuses.update({row["values"]: row["counts"] for row in pc.value_counts(results["status"]).to_pylist()})
        if results["reason"].null_count < len(results):
            refused = results.select(["learner_id", "attempt_id", "reason"]).drop_null()
            rejections.extend(refused.slice(0, _REJECTIONS_LISTED - len(rejections)).to_pylist())
        progress(len(results), len(attempts))

    with engine.open(path, runtime="local", rule=rule, constants=constants, rating_per=rating_per) as opened:
        rating = None
        for intake in map(attempts_from, attempts.drain()):  # Each is made while the one before is being rated.
            results = rating and rating.result()
            rating = opened.session.start(partial(submit_all, intake=intake, ordered=True))
            if results:
                count(results)
        if rating:
            count(rating.result())
        summary = opened.summary()
    return Imported(
        **asdict(summary),
        format=attempts.format,
        applied=statuses["applied"],
        duplicates=statuses["duplicate"],
        rejected=statuses["rejected"],
        rejections=rejections,
        not_answers=attempts.not_answers,
        merged=attempts.merged,
        skipped=attempts.skipped,
        ignored_columns=list(attempts.ignored),
    )
