"""Ledgers written in format 1, which every later version must open, replay and carry on.

Never write these again. A new format adds a folder of its own, with `python -m tests.test_fixtures FOLDER`.
"""

import hashlib
import json
import shutil
import struct
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eloledger
from tests.traffic import attempt, attempts

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("*/*/"))


@pytest.fixture(params=FIXTURES, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def expected(request, ledger):
    shutil.copytree(request.param, ledger)
    return json.loads(request.param.with_suffix(".json").read_text())


def test_there_is_one_of_each_rule():
    assert {folder.name for folder in FIXTURES} == {"classic", "math-garden", "steady"}


def test_it_replays_opens_and_carries_on(ledger, expected):
    replayed = eloledger.replay(ledger, expect=expected["head"])
    assert (replayed.ok, replayed.attempts, replayed.digest) == (True, expected["attempts"], expected["digest"])
    with eloledger.open(ledger, runtime="local") as engine:
        assert engine.digest() == expected["digest"]
        results = engine.submit([attempt("sealed"), attempt("unsealed"), attempt("new"), attempt("late", "learner-1")])
        assert results["status"].to_pylist() == ["duplicate", "duplicate", "applied", "rejected"]
    assert eloledger.replay(ledger, expect=expected["head"]).ok


def test_a_reader_written_from_the_docs_finds_the_same_rows(ledger, expected):
    files, previous = [], None
    for path in sorted((ledger / "chain").iterdir()):
        line = path.read_bytes().splitlines()[0]
        entry = json.loads(line)
        assert entry["previous"] == previous
        previous = hashlib.sha256(line).hexdigest()
        files = [
            entry.get("rewrites", {}).get(it["file"], it) for it in files if it["file"] not in entry.get("replaces", [])
        ]
        files += [entry["segment"]] if "segment" in entry else []
    rows = [row for it in files for row in pq.read_table(ledger / it["file"]).to_pylist()]
    for log in (ledger / "logs").iterdir():
        data = log.read_bytes()
        while data.startswith(b"ELOFRAME"):
            _, length, _ = struct.unpack_from("<8sQQ", data)
            rows += pa.ipc.open_stream(data[24 : 24 + length]).read_all().to_pylist()
            data = data[24 + length :]
    ours = eloledger.sql(
        ledger, "SELECT attempt_id, learner_rating_after FROM attempts ORDER BY recorded_at"
    ).to_pylist()
    assert [{name: row[name] for name in ours[0]} for row in rows if row["kind"] == "attempt"] == ours
    assert previous.startswith(expected["head"][:48])


def write_fixture(folder, rule, rating_per):
    """Every kind of row and nearly every kind of entry, and a log as a crash would leave it."""
    with (
        tempfile.TemporaryDirectory() as live,
        eloledger.open(live, runtime="local", rule=rule, rating_per=rating_per) as engine,
    ):
        item = {"time_limit_ms": 9000, "a": 1.5, "scale": "sums", "skill_ids": ["add"]}
        engine.register_items(
            [{"item_id": f"q{n}", "level": n % 4, "option_count": [None, 4][n % 2], **item} for n in range(12)]
        )
        engine.set_untimed(["learner-2"])
        for seed in range(8):
            engine.submit(attempts(6, learners=4, items=4, seed=seed))
            engine.head()
        for number in range(60):
            [chosen] = engine.next_items("bo", scale="sums")
            engine.submit(
                [
                    attempt(
                        str(number),
                        "bo",
                        chosen.item_id,
                        number % 4 > 0,
                        selection=chosen.selection,
                        response_time_ms=97 * number,
                    )
                ]
            )
        engine.change_rule(constants={"k_min": 15})
        engine.submit([attempt("sealed")])
        engine.void("item-3")
        engine.erase("learner-1")
        summary = engine.summary()
        engine.submit([attempt("unsealed")])
        shutil.copytree(live, folder, ignore=shutil.ignore_patterns("cache", "lock"))
        for log in (folder / "logs").iterdir():  # With less of the room that is kept for more frames.
            log.write_bytes(log.read_bytes().rstrip(b"\0") + bytes(5000))
        facts = {"attempts": summary.attempts + 1, "digest": engine.digest(), "head": summary.head}
    folder.with_suffix(".json").write_text(json.dumps(facts, indent=2) + "\n")


if __name__ == "__main__":
    for rule, rating_per in (("classic", "domain"), ("math-garden", "skill"), ("steady", "learner")):
        write_fixture(Path(sys.argv[1]) / rule, rule, rating_per)
