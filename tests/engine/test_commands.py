import csv
import io
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import eloledger
from eloledger.files import read_attempts
from tests.traffic import attempt, attempts

LOG = "learner_id,item_id,correct,timestamp\n007,x,1,2026-01-01 10:00\n7,x,0,2026-01-01 10:01\n"


def test_help_loads_nothing_heavy():
    check = "import sys, eloledger.cli; print({'numba', 'numpy', 'pyarrow', 'ray', 'duckdb'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


def test_every_public_name_resolves():
    assert not [name for name in eloledger.__all__ if not hasattr(eloledger, name)]


def test_simulate_can_be_run_again_and_replayed(cli, ledger, tmp_path):
    options = ["--runtime", "local", "--learners", 100, "--attempts", 10_050, "--json"]
    first, second = (cli("simulate", ledger, *options).json for _ in range(2))
    assert (first["attempts"], second["attempts"], first["learners"]) == (10_050, 20_100, 100)
    assert 0.7 < first["success_rate"] < 0.8
    assert first["ability_correlation"] > 0.8
    replayed = cli("replay", ledger, "--json", "--out", tmp_path / "ratings.parquet").json
    assert all(replayed[name] == second[name] for name in ("attempts", "learners", "items", "digest", "head"))
    rebuilt = {row["id"]: row["rating"] for row in pq.read_table(tmp_path / "ratings.parquet").to_pylist()}
    stored = eloledger.sql(
        ledger, "SELECT learner_id, rating FROM learners UNION SELECT item_id, difficulty FROM items"
    )
    assert rebuilt == dict(zip(*stored.to_pydict().values(), strict=True))


def test_import_adds_only_what_is_new(cli, ledger, tmp_path):
    file, counts = tmp_path / "log.csv", []
    for text in (LOG, LOG, LOG + "7,y,1,2026-01-02 09:00\n"):
        file.write_text(text)
        imported = cli("import", ledger, file, "--json").json
        counts.append((imported["applied"], imported["duplicates"], imported["learners"]))
    assert counts == [(2, 0, 2), (0, 2, 2), (1, 2, 2)]


def test_a_bad_row_stops_an_import_before_anything_is_written(cli, ledger, tmp_path):
    (tmp_path / "log.csv").write_text(LOG + "7,y,perhaps,2026-01-02 09:00\n")
    stopped = cli("import", ledger, tmp_path / "log.csv")
    assert (stopped.status, ledger.exists()) == (2, False)
    skipping = cli("import", ledger, tmp_path / "log.csv", "--skip-invalid", "--json")
    assert (skipping.status, skipping.json["attempts"]) == (0, 2)
    assert all(word in ran.err for word in ("line 4", "correct", "perhaps") for ran in (stopped, skipping))


def test_an_import_that_conflicts_with_the_ledger_says_so(cli, ledger, tmp_path):
    for correct in (0, 1):
        (tmp_path / "log.csv").write_text(f"attempt_id,learner_id,item_id,correct\n1,ada,x,{correct}\n")
        ran = cli("import", ledger, tmp_path / "log.csv")
    assert ran.status == 2
    assert "conflict" in ran.err


def test_sql_formats_keep_text_as_text(cli, tmp_path):
    ledger, query = (
        tmp_path / "it's [a] *ledger=1",
        "SELECT learner_id, -1.5 AS n, skill_ids FROM attempts WHERE attempt_id = 'x'",
    )
    with eloledger.open(ledger, runtime="local") as engine:
        engine.submit(attempts(40_000))
        engine.head()
        engine.submit([attempt("x", "=1+1", skill_ids=["a"])])
        assert cli("sql", ledger, "SELECT count(*) AS n FROM attempts", "--json").json == {"rows": [{"n": 40_001}]}
    assert cli("sql", ledger, query, "--format", "json").json == [{"learner_id": "=1+1", "n": -1.5, "skill_ids": ["a"]}]
    assert list(csv.reader(io.StringIO(cli("sql", ledger, query, "--format", "csv").out)))[1] == [
        "'=1+1",
        "-1.5",
        "[a]",
    ]
    assert "=1+1" in cli("sql", ledger, query).out
    assert cli("sql", ledger, "SELECT * FROM nowhere").status == 2


def test_a_changed_byte_fails_replay_and_sql(cli, ledger):
    with eloledger.open(ledger, runtime="local") as engine:
        engine.submit(attempts(100))
    [segment] = (ledger / "segments").iterdir()
    data = bytearray(segment.read_bytes())
    data[len(data) // 3] ^= 1
    segment.write_bytes(data)
    for ran in (cli("replay", ledger), cli("sql", ledger, "SELECT count(*) FROM attempts")):
        assert ran.status == 1
        assert segment.name in ran.out + ran.err


@pytest.mark.parametrize("log", ["assistments09-raw/as.csv", "cognitive-tutor/ct.csv", "cloze/cloze.csv"])
def test_real_logs_import_replay_and_agree_with_ray(cli, shared_data, tmp_path, ray_running, log):
    imported = cli("import", tmp_path / "imported", shared_data / log, "--json").json
    replayed = cli("replay", tmp_path / "imported", "--json")
    with eloledger.open(tmp_path / "submitted") as engine:
        engine.submit(read_attempts(shared_data / log).table())
        assert (replayed.status, replayed.json["digest"], engine.digest()) == (
            0,
            imported["digest"],
            imported["digest"],
        )
    assert imported["attempts"] > 10_000
