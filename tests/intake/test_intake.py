import math
import random
import uuid
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from eloledger.intake import attempts_from, items_from
from eloledger_ledger.schema import ATTEMPT, ROW
from eloledger_model.errors import InputError

GOOD = {"attempt_id": "a", "learner_id": "l", "item_id": "i", "correct": True}
NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
FULL = GOOD | {"skill_ids": ["s"], "timestamp": NOON, "response_time_ms": 5.0, "option_count": 4, "session_id": "x"}

BAD = [
    ("attempt_id", "", "is empty"),
    ("learner_id", None, "is missing"),
    ("learner_id", 1.5, "1.5 is not text or an integer"),
    ("learner_id", True, "is not text"),
    ("item_id", "é" * 2049, "longer than 4,096 bytes"),
    ("item_id", "\ud800", "not valid UTF-8"),
    ("item_id", b"\xff", "not valid UTF-8"),
    ("item_id", {"a": 1}, "single value"),
    ("item_id", object(), "can hold"),
    ("correct", None, "is missing"),
    ("correct", "yes", "'yes' is not true"),
    ("correct", 2, "2 is not true"),
    ("response_time_ms", -1, "-1 is negative"),
    ("response_time_ms", math.nan, "not finite"),
    ("response_time_ms", True, "not a number"),
    ("response_time_ms", 10**400, "can hold"),
    ("time_limit_ms", 0, "not above zero"),
    ("time_limit_ms", math.inf, "not finite"),
    ("option_count", 1, "no choice"),
    ("option_count", 2.5, "whole"),
    ("option_count", 65540, "limit"),
    ("sequence_index_in_session", -1, "negative"),
    ("skill_ids", ["s"] * 65, "more than 64"),
    ("skill_ids", ["s", ""], "a skill that is empty"),
    ("skill_ids", [None], "a skill that is missing"),
    ("skill_ids", [1.5], "can hold"),
    ("timestamp", "2024-02-30T00:00:00Z", "ISO 8601"),
    ("timestamp", "01/02/2024", "ISO 8601"),
    ("timestamp", 1700000000, "ISO 8601"),
]
CONVERTED = [
    ("learner_id", 7, "7"),
    ("learner_id", 2**70, str(2**70)),
    ("learner_id", np.int32(7), "7"),
    ("learner_id", "Zoë", "Zoë"),
    ("attempt_id", uuid.UUID(int=1), str(uuid.UUID(int=1))),
    ("correct", 0, False),
    ("correct", 1.0, True),
    ("skill_ids", "add", ["add"]),
    ("skill_ids", (1, "b"), ["1", "b"]),
    ("skill_ids", [], None),
    ("session_id", "", None),
    ("option_count", 4.0, 4),
    ("option_count", 0, 0),
    ("response_time_ms", timedelta(seconds=1.5), 1500.0),
    ("timestamp", datetime(2024, 3, 1, 12), NOON),
    ("timestamp", NOON.astimezone(timezone(timedelta(hours=2))), NOON),
    ("timestamp", "2024-03-01 12:00:00", NOON),
    ("timestamp", "2024-03-01T14:00:00+02:00", NOON),
    ("timestamp", "2024-03-01T12:00:00.000000001Z", NOON),
]


@pytest.mark.parametrize(("name", "value", "cause"), BAD, ids=range(len(BAD)))
def test_a_bad_value_rejects_its_own_row(name, value, cause):
    rows, reasons = attempts_from([FULL, FULL | {name: value}, FULL])
    first, reason, last = reasons.to_pylist()
    assert first is last is None
    assert reason.startswith(name) and cause in reason and len(reason) < 160
    assert rows.to_pylist()[2].items() >= FULL.items()
    rows.validate(full=True)


@pytest.mark.parametrize(
    ("name", "values"), [("option_count", [0, 1, 4]), ("option_count", [2.0, 2.5, 3.0]), ("correct", [0, 0.5, 1.0])]
)
def test_a_bad_number_is_found_between_good_ones(name, values):
    _, reasons = attempts_from(pa.Table.from_pylist([GOOD | {name: value} for value in values]))
    assert reasons.is_valid().to_pylist() == [False, True, False]


