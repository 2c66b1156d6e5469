import asyncio
import gc
import json
import random
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import eloledger
from eloledger.service import limits
from eloledger.service.bodies import arrow_stream
from eloledger.service.replies import ARROW
from eloledger.service.service import Service
from eloledger.service.shapes import Choice
from tests.traffic import attempt, attempts

AS_ARROW = {"Content-Type": ARROW}


def test_an_attempt_counts_once_and_a_conflict_is_refused(game, ledger):
    sent = attempt(timestamp="2024-03-29T21:32:00+01:00", response_time_ms=900, time_limit_ms=20_000)
    first, again = (game.post("/v1/attempts", json=sent).raise_for_status().json() for _ in range(2))
    assert first["status"] == "applied"
    assert first["timestamp"] == "2024-03-29T20:32:00.000000Z"
    assert again == first | {"status": "duplicate"}
    [row] = eloledger.sql(ledger, "SELECT learner_rating_after, epoch_ns(recorded_at) AS at FROM attempts").to_pylist()
    assert first["learner_rating_after"] == row["learner_rating_after"]
    assert np.datetime64(first["recorded_at"].removesuffix("Z")).astype(int) == row["at"]
    conflict = game.post("/v1/attempts", json=sent | {"correct": False})
    assert (conflict.status_code, conflict.headers["content-type"]) == (409, "application/problem+json")
    assert "correct" in conflict.json()["detail"]


@pytest.mark.parametrize("form", ["json", "arrow", "chunked"])
def test_a_list_is_rated_in_order_as_submit_would(game, engine, tmp_path, form):
    rows = attempts(3000)
    if form == "arrow":
        body = arrow_stream(rows.set_column(1, "learner_id", rows["learner_id"].dictionary_encode()))
        results = pa.ipc.open_stream(game.post("/v1/attempts", content=body, headers=AS_ARROW).content).read_all()
    else:
        body = json.dumps(rows.to_pylist()).encode()
        content = body if form == "json" else iter([body[:10], body[10:]])
        results = pa.Table.from_pylist(game.post("/v1/attempts", content=content).json())
    with eloledger.open(tmp_path / "other", runtime="local") as other:
        assert results["p_correct"].to_pylist() == other.submit(rows)["p_correct"].to_pylist()
        assert engine.digest() == other.digest()


def test_a_list_keeps_its_bad_rows_in_place(game):
    results = game.post("/v1/attempts", json=[attempt("1"), attempt("2", correct="maybe"), 7, attempt("1")]).json()
    assert [it["status"] for it in results] == ["applied", "rejected", "rejected", "duplicate"]
    assert game.post("/v1/attempts", json=[]).json() == []


ODD = [
    *({"correct": it} for it in (None, "yes", 1, 2, [True], {"a": 1})),
    *({"learner_id": it} for it in ("", 7, 7.5, 10**30, "é/🙂\0", "x" * 5000, ["a"], True)),
    *({"skill_ids": it} for it in ("one", [], [1, "a"], [None], [["a"]], {"a": 1}, 3)),
    *(
        {"timestamp": it}
        for it in ("2024-01-01", "2024-01-01T10:00:00.123456789Z", "soon", 5, "0001-01-01T00:00+05:00")
    ),
    *({"timestamp": it} for it in ("2024-01-01T10:00+01", "2024-01-01T10:00:00", "2024-02-30T00:00:00Z")),
    *({"response_time_ms": it} for it in (-1, 1e308, 2**63, 2**53 + 1, "9", 3, 2.5)),
    *({"option_count": it} for it in (1, 4, 4.0, 4.5, 10**6)),
    {"hint_usde": True},
    {"extra": {"nested": [1]}},
    *[{}] * 20,
]


def test_requests_share_calls_and_get_what_each_would_get_alone(engine):
    service = Service(engine)

    async def verdicts(rows):
        found = await asyncio.gather(*map(service.attempts.ask, rows), return_exceptions=True)
        return [str(it) if isinstance(it, Exception) else (it.status, it.reason, it.timestamp) for it in found]

    async def check():
        alone = [(await verdicts([attempt(f"alone-{n}") | odd]))[0] for n, odd in enumerate(ODD)]
        for seed in range(12):
            picked = random.Random(seed).sample(range(len(ODD)), (3, 10, len(ODD))[seed % 3])
            assert await verdicts([attempt(f"{seed}-{n}") | ODD[n] for n in picked]) == [alone[n] for n in picked]
        await verdicts([attempt(f"together-{n}") for n in range(100)])

    asyncio.run(check())
    stamps = engine.submit([attempt(f"together-{n}") for n in range(100)])["recorded_at"].to_numpy()
    assert np.ptp(stamps) == 99  # One commit stamps its rows in a row.


