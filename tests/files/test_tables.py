import csv
import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eloledger.files import read_attempts, read_items
from eloledger.files.tables import base, delimited, open_table, rows_of
from eloledger_model.errors import InputError

pytestmark = pytest.mark.usefixtures("any_blocks")

HEADER = "learner_id,item_id,correct,response_time_ms\n"
CLEAN = HEADER + "007,Zoë,1,1200\n7,1.10,0,\n"
UNDECODABLE = pa.array([b"\xff", b"a"]).view(pa.string())
DICTS = [
    {"learner_id": "007", "item_id": "Zoë", "correct": True, "response_time_ms": 1200},
    {"learner_id": "7", "item_id": "1.10", "correct": False, "response_time_ms": None},
]


def parquet(table):
    pq.write_table(table, sink := io.BytesIO())
    return sink.getvalue()


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


SAVED = {
    "gzip": gzip.compress(CLEAN.encode()),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r").strip(),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing commas": HEADER + CLEAN.removeprefix(HEADER).replace("\n", ",\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "title": "Week 3, correct answers\n\n" + CLEAN + ",,,\n\n  \n",
    "spaces": CLEAN.replace(",", " , ").replace("Zoë ", '"Zoë"'),
    "case": CLEAN.replace(HEADER, "Learner ID,ITEM-ID,Correct,Response time (ms)\n").replace(",1,", ",TRUE,"),
    "joined": HEADER + CLEAN.replace("7,1.10", HEADER + "7,1.10").replace("0,\n", "0,NA,\n"),
    "json": json_lines(DICTS),
    "json, mixed": json_lines([DICTS[0]]) + "\n" + json_lines([{"learner_id": 7, "item_id": "1.10", "correct": 0}]),
    "parquet": parquet(pa.Table.from_pylist(DICTS)),
    "parquet, gzip": gzip.compress(parquet(pa.Table.from_pylist(DICTS))),
}


@pytest.mark.parametrize("way", SAVED)
def test_the_same_rows_and_ids_however_a_file_is_saved(read, way):
    assert read(SAVED[way]) == read(CLEAN)
    assert read(CLEAN)["learner_id"] == ["007", "7"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_must_be_named(read, encoding):
    assert read(CLEAN.encode(encoding), encoding=encoding) == read(CLEAN)
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.encode(encoding))


def test_undecodable_bytes_in_an_unread_column_do_no_harm(read):
    assert read(b"learner_id,item_id,correct,note\na,b,1,\xe9\n")["correct"] == [True]


def test_cells_and_lines_agree_with_the_csv_module(save):
    draw = random.Random(3)
    rows = [["x" + "".join(draw.choices('ab,"\n ;', k=draw.randrange(4))) + "x" for _ in "abc"] for _ in range(200)]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([["a", "b", "c"], *rows])
    pieces = list(rows_of(open_table(save(text.getvalue()), "abc"), [0, 2]))
    assert [cell for piece in pieces for cell in piece.columns[2].to_pylist()] == [row[2] for row in rows]
    lines = [2 + n + "".join(map("".join, rows[:n])).count("\n") for n in range(len(rows))]
    assert [line for piece in pieces for line in piece.lines] == lines


def test_bad_rows_are_named_by_line_and_cost_no_other_row(save):
    path = save(
        "A title\n" + HEADER + 'a,"two\nlines",1,5\n\nb,i,maybe,5\nc,i,1\nd,"i,1,5\ne,i,1,5\nf,i",1,-5\ng,i,0,1\n'
    )
    with pytest.raises(InputError, match="line 6, column 'correct': 'maybe' is not true"):
        read_attempts(path)
    file = read_attempts(path, skip_invalid=True)
    assert file.table()["learner_id"].to_pylist() == ["a", "e", "g"]
    expected = [(6, "correct"), (7, None), (8, None), (10, "response_time_ms")]
    assert [(row.line, row.column) for row in file.skipped] == expected


def test_a_quote_in_an_unquoted_export_is_a_character(read):
    assert read('learner_id\titem_id\tcorrect\na\t"x" axis\t1\nb\t"y\t1\n')["item_id"] == ['"x" axis', '"y']


def test_json_keeps_late_keys_and_exact_ids(read, save):
    row = {"learner_id": 2**70 + 1, "item_id": "2024-01-01", "correct": True}
    rows = read(json_lines([row, row | {"skill_ids": ["a, b", 3]}]))
    assert (rows["learner_id"][0], rows["skill_ids"]) == (str(2**70 + 1), [None, ["a, b", "3"]])
    assert read(json_lines([row | {"learner_id": 1}]))["item_id"] == ["2024-01-01"]
    broken = json_lines([row]) + '{"a":\n[1]\n{"a":' + "[" * 100_000 + "\n"
    assert [bad.line for bad in read_attempts(save(broken), skip_invalid=True).skipped] == [2, 3, 4]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "cannot read"),
        (SAVED["parquet"][:-9], {}, "cannot read"),
        (parquet(pa.Table.from_pylist(DICTS).set_column(0, "learner_id", UNDECODABLE)), {}, "cannot read.*UTF8"),
        (json_lines([DICTS[0], DICTS[1] | {"item_id": {"a": 1}}]), {}, "item_id.*(single value|holds)"),
        (b"PK\x03\x04", {}, "spreadsheet"),
        (json.dumps(DICTS), {}, "JSON array"),
        ("who,what,correct\n", {}, "--column learner_id=HEADER.*'who', 'what'"),
        ("learner_id,item_id,correct,correct\n", {}, "both named"),
        (CLEAN, {"columns": {"item": "item_id"}}, "unknown field 'item'"),
        (CLEAN, {"columns": {"item_id": "task"}}, "no column 'task'"),
        (CLEAN, {"encoding": "klingon"}, "unknown encoding"),
        (CLEAN, {"time_limit_ms": 0}, "--time-limit-ms 0 is not above zero"),
        (CLEAN, {"date_order": "x"}, "--date-order must be"),
        (HEADER + "a,b,2,\n", {"skip_invalid": True}, "no row is valid"),
    ],
    ids=lambda value: "",
)
def test_clear_refusals(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_a_header_alone_is_an_empty_import(read):
    assert read(HEADER)["attempt_id"] == []


def test_a_catalog(save):
    path = save("Our bank\nTask;Skills;Level;a;Retired;Notes\n007;add|carry;3,0;1,5;no;x\n7;;;;;\n")
    assert read_items(path, columns={"item_id": "Task"}).to_pydict() == {
        "item_id": ["007", "7"],
        "skill_ids": [["add", "carry"], None],
        "level": ["3", None],
        "a": [1.5, None],
        "retired": [False, None],
    }
    for content, message in [
        ("item_id\n1\n2\n1\n", "line 4, column 'item_id': '1' is already on line 2"),
        ("item_id,option_count\n1,1\n", "line 2, column 'option_count': '1' leaves no choice"),
        ("item_id,dificulty\n1,1\n", "rename it to difficulty"),
    ]:
        with pytest.raises(InputError, match=message):
            read_items(save(content))


@pytest.mark.parametrize("shuffled", [False, True])
def test_rows_come_back_exactly_however_they_were_held(save, monkeypatch, shuffled):
    monkeypatch.setattr(base, "BLOCK_CHARACTERS", 12_000)
    draw = random.Random(5)
    spans = [size for size in (100, 30_000, 2**31 + 9, 2**52, 2) for _ in range(400)]
    rows = [
        (f"a{number}", f"l{draw.randrange(span)}", draw.randrange(span) / (1 + (span == 2)), draw.randrange(span))
        for number, span in enumerate(spans)
    ]
    lines = [f"{','.join(map(str, row))},i,1,{1_700_000_000 + number}\n" for number, row in enumerate(rows)]
    fields = ["attempt_id", "learner_id", "response_time_ms", "sequence_index_in_session"]
    text = "".join(draw.sample(lines, len(lines)) if shuffled else lines)
    batches = read_attempts(save(f"{','.join(fields)},item_id,correct,timestamp\n{text}")).drain(170)
    assert [tuple(row.values()) for batch in batches for row in batch.select(fields).to_pylist()] == rows


def test_a_block_with_odd_rows_is_read_in_parts_with_the_same_result(save, monkeypatch):
    draw = random.Random(6)
    cells = ["a"] * 30 + ['"two\nlines"', "too,many", '"open', " padded\u00a0", '"q"']
    path = save("learner_id,item_id,correct\n" + "".join(f"{draw.choice(cells)},i{n},1\n" for n in range(400)))
    whole = read_attempts(path, skip_invalid=True)
    monkeypatch.setattr(delimited, "_PART_CHARACTERS", 40)
    parts = read_attempts(path, skip_invalid=True)
    assert whole.skipped and (parts.table(), parts.skipped) == (whole.table(), whole.skipped)
    assert "padded" in whole.table()["learner_id"].to_pylist()