@pytest.mark.parametrize(("name", "value", "expected"), CONVERTED)
@pytest.mark.parametrize("count", [1, 100])
def test_values_are_converted(name, value, expected, count):
    rows, reasons = attempts_from([GOOD | {name: value}] * count)
    assert reasons is None
    assert rows.to_pylist() == [GOOD | {name: expected}] * count
    assert rows.schema == pa.schema([field for field in ATTEMPT if field.name in rows.column_names])


def test_a_row_is_read_the_same_alone_and_among_others():
    draw = random.Random(1)
    dicts = [FULL | {name: value for name, value, _ in draw.sample(BAD + CONVERTED * 3, 2)} for _ in range(300)]
    rows, reasons = attempts_from(dicts)
    for given, row, reason in zip(dicts, rows.to_pylist(), reasons.to_pylist(), strict=True):
        alone = attempts_from([given])
        assert (alone.reasons and alone.reasons[0].as_py()) == reason
        assert alone.rows.to_pylist()[0].items() <= row.items()


def test_every_shape_gives_the_same_rows():
    table = attempts_from(FULL).rows
    wide = table.cast(table.schema.set(0, pa.field("attempt_id", pa.string_view())))
    frame = pd.DataFrame([FULL]).astype({"item_id": "category"})
    for data in (table.to_batches()[0], table.to_reader(), wide, table.to_pydict(), iter([FULL]), frame):
        assert attempts_from(data) == (table, None)
    assert len(attempts_from([]).rows) == len(attempts_from(table[:0]).rows) == 0


def test_reasons_line_up_in_sliced_chunks():
    table = attempts_from([FULL] * 5000).rows
    ids = pa.array([b"ok"] * 4999 + [b"\xff"]).view(pa.string())
    skills = pa.array([[""]] + [["s"]] * 4997 + [["s", ""], []])
    bad = table.set_column(0, "attempt_id", ids).set_column(4, "skill_ids", skills)
    rows, reasons = attempts_from(pa.concat_tables([table, bad[1:]]))
    assert np.flatnonzero(reasons.is_valid()).tolist() == [9997, 9998]
    rows.validate(full=True)


def test_nan_is_missing_only_in_a_dataframe():
    columns = {name: [value] for name, value in GOOD.items()} | {"response_time_ms": [math.nan]}
    assert attempts_from(pd.DataFrame(columns | {"session_id": [math.nan]})).reasons is None
    assert "not finite" in attempts_from(pa.table(columns)).reasons[0].as_py()


def test_ledger_rows_can_be_submitted_again():
    assert attempts_from(pa.Table.from_pylist([FULL], ROW)).rows.schema == ATTEMPT
    assert attempts_from(GOOD | {"lesson_id": 1, "status": "applied"}).rows.to_pylist() == [GOOD]


def test_an_entry_that_is_not_a_dict_is_rejected_alone():
    assert attempts_from([GOOD, 3]).reasons.to_pylist() == [None, "3 is not a dict"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pa.table({"learner_id": ["l"]}), "no column attempt_id or item_id or correct"),
        (pa.Table.from_pylist([GOOD | {"item_id": 1.0}]), "item_id holds double"),
        ([GOOD | {"responseTime": 3}], "rename it to response_time_ms"),
        ([GOOD | {"hint_used": True}, GOOD | {"hint_usde": True}], "rename it to hint_used"),
        ({name: [1] for name in GOOD} | {"correct": [1, 0]}, "differ in length"),
        ("attempts.csv", "not str"),
    ],
)
def test_what_spoils_the_whole_call(data, message):
    with pytest.raises(InputError, match=message):
        attempts_from(data)


def test_items():
    items = items_from([{"level": 3, "item_id": 1}, {"item_id": "2", "level": 3.0}, {"item_id": "3", "level": 2.5}])
    assert items.to_pydict() == {"item_id": ["1", "2", "3"], "level": ["3", "3", "2.5"]}
    assert items_from({"item_id": "i", "skill_ids": ["a", "b"]})["skill_ids"].to_pylist() == [["a", "b"]]
    with pytest.raises(InputError, match=r"row 1 .*a -1 is not above zero"):
        items_from([{"item_id": "1"}, {"item_id": "2", "a": -1}])
    with pytest.raises(InputError, match=r"row 2 .*'7' is already in row 0"):
        items_from({"item_id": [7, 8, "7"]})
