import json
import pickle
import tempfile
from pathlib import Path

import pytest

import eloledger
from eloledger_ledger import bucket, lease
from eloledger_ledger.store import store_at
from tests.traffic import attempt, attempts


@pytest.mark.parametrize("header", ["If-None-Match", "If-Match"])
def test_a_server_that_ignores_conditions_is_refused(s3, faults, header):
    faults.ignored = header
    with pytest.raises(eloledger.InputError, match=f"ignores {header} "):
        eloledger.open(s3, runtime="local")
    assert store_at(s3).names("chain") == []


def test_a_write_whose_answer_was_lost_is_not_its_own_rival(s3, faults):
    faults.lost_answers = 1
    store_at(s3).create("a/file", [b"mine"])
    assert (faults.lost_answers, bytes(store_at(s3).read("a/file"))) == (0, b"mine")
    faults.lost_answers = 1
    with pytest.raises(FileExistsError):
        store_at(s3).create("a/file", [b"mine"])


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_without_credentials_no_client_is_even_made(s3, monkeypatch, cli, variable):
    monkeypatch.setattr(bucket, "Client", lambda *_, **__: pytest.fail("a client would look for credentials"))
    monkeypatch.setenv(variable, "")
    ran = cli("replay", s3)
    assert (ran.status, variable in ran.err) == (2, True)


def test_keys_do_not_travel(s3, s3_server):
    store = store_at(s3)
    store.names("chain")
    assert s3_server["AWS_SECRET_ACCESS_KEY"].encode() not in pickle.dumps(store)


def test_wrong_keys_and_missing_ledgers_are_named(s3, monkeypatch):
    with pytest.raises(eloledger.InputError, match="no ledger"):
        eloledger.sql(s3, "SELECT 1")
    with pytest.raises(eloledger.InputError, match="no bucket absent"):
        eloledger.open("s3://absent/ledger", runtime="local")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(eloledger.StorageError, match="refuses these credentials"):
        eloledger.open(s3, runtime="local")


@pytest.mark.parametrize("address", ["s3://", "s3://b//x", "s3://b/../x", "s3://k:s@b/x", "gs://b/x", Path("s3://b/x")])
def test_bad_addresses(address):
    with pytest.raises(eloledger.InputError, match="s3://BUCKET/PREFIX"):
        store_at(address)


def test_the_lease_of_a_lost_machine_expires(s3, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.2)
    store = store_at(s3)
    store.create("lock", [json.dumps({"holder": "0", "host": "elsewhere", "pid": 1}).encode()])
    with store.lock():
        assert json.loads(bytes(store.read("lock")))["host"] != "elsewhere"
    assert not store.exists("lock")


def test_a_damaged_frame_is_noticed(s3):
    with eloledger.open(s3, runtime="local") as engine:
        for number in range(3):
            engine.submit([attempt(str(number))])
        objects = bucket.Bucket.at(s3)
        middle = list(objects.keys("logs"))[1]
        data, version = objects.get(middle)
        objects.put(middle, bytes(data)[:-1] + b"?", replacing=version)
        with pytest.raises(eloledger.DamagedLedgerError, match="checksum"):
            eloledger.sql(s3, "SELECT 1")


def test_sql_keeps_segments_out_of_memory_and_leaves_no_copy(s3, tmp_path, monkeypatch):
    from eloledger.queries import connection_to

    with eloledger.open(s3, runtime="local") as engine:
        engine.submit(attempts(40_000))
    (spool := tmp_path / "spool").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spool))
    with connection_to(s3) as connection:
        assert connection.sql("SELECT count(*) FROM attempts").fetchall() == [(40_000,)]
        assert connection.sql("SELECT count(*) FROM in_memory").fetchall() == [(0,)]
        assert [folder.stat().st_mode & 0o077 for folder in spool.iterdir()] == [0]
    assert not list(spool.iterdir())
