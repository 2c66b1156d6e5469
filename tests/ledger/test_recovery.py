"""What a crash can leave in the logs, and what readers and the next writer make of it."""

import shutil

import pytest

import eloledger
from eloledger_ledger.store import FolderStore
from tests.traffic import attempts


@pytest.fixture
def crashed(tmp_path, ledger):
    """A copy of a ledger that was taken while it was open, with three frames of ten rows in its log."""
    with eloledger.open(tmp_path / "live", runtime="local") as engine:
        for seed in range(3):
            engine.submit(attempts(10, seed=seed))
        shutil.copytree(tmp_path / "live", ledger)
    [log] = (ledger / "logs").iterdir()
    return log


def written(log):
    """Up to the last frame's last value, without the end-of-stream mark and the zeros after it."""
    return log.read_bytes().rstrip(b"\0")[:-4]


def attempts_in(ledger):
    """As a reader and then as a writer finds them."""
    read = eloledger.replay(ledger)
    with eloledger.open(ledger, runtime="local") as engine:
        assert engine.digest() == read.digest
    assert not list((ledger / "logs").iterdir())
    return read.attempts


def test_unsealed_rows_are_read_and_adopted(crashed, ledger):
    assert eloledger.sql(ledger, "SELECT count(*) AS n FROM attempts").to_pylist() == [{"n": 30}]
    assert attempts_in(ledger) == 30


@pytest.mark.parametrize("lost_bytes", [1, 9, 1000])
@pytest.mark.parametrize("filler", [b"", b"\0"])
def test_a_torn_frame_is_dropped_whole(crashed, ledger, lost_bytes, filler):
    crashed.write_bytes(written(crashed)[:-lost_bytes] + filler * 100_000)
    assert attempts_in(ledger) == 20


def test_a_frame_in_two_logs_counts_once(crashed, ledger):
    shutil.copy(crashed, crashed.with_name(crashed.name.replace("0.log", "1.log")))
    assert attempts_in(ledger) == 30


@pytest.mark.parametrize("offset", [0, 10, 20, 500])
def test_damage_before_the_last_frame_is_never_taken_for_a_torn_write(crashed, ledger, offset):
    data = bytearray(crashed.read_bytes())
    data[offset] ^= 1
    crashed.write_bytes(data)
    with pytest.raises(eloledger.DamagedLedgerError, match=crashed.name):
        eloledger.open(ledger, runtime="local")
    assert crashed.read_bytes() == data


def test_a_reader_that_the_writer_overtakes_finds_no_damage(crashed, ledger, monkeypatch):
    whole = crashed.read_bytes()
    reads = iter([bytes(100) + whole[100:]])  # That part was read before it was written.
    monkeypatch.setattr(FolderStore, "read_log", lambda *_: memoryview(next(reads, whole)))
    assert eloledger.replay(ledger).attempts == 30


def test_large_and_small_frames_share_a_log(tmp_path, ledger):
    sizes = [1, 5000, 3, 1025, 20_000, 20_000, 1024, 1]
    with eloledger.open(tmp_path / "live", runtime="local") as engine:
        for seed, size in enumerate(sizes):
            engine.submit(attempts(size, seed=seed))
        shutil.copytree(tmp_path / "live", ledger)
    assert attempts_in(ledger) == sum(sizes)


def test_a_late_frame_of_a_replaced_writer_is_void(crashed, ledger):
    late = crashed.read_bytes()
    crashed.write_bytes(late[: len(written(crashed)) // 2])
    assert attempts_in(ledger) == 10
    crashed.write_bytes(late)
    assert attempts_in(ledger) == 10


def test_the_segment_of_an_unfinished_adoption_is_no_sign_of_damage(crashed, ledger, tmp_path):
    shutil.copytree(ledger, tmp_path / "adopted")
    eloledger.open(tmp_path / "adopted", runtime="local").close()
    shutil.copytree(tmp_path / "adopted" / "segments", ledger / "segments")
    crashed.write_bytes(written(crashed)[:-100])
    assert attempts_in(ledger) == 20


def test_stray_files_do_no_harm(crashed, ledger):
    for folder in ("chain", "logs", "segments"):
        (ledger / folder).mkdir(exist_ok=True)
        (ledger / folder / ".DS_Store").write_text("junk")
    (ledger / "segments" / "notes.txt").write_text("mine")
    with eloledger.open(ledger, runtime="local") as engine:
        assert engine.summary().attempts == 30
    assert (ledger / "segments" / "notes.txt").exists()
