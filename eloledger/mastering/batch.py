"""Works out every learner's mastery from a cut of a ledger, which may be live, and stores it beside the ledger."""

from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq

from eloledger import arguments
from eloledger.mastering.models import effort_of
from eloledger.mastering.results import shown
from eloledger.mastering.sources import practice_of
from eloledger.records import Location
from eloledger.writing import outside, write_table
from eloledger_ledger.cut import Cut
from eloledger_ledger.derived import MASTERY, encode_mastery, replace_mastery
from eloledger_ledger.manifest import Manifest
from eloledger_ledger.store import Store, store_at
from eloledger_model import mastery as models
from eloledger_model.errors import UnavailableError
from eloledger_model.mastery.base import RESTARTS, Effort
from eloledger_model.mastery.half_life import HalfLife
from eloledger_model.mastery.practice import Practice
from eloledger_replay.reading import on_cut


@dataclass(frozen=True)
class Mastered:
    model: str
    attempts: int
    learners: int
    skills: int
    rows: int
    file: str
    head: str
    unsealed: int
    """Rows that were read from logs, and that `head` does not cover yet."""


def mastery(
    path: Location,
    model: str = "bkt",
    *,
    seed: int = 0,
    restarts: int = RESTARTS,
    runtime: str = "local",
    out: Location | None = None,
) -> Mastered:
    """Fits the model, and replaces the results that the `mastery` view and the HTTP API show.

    With `runtime="ray"`, BKT's skills are fitted as Ray tasks. `out` names a Parquet or CSV file for a copy.
    """
    models.kind_of(model)
    effort = effort_of(seed, restarts)
    target = None if out is None else outside(out, path)
    if arguments.runtime(runtime) == "ray":
        from eloledger_actors.on_ray.tasks import map_on_ray

        effort = effort._replace(spread=map_on_ray)
    done, data = refresh(store_at(path), model, effort)
    if target is not None:
        write_table(pq.read_table(pa.BufferReader(data)), target)
    return done


def refresh(store: Store, model: str, effort: Effort) -> tuple[Mastered, pa.Buffer]:
    return on_cut(store, lambda cut: _stored(cut, model, effort))


def _stored(cut: Cut, model: str, effort: Effort) -> tuple[Mastered, pa.Buffer]:
    practice, head, unsealed = practice_of(cut), cut.manifest.head, sum(map(len, cut.unsealed))
    stamp = {"model": model, "head": head, "computed_at": datetime.now(UTC)}
    traces = _traces(model, practice, effort) if len(practice) else None
    groups = [] if traces is None else (_stamped(group, stamp) for group in shown(traces))
    data = encode_mastery(groups, {"model": model, "head": head, "last_recorded_at": str(cut.last)})
    _check_erasures(cut)
    file = None
    try:
        file = replace_mastery(cut.store, len(cut.manifest.erased), data)
    finally:  # The write also fails if an erasure sweeps its draft away.
        _check_erasures(cut, file)
    skills, rows = (0, 0) if traces is None else (len(traces["skill_id"].chunk(0).dictionary), len(traces))
    counts = len(practice), len(practice.learner.ids), skills, rows
    return Mastered(model, *counts, f"{cut.store}/{file}", head, unsealed), data


def _check_erasures(cut: Cut, written: str | None = None) -> None:
    """Results that may hold a learner who has been erased meanwhile are dropped, and `on_cut` starts again."""
    if len(Manifest.read(cut.store).erased) > len(cut.manifest.erased):
        cut.store.delete([written] if written else [])
        raise UnavailableError("A learner was erased while mastery was being worked out.")


def _traces(model: str, practice: Practice, effort: Effort) -> pa.Table:
    """Whatever the model, half-life regression says when each skill is due for review."""
    traces = models.fit(model, practice, effort).mastery(practice)
    if "due_at" not in traces.column_names:
        with models.one_blas_thread():
            for name, values in HalfLife.fit_by_skill("hlr", practice, effort).schedule(practice).items():
                traces = traces.append_column(name, pa.array(values))
    return traces


def _stamped(rows: pa.Table, stamp: dict[str, object]) -> pa.Table:
    for name, value in stamp.items():
        rows = rows.append_column(name, pa.repeat(pa.scalar(value, MASTERY.field(name).type), len(rows)))
    return rows
