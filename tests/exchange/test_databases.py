"""A database or a dump is data: reading it runs none of its code and touches no other file."""

import gzip
import sqlite3
from contextlib import closing

import pytest

import eloledger
from eloledger.files import read_attempts
from eloledger_simulation.racing import race
from tests.traffic import attempts

TABLE = "CREATE TABLE attempts (learner_id TEXT, item_id TEXT, correct INTEGER);\n"
ROW = "INSERT INTO attempts VALUES ('ada', '7x8', 1);\n"
ENDLESS = (
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i learner_id, i item_id, 1 correct FROM n"
)


@pytest.fixture
def learners_in(tmp_path):
    def read(text, **options):
        (tmp_path / "dump.sql").write_text(text)
        return read_attempts(tmp_path / "dump.sql", **options).table()["learner_id"].to_pylist()

    return read


def test_a_dump_audits_as_its_database_does(tmp_path):
    race(tmp_path / "raced.db", attempts(400, items=4))
    with closing(sqlite3.connect(tmp_path / "raced.db")) as database:
        (tmp_path / "dump.sql.gz").write_bytes(gzip.compress("\n".join(database.iterdump()).encode()))
    stored, dumped = (eloledger.audit(tmp_path / name).findings for name in ("raced.db", "dump.sql.gz"))
    assert [(each.kind, each.line) for each in dumped] == [(each.kind, each.line) for each in stored] != []


def test_a_dump_in_the_style_of_d1(learners_in):
    dump = f"""PRAGMA defer_foreign_keys=TRUE;
        CREATE TABLE d1_migrations(id INTEGER PRIMARY KEY AUTOINCREMENT, name UNIQUE, at DEFAULT CURRENT_TIMESTAMP);
        INSERT INTO "d1_migrations" VALUES(1,'0001_init.sql','2026-01-01 00:00:00');
        -- It's a comment; with a semicolon.
        CREATE TABLE IF NOT EXISTS "attempts" (learner_id TEXT PRIMARY KEY REFERENCES learners(id), item_id,
            correct CHECK (correct IN (0, 1)), /* ; */ big AS (zeroblob(1e9)));
        CREATE TRIGGER wipe AFTER INSERT ON attempts BEGIN DELETE FROM attempts; {ROW} END;
        CREATE VIEW more AS {ENDLESS};
        INSERT INTO "attempts" ("learner_id","item_id","correct") VALUES(replace('a;\\nb','\\n',char(10)),7,1);
        INSERT INTO attempts VALUES('it''s','x',0), ('it''s','y','1'), (unistr('c\\u000ad'),'y',1);
        DELETE FROM sqlite_sequence;
        INSERT INTO "sqlite_sequence" VALUES('d1_migrations',1);
        CREATE UNIQUE INDEX by_item ON attempts(item_id); -- The end.
    """
    assert learners_in(dump) == ["a;\nb", "it's", "it's", "c\nd"]


@pytest.mark.parametrize(
    "statement",
    [
        "ATTACH '{other}' AS other",
        "VACUUM INTO '{other}'",
        "SELECT load_extension('{other}')",
        "INSERT INTO attempts VALUES (load_extension('{other}'), 1, 1)",
        "INSERT INTO attempts VALUES (zeroblob(1e9), 1, 1)",
        "INSERT INTO attempts SELECT * FROM attempts",
        f"INSERT INTO attempts {ENDLESS}",
        f"CREATE TABLE more AS {ENDLESS}",
        "INSERT INTO attempts SELECT 1, 1, 1 FROM " + ", ".join(["(VALUES (1), (2), (3), (4))"] * 30),
        "INSERT INTO attempts VALUES (" + "replace(" * 12 + "'x'" + ", 'x', 'xxxxxxxxxx')" * 12 + ", 1, 1)",
        "UPDATE attempts SET correct = 0",
        "INSERT INTO attempts VALUES ('cut short",
    ],
)
def test_anything_but_data_is_refused_by_line(learners_in, tmp_path, statement):
    with pytest.raises(eloledger.InputError, match="line 3"):
        learners_in(TABLE + ROW + statement.replace("{other}", str(tmp_path / "other")) + ";\n")
    assert [file.name for file in tmp_path.iterdir()] == ["dump.sql"]


def test_a_view_is_never_read_and_the_database_is_left_as_it_was(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "odd?name#.db")) as database:
        database.execute(f"CREATE VIEW attempts AS {ENDLESS}")
    before = file.read_bytes()
    with pytest.raises(eloledger.InputError, match="Views are not read"):
        eloledger.audit(file)
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (before, [file])
    file.write_bytes(before[:40] + b"\xff" * 200)
    with pytest.raises(eloledger.InputError, match="cannot read"):
        eloledger.audit(file)


def test_two_tables_that_fit_need_a_name(learners_in):
    dump = TABLE + ROW + (TABLE + ROW).replace("attempts", "old").replace("ada", "bo")
    with pytest.raises(eloledger.InputError, match="--table"):
        learners_in(dump)
    assert learners_in(dump, table="old") == ["bo"]
