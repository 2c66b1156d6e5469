import errno
import shutil
import stat

import pytest

import eloledger
from eloledger_ledger.disk import RealDisk
from tests.traffic import attempt, attempts


def test_a_second_writer_is_refused(engine, ledger, cli):
    with pytest.raises(eloledger.LedgerInUseError, match="another writer"):
        eloledger.open(ledger)
    assert cli("simulate", ledger, "--runtime", "local").status == 3
    assert engine.submit([attempt()])["status"].to_pylist() == ["applied"]


def test_a_writer_whose_lock_is_gone_is_fenced_by_the_next(ledger):
    old = eloledger.open(ledger, runtime="local")
    old.submit([attempt("1")])
    (ledger / "lock").unlink()
    with eloledger.open(ledger, runtime="local") as new:
        for call in (lambda: old.submit([attempt("2")]), lambda: old.learner("ada"), old.digest, old.close):
            with pytest.raises(eloledger.LedgerInUseError, match="taken over"):
                call()
        assert new.submit([attempt("1"), attempt("2")])["status"].to_pylist() == ["duplicate", "applied"]
    assert eloledger.replay(ledger).attempts == 2


def test_a_ledger_keeps_its_own_settings(ledger):
    eloledger.open(ledger, runtime="local", rule="classic", constants={"k_max": 50}, rating_per="skill").close()
    for other in ({"rule": "steady"}, {"constants": {"k_max": 60}}, {"rating_per": "learner"}):
        with pytest.raises(eloledger.InputError, match=r"has .*, not"):
            eloledger.open(ledger, **other)
    with eloledger.open(ledger, runtime="local") as engine:
        assert engine.submit([attempt()])["k_factor_used"].to_pylist() == [50]


@pytest.mark.parametrize(
    "options",
    [{"rule": "elo"}, {"runtime": "dask"}, {"item_shards": 0}, {"learner_shards": 1e9}, {"memory_budget_mb": -1}],
)
def test_bad_options_create_nothing(ledger, options):
    with pytest.raises(eloledger.InputError):
        eloledger.open(ledger, **options)
    assert not ledger.exists()


def test_other_files_are_not_taken_for_a_ledger(tmp_path):
    (tmp_path / "homework.txt").write_text("mine")
    for path in (tmp_path, tmp_path / "homework.txt"):
        with pytest.raises(eloledger.InputError):
            eloledger.open(path, runtime="local")
        with pytest.raises(eloledger.InputError, match="no ledger"):
            eloledger.replay(path)
    assert [path.name for path in tmp_path.iterdir()] == ["homework.txt"]


def test_files_are_private_and_opening_changes_no_head(ledger):
    with eloledger.open(ledger, runtime="local") as engine:
        engine.submit(attempts(50))
        summary = engine.summary()
    with eloledger.open(ledger, runtime="local") as engine:
        assert engine.summary() == summary
    assert not [path for path in (ledger, *ledger.rglob("*")) if stat.S_IMODE(path.stat().st_mode) & 0o077]
    with pytest.raises(eloledger.InputError, match="closed"):
        engine.digest()


def test_nothing_is_acknowledged_into_a_deleted_ledger(ledger):
    engine = eloledger.open(ledger, runtime="local")
    engine.submit([attempt("1")])
    shutil.rmtree(ledger)
    for call in (*[lambda: engine.submit([attempt("2")])] * 2, engine.close):
        with pytest.raises(eloledger.EloledgerError):
            call()


@pytest.mark.parametrize("lost", [0, 1, -1])
def test_a_ledger_that_has_lost_an_entry_is_refused_and_left_alone(ledger, lost):
    with eloledger.open(ledger, runtime="local") as engine:
        engine.submit(attempts(50))
    sorted((ledger / "chain").iterdir())[lost].unlink()
    files = sorted(ledger.rglob("*"))
    with pytest.raises(eloledger.DamagedLedgerError, match="chain"):
        eloledger.open(ledger, runtime="local")
    assert sorted(ledger.rglob("*")) == files


def test_a_writer_that_cannot_tell_what_its_chain_holds_takes_no_more_attempts(ledger, monkeypatch):
    def link_and_fail(disk, path, new_path, link=RealDisk.link):
        link(disk, path, new_path)
        if new_path.parent.name == "chain":
            raise OSError(errno.EIO, "Input/output error")

    engine = eloledger.open(ledger, runtime="local")
    monkeypatch.setattr(RealDisk, "link", link_and_fail)
    for call in (lambda: engine.erase("ada"), lambda: engine.submit([attempt()]), engine.close):
        with pytest.raises(eloledger.StorageError, match="sync of the chain failed"):
            call()
    assert eloledger.replay(ledger).attempts == 0
