"""What every store promises. Each test runs on a folder and on a real S3 server."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

import eloledger
from eloledger_ledger.log import log_name
from eloledger_ledger.store import cache_of, store_at
from tests.traffic import attempt, attempts


def test_a_file_is_written_once(store):
    store.create("a/file", [b"one ", memoryview(b"two")])
    for content in (b"other", b"one two"):
        with pytest.raises(FileExistsError):
            store.create("a/file", [content])
    assert bytes(store.read("a/file")) == b"one two"


@pytest.mark.parametrize("size", [0, 1, 9 << 20])
def test_files_of_any_size(store, size):
    store.create("a/file", [b"x" * size])
    assert bytes(store.read("a/file")) == b"x" * size
    with pytest.raises(FileExistsError):
        store.create("a/file", [b"y" * size])


def test_of_racing_writers_exactly_one_wins(store):
    def wins(name, writer):
        try:
            store.create(name, [bytes([writer])])
        except FileExistsError:
            return False
        return True

    with ThreadPoolExecutor(3) as pool:
        for name in (f"race/{number}" for number in range(2)):
            won = list(pool.map(wins, [name] * 3, range(3)))
            assert [writer for writer in range(3) if won[writer]] == list(store.read(name))


def test_a_write_that_fails_leaves_nothing(store):
    def chunks():
        yield b"half"
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        store.create("a/file", chunks())
    assert not store.exists("a/file")
    assert store.names("a") == []


def test_listing_and_deleting(store):
    for name in ("a/2", "a/10", "a/.hidden", "ab/3"):
        store.create(name, [name.encode()])
    assert store.names("a") == ["a/10", "a/2"]
    assert list(map(bytes, store.read_each(["ab/3", "a/2"]))) == [b"ab/3", b"a/2"]
    store.delete(iter(["a/2", "a/never"]))
    store.delete([])
    assert (store.names("a"), store.exists("a/2"), store.exists("a/10")) == (["a/10"], False, True)


def test_what_is_missing(store):
    for read in (store.read, store.read_log, lambda name: list(store.read_each([name]))):
        with pytest.raises(FileNotFoundError):
            read(log_name(1, 1))


def test_a_log_is_its_frames_in_order(store):
    first, second = log_name(1, 0), log_name(1, 1)
    sizes = [2, 9, 100_000, 31_061, 1, 300_001, 5, 1 << 20, 200_000, 3, 7, 11]
    frames = [bytes([number]) * size for number, size in enumerate(sizes, 1)]
    for number, frame in enumerate(frames):
        store.append(first, sum(sizes[:number]), frame)
        assert bytes(store.read_log(first)).rstrip(b"\0") == b"".join(frames[: number + 1])
    store.append(second, 0, b"other")
    with pytest.raises(FileExistsError):
        store.append(second, 0, b"again")
    assert store.names("logs") == [first, second]
    store.delete([first])
    assert (store.names("logs"), bytes(store.read_log(second)).rstrip(b"\0")) == ([second], b"other")


def test_only_a_folder_keeps_a_spent_log(store, address):
    with eloledger.open(address, runtime="local") as engine:
        engine.submit([attempt()])
        engine.session.run(lambda it: it.journal.seal(more_coming=True))
        assert len(store.names("logs")) == (not address.startswith("s3:"))


def test_a_store_travels(store):
    store.create("a/file", [b"here"])
    cache_of(store).create("snapshots/file", [b"cached"])
    copy, cache = pickle.loads(pickle.dumps((store, cache_of(store))))
    assert bytes(copy.read("a/file")) == bytes(store_at(str(store)).read("a/file")) == b"here"
    assert bytes(cache.read("snapshots/file")) == b"cached"
    assert (cache.root / "snapshots/file").stat().st_mode & 0o077 == 0


def test_one_writer_at_a_time(store, address):
    with store.lock(), pytest.raises(eloledger.LedgerInUseError), store_at(address).lock():
        pass
    with store_at(address).lock():
        pass


def test_other_peoples_files_are_left_alone(store):
    store.create("photos/cat", [b"cat"])
    with pytest.raises(eloledger.InputError, match="not a ledger"), store.lock():
        pass


def test_the_fence_holds_without_the_lock(store, address, monkeypatch):
    monkeypatch.setattr(type(store), "lock", lambda _: nullcontext())
    old = eloledger.open(address, runtime="local")
    old.submit([attempt("1")])
    with eloledger.open(address, runtime="local") as new:
        with pytest.raises((eloledger.LedgerInUseError, eloledger.StorageError)):  # Its log may be gone.
            old.submit([attempt("2")])
        assert new.submit([attempt("1"), attempt("3")])["status"].to_pylist() == ["duplicate", "applied"]
    with pytest.raises(eloledger.LedgerInUseError):
        old.close()
    assert eloledger.sql(address, "SELECT attempt_id FROM attempts ORDER BY 1")[0].to_pylist() == ["1", "3"]


def test_a_ledgers_whole_life(address, tmp_path, cli):
    large, small = attempts(40_000), attempts(100, seed=1)
    with eloledger.open(tmp_path / "reference", runtime="local") as reference:
        reference.submit(large)
        reference.submit(small)
        digest = reference.digest()
    with eloledger.open(address, runtime="local") as engine:
        engine.submit(large)
    with eloledger.open(address, runtime="local", learner_shards=3) as engine:
        engine.submit(small)
        assert set(engine.submit(large.slice(5, 5))["status"].to_pylist()) == {"duplicate"}
        assert cli("replay", address, "--json").json["digest"] == digest
        assert eloledger.sql(address, "SELECT count(*) FROM attempts")[0].to_pylist() == [40_100]
        assert cli("report", address, tmp_path / "report.html").status == 0
        engine.erase("learner-1")
        assert not [name for name in cache_of(store_at(address)).names("snapshots") if name.startswith("snapshots/0-")]
        digest = engine.digest()
    assert eloledger.sql(address, "SELECT count(*) FROM ledger WHERE learner_id = 'learner-1'")[0].to_pylist() == [0]
    assert store_at(address).names("logs") == []
    assert eloledger.restore(address, tmp_path / "copy").digest == digest
    uploaded = store_at(f"{address}-restored")
    for file in (tmp_path / "copy").glob("*/*"):
        uploaded.create(f"{file.parent.name}/{file.name}", [file.read_bytes()])
    with eloledger.open(str(uploaded), runtime="local") as engine:
        assert engine.digest() == digest
