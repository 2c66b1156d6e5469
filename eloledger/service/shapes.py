"""The JSON that the API reads and writes. Rows take their fields from the ledger's own schemas."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from msgspec import Meta, Struct, defstruct

from eloledger.intake.rules import MAX_TEXT_BYTES
from eloledger.service.limits import MOST_NEXT_ITEMS, MOST_PAGE_ROWS
from eloledger_actors.verdicts import RESULT
from eloledger_ledger.rows import one_batch
from eloledger_ledger.schema import ATTEMPT, CATALOG, REQUIRED, STEP
from eloledger_model.columns import columns_of

Id = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT_BYTES)]
Time = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
Whole = Annotated[int, Meta(ge=0, le=2**63 - 1)]
PageSize = Annotated[int, Meta(ge=1, le=MOST_PAGE_ROWS)]

_TIME_UNITS: dict[str, np.dtype[Any]] = {
    "recorded_at": np.dtype("M8[ns]"),
    **dict.fromkeys(("timestamp", "last_attempt_at", "due_at", "computed_at"), np.dtype("M8[us]")),
}
"""Both go out as text: JavaScript's numbers cannot hold a count of nanoseconds."""


def _json_type(field: pa.Field) -> Any:
    if field.name in _TIME_UNITS:
        return Time
    if field.name == "status":
        return Literal["applied", "duplicate", "rejected"]
    if pa.types.is_integer(field.type):
        return int
    return {pa.string(): str, pa.bool_(): bool, pa.list_(pa.string()): list[str]}.get(field.type, float)


def _taken(name: str, schema: pa.Schema, required: Collection[str]) -> Any:
    """Only for the OpenAPI document. What a value must be is decided in `eloledger.intake`."""
    needed = [(it.name, Id if it.type == pa.string() else _json_type(it)) for it in schema if it.name in required]
    return defstruct(
        name, needed + [(it.name, _json_type(it) | None, None) for it in schema if it.name not in required]
    )


def _given(name: str, fields: Collection[pa.Field], *others: tuple[str, type]) -> Any:
    return defstruct(name, [*((it.name, _json_type(it) | None) for it in fields), *others], gc=False)


if TYPE_CHECKING:
    Attempt = Any
    CatalogItem = Any
    Result = Any
    RecordedAttempt = Any
    Item = Any
else:
    Attempt = _taken("Attempt", ATTEMPT, REQUIRED)
    CatalogItem = _taken("CatalogItem", CATALOG, ["item_id"])
    Result = _given("Result", RESULT)
    RecordedAttempt = _given("RecordedAttempt", [*ATTEMPT, *STEP, RESULT.field("recorded_at")])
    _LIVE = ("start_difficulty", float | None), ("standard_error", float), ("provisional", bool), ("attempts", int)
    Item = _given("Item", CATALOG, *_LIVE)


class Filter(Struct, frozen=True, forbid_unknown_fields=True):
    skill: Annotated[Id | None, Meta(description="Only items with this skill.")] = None
    scale: Annotated[Id | None, Meta(description="Only items of this scale.")] = None
    seed: Annotated[Whole, Meta(description="Another seed gives other items.")] = 0


class Choice(Filter, frozen=True):
    count: Annotated[int, Meta(ge=1, le=MOST_NEXT_ITEMS, description="How many items.")] = 1


class NextItem(Struct, gc=False):
    learner_id: str
    item_id: str
    p_correct: float
    selection: str
    in_band: bool
    time_limit_ms: float | None


class Shard(Struct):
    kind: str
    number: int
    node: str | None
    pid: int | None
    restarts: int


class Condition(Struct):
    """How the engine is. Rows that are not sealed are durable in a log, but not yet in Parquet."""

    trouble: str | None
    nodes: list[str]
    shards: list[Shard]
    queued_rows: int
    queued_calls: int
    unsealed_rows: int
    unsealed_seconds: float


class Status(Struct):
    ready: bool
    draining: bool
    uptime_seconds: float
    requests_in_progress: int
    engine: Condition


def records[Record: Struct](kind: type[Record], rows: pa.Table | pa.RecordBatch) -> list[Record]:
    columns = columns_of(one_batch(rows) if isinstance(rows, pa.Table) else rows)
    nulls = [None] * len(rows)
    fields = ((name, columns[name]) for name in kind.__struct_fields__)
    return list(
        map(kind, *[nulls if it.null_count == len(nulls) else _values(name, it) for name, it in fields], strict=True)
    )


def _values(name: str, column: pa.Array) -> list[Any]:
    if name not in _TIME_UNITS:
        return list(column.to_pylist())
    ticks = column.cast(pa.int64()).fill_null(0) if column.null_count else column
    times = np.frombuffer(ticks.buffers()[1], _TIME_UNITS[name], len(ticks), 8 * ticks.offset)
    texts: list[Any] = np.datetime_as_string(times, timezone="UTC").tolist()
    if column.null_count:
        return [text if valid else None for text, valid in zip(texts, column.is_valid().to_pylist(), strict=True)]
    return texts
