import csv
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import eloledger
from eloledger.exchange import writers
from eloledger.exchange.export import MINIMAL
from eloledger_ledger.schema import ATTEMPT
from tests.traffic import attempt, attempts

FORMATS = ("parquet", "csv", "sqlite", "sql")
AWKWARD = (
    *("<script>", "=1+1", "'; DROP TABLE attempts; --", "'=1", "''@x", "+1", "-1+1", "@SUM(A1)", "\tx", "\r=1", "007"),
    *("7", "1e3", " a", "a ", "a", "a\nb", "a\r\nb", "a\0b", '"', '\'"a"', "NA", "-", "a,b;c|d", '["x"]', "\\", "名前"),
    *("BEGIN TRANSACTION;", "/*", "\ufeffx", "\u00a0", "x\u2028y"),
)


@pytest.mark.parametrize(
    ("rule", "rating_per"), [("steady", "learner"), ("classic", "skill"), ("math-garden", "domain")]
)
def test_an_eventful_ledger_audits_clean_in_every_format(ledger, tmp_path, rule, rating_per):
    with eloledger.open(ledger, runtime="local", rule=rule, rating_per=rating_per) as engine:
        engine.register_items(
            [{"item_id": f"item-{n}", "level": str(n % 4), "scale": f"s{n % 2}", "a": 1 + n / 10} for n in range(15)]
        )
        engine.set_untimed(["learner-2"])
        engine.submit([attempt("first", "learner-3", "item-0"), attempt("only", "learner-3", "rare")])
        engine.submit(attempts(600, learners=8))
        engine.change_rule("classic", constants={"k_max": 90, "start_rating": 1200})
        engine.submit(attempts(600, learners=12, seed=1))
        engine.erase("learner-3")
        engine.change_rule(rule)
        engine.submit(attempts(600, learners=14, seed=2))
        total = len(eloledger.sql(ledger, "SELECT 1 FROM attempts"))
        for form in FORMATS:
            file = tmp_path / f"all.{form}"
            assert eloledger.export(ledger, file).attempts == total
            found = eloledger.audit(file)
            assert (found.findings, found.attempts) == ([], total)
            assert found.trusted > 0
            assert 0 < found.recomputed < total if rule == "steady" else found.recomputed == total
    rows = pq.read_table(tmp_path / "all.parquet")
    pq.write_table(rows.take([row for row in range(total) if row != 700]), tmp_path / "cut.parquet")
    assert eloledger.audit(tmp_path / "cut.parquet").missing_attempts == 1


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    ledger, start = tmp_path_factory.mktemp("awkward") / "ledger", datetime(2026, 5, 1, 0, 0, 0, 123456, UTC)
    with eloledger.open(ledger, runtime="local", rule="classic", rating_per="skill") as engine:
        rows = [
            attempt(
                f"{text}{'!' * turn}",
                text,
                text,
                skill_ids=[text, "b"],
                session_id=text,
                timestamp=start - timedelta(n),
            )
            for turn in range(2)
            for n, text in enumerate(AWKWARD)
        ]
        assert set(engine.submit(rows)["status"].to_pylist()) == {"applied"}
        return ledger, engine.digest()


@pytest.mark.parametrize("form", FORMATS)
def test_an_export_imports_as_the_same_attempts(awkward, tmp_path, form):
    ledger, digest = awkward
    eloledger.export(ledger, file := tmp_path / f"all.{form}")
    found = eloledger.audit(file)
    assert (found.ok, found.learners, found.items) == (True, len(AWKWARD), len(AWKWARD))
    assert eloledger.import_file(tmp_path / "copy", file, rule="classic", rating_per="skill").digest == digest
    query = f"SELECT {', '.join(ATTEMPT.names)} FROM attempts ORDER BY recorded_at"
    assert eloledger.sql(tmp_path / "copy", query) == eloledger.sql(ledger, query)


def test_no_cell_of_a_csv_export_is_a_formula(awkward, tmp_path):
    eloledger.export(awkward[0], tmp_path / "all.csv")
    with (tmp_path / "all.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert tuple(header[: len(MINIMAL)]) == MINIMAL
    assert {cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))} == {"+1"}


def test_sql_text_keeps_to_the_limits_of_d1(engine, ledger, tmp_path, monkeypatch):
    engine.submit(attempts(2000))
    engine.submit([attempt(text, text) for text in AWKWARD])
    eloledger.export(ledger, tmp_path / "all.sql")
    text = (tmp_path / "all.sql").read_bytes().decode()
    assert "BEGIN" not in text and "COMMIT" not in text
    with closing(sqlite3.connect(":memory:")) as database:
        database.setlimit(sqlite3.SQLITE_LIMIT_SQL_LENGTH, 100_000)
        statements = text.split(";\n")[:-1]
        for statement in statements:
            database.execute(statement)
        assert len(statements) > 5
        assert [text for (text,) in database.execute("SELECT learner_id FROM attempts ORDER BY rowid")][2000:] == list(
            AWKWARD
        )
    for limit in ("D1_FILE_BYTES", "D1_STATEMENT_BYTES"):
        monkeypatch.setattr(writers, limit, 100)
        with pytest.raises(eloledger.InputError, match="D1"):
            eloledger.export(ledger, tmp_path / "big.sql")
    assert not list(tmp_path.glob("*big*"))


@pytest.mark.parametrize("form", FORMATS)
def test_an_empty_ledger_exports_an_empty_table(engine, ledger, tmp_path, cli, form):
    assert cli("export", ledger, tmp_path / "empty", "--format", form, "--json").json["attempts"] == 0
    assert cli("audit", tmp_path / "empty").status == 0


def test_a_name_that_says_no_format_or_lies_in_the_ledger_is_refused(engine, ledger, tmp_path, cli):
    assert "--format" in cli("export", ledger, tmp_path / "all.xlsx").err
    assert "inside the ledger" in cli("export", ledger, ledger / "segments" / "all.parquet").err


@pytest.mark.parametrize("rule", ["classic", "steady"])
def test_a_ledger_with_a_voided_item_audits_clean(ledger, tmp_path, cli, rule):
    for seed in range(2):
        with eloledger.open(ledger, runtime="local", rule=rule) as engine:
            engine.submit(attempts(600, learners=8, seed=seed).filter(pc.field("item_id") != f"item-{2 * seed}"))
        assert seed or cli("void", ledger, "item-2").status == 0
    eloledger.export(ledger, tmp_path / "all.csv")
    found = eloledger.audit(tmp_path / "all.csv")
    assert (found.findings, found.trusted > 0) == ([], True)


def test_constants_for_many_skills_do_not_swell_the_rows(ledger, tmp_path):
    with eloledger.open(ledger, runtime="local", constants={f"offset:skill-{n}": 10 for n in range(500)}) as engine:
        engine.submit(attempts(10))
    assert eloledger.export(ledger, tmp_path / "all.csv").bytes < 5000
    assert eloledger.audit(tmp_path / "all.csv").ok