def test_a_time_without_minutes_is_read_beside_a_bad_one(game):
    rows = [attempt("1", timestamp="2024-01-01T10Z"), attempt("2", timestamp="soon")]
    assert [it["status"] for it in game.post("/v1/attempts", json=rows).json()] == ["applied", "rejected"]


def test_gathered_choices_are_those_of_each_learner_alone(engine):
    engine.submit(attempts(500))
    wishes = [(f"learner-{n % 7}", Choice(count=1 + n % 2, skill=[None, "skill-1", "no"][n % 3])) for n in range(50)]

    async def ask():
        return await asyncio.gather(*map(Service(engine).choices.ask, wishes))

    for (learner, choice), items in zip(wishes, asyncio.run(ask()), strict=True):
        alone = engine.next_items(learner, choice.count, skill=choice.skill)
        assert [it.item_id for it in items] == [it.item_id for it in alone]


def _compressed(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())


def test_bad_bodies_are_refused_with_their_cause_and_write_nothing(served, engine):
    rows = attempts(1000)
    swollen = pa.DictionaryArray.from_arrays(np.zeros(1000, np.int8), ["x" * 100_000])
    for body, headers, status, cause in [
        (b"", {}, 400, "JSON"),
        (b'{"attempt_id": "\xff"}', {}, 400, "JSON"),
        (b"7", {}, 422, "object"),
        (b"{}", {}, 422, "attempt_id is missing"),
        (json.dumps(attempt(hint_usde=True)), {}, 422, "hint_used"),
        (b"[" * 100_000, {}, 400, "nested"),
        (json.dumps([0] * (limits.MOST_ROWS + 1)), {}, 413, "rows"),
        (json.dumps([[[]] * 300_000]), {}, 413, "objects and lists"),
        (b" " * (limits.MOST_BODY_BYTES + 1), {}, 413, "bytes"),
        (iter([b" " * (1 << 20)] * 17), {}, 413, "bytes"),
        (b"{}", {"Content-Encoding": "gzip"}, 415, "uncompressed"),
        (b"", AS_ARROW, 400, "Arrow"),
        (arrow_stream(rows)[:-100], AS_ARROW, 400, "Arrow"),
        (arrow_stream(rows.drop_columns("correct")), AS_ARROW, 422, "correct"),
        (arrow_stream(pa.table({"attempt_id": pa.nulls(10**6)})), AS_ARROW, 413, "rows"),
        (arrow_stream(rows.set_column(1, "learner_id", swollen)), AS_ARROW, 413, "unpacks"),
        (_compressed(rows), AS_ARROW, 415, "uncompressed"),
        (_compressed(pa.table({"learner_id": swollen})), AS_ARROW, 415, "uncompressed"),
    ]:
        answer = served.game.post("/v1/attempts", content=body, headers=headers)
        assert (answer.status_code, answer.json()["status"]) == (status, status), answer.text
        assert cause in answer.json()["detail"]
    service = served.server.service
    assert (engine.summary().attempts, service.requests.used, service.body_bytes.used, service.rows.used) == (0,) * 4


def test_a_refused_body_is_freed_without_the_collector(game):
    big = "x" * 15_000
    gc.disable()
    tracemalloc.start()
    try:
        for body in [f'"{big}', json.dumps({"hint_usde": big}), json.dumps([{"hint_usde": big}])] * 30:
            assert game.post("/v1/attempts", content=body).is_client_error
        traces = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/eloledger/service/*")]).traces
    finally:
        tracemalloc.stop()
        gc.enable()
    assert sum(trace.size for trace in traces) < 10 * len(big)


def test_an_outsize_attempt_is_rated_like_any_other(game):
    for number, extras in enumerate([{"notes": "x" * 50_000}, {f"field-{n}": n for n in range(100)}]):
        assert game.post("/v1/answers", json=attempt(str(number), **extras)).json()["result"]["status"] == "applied"


def test_brackets_in_text_are_not_nesting(game):
    assert game.post("/v1/attempts", json=attempt("\\", '"' + "[" * 200)).json()["status"] == "applied"


def test_a_damaged_arrow_stream_is_never_a_server_error(game):
    whole, draws = arrow_stream(attempts(3)), random.Random(0)
    for _ in range(300):
        body = bytearray(whole)
        body[draws.randrange(len(body))] = draws.randrange(256)
        assert game.post("/v1/attempts", content=bytes(body), headers=AS_ARROW).status_code < 500
