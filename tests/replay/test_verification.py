import json
import random
import shutil
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eloledger
from eloledger_actors.topology import Limits
from eloledger_ledger.chain import entry_name
from eloledger_ledger.cut import Cut
from eloledger_ledger.segments import file_hash, write_segment
from eloledger_ledger.store import FolderStore
from tests.replay.forgery import append, edited, manifest_of, mend_chain, overwrite, rows_of
from tests.traffic import attempts

COMPUTED = ("learner_rating_before", "learner_rating_after", "item_difficulty_after", "k_factor_used", "p_correct")


def grow(engine, seeds, rows=40):
    """A segment for each seed. Returns the head after each."""
    return [(engine.submit(attempts(rows, learners=5, items=4, seed=seed)), engine.head())[1] for seed in seeds]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Three ledgers with their heads: a plain one, one that was compacted, and one with every kind of event."""
    made = []
    for rule, segments in (("classic", 2), ("math-garden", Limits.compact_at_segments + 1), ("steady", 2)):
        ledger = tmp_path_factory.mktemp(rule)
        with eloledger.open(ledger, runtime="local", rule=rule) as engine:
            grow(engine, range(segments))
            if rule == "steady":
                engine.register_items([{"item_id": "new", "difficulty": 1600}])
                engine.change_rule("classic")
                engine.erase("learner-1")
                grow(engine, [9])
            made.append((ledger, engine.head()))
        shutil.rmtree(ledger / "cache", ignore_errors=True)
    return made


def flip_byte(ledger, draw):
    file = draw.choice(sorted((ledger / draw.choice(["segments", "segments", "chain"])).iterdir()))
    file = draw.choice([file, file, file, *ledger.glob("catalog/*")])
    data = bytearray(file.read_bytes())
    data[draw.randrange(len(data))] ^= draw.randrange(1, 256)
    file.write_bytes(data)
    return {"file": str(file.relative_to(ledger))}


def remove_segment(ledger, draw):
    file = draw.choice(manifest_of(ledger).segments).file
    (ledger / file).unlink()
    return {"kind": "damage", "file": file}


def cut_file(ledger, draw):
    file = draw.choice(manifest_of(ledger).segments).file
    data = (ledger / file).read_bytes()
    (ledger / file).write_bytes(data[: draw.randrange(len(data))])
    return {"kind": "damage", "file": file}


def cut_tail(ledger, draw):
    """Takes the ledger back to just before its last seal, with or without the segment's file."""
    manifest = manifest_of(ledger)
    seal = manifest.events("seal")[-1]
    for entry in manifest.entries[seal.number :]:
        (ledger / entry_name(entry.number)).unlink()
    if draw.random() < 0.5:
        return {"kind": "damage", "file": manifest.segments[-1].file}
    (ledger / manifest.segments[-1].file).unlink()
    return {"kind": "tampering", "file": entry_name(seal.number)}


def change_rows(ledger, draw):
    segment = draw.choice([segment for segment in manifest_of(ledger).segments if segment.rows >= 40])
    table = rows_of(ledger, segment)
    row = draw.choice([row for row, kind in enumerate(table["kind"].to_pylist()[:-1]) if kind == "attempt"])
    order, place = list(range(len(table))), {"kind": "tampering", "file": segment.file}
    how = draw.choice(["number", "answer", "label", "drop", "double", "reorder"])
    if how == "number":
        column = draw.choice(COMPUTED)
        value = table[column][row].as_py()
        table = edited(table, row, column, lambda old: old + 0.001)
        place |= {"row": row, "column": column, "stored": value + 0.001, "expected": value}
    elif how == "answer":
        table = edited(table, row, "correct", lambda old: not old)
    elif how == "label":
        table = edited(table, row, draw.choice(["attempt_id", "session_id", "input_method"]), lambda _: "forged")
    else:
        order[row : row + 2] = {"drop": [row + 1], "double": [row, row, row + 1], "reorder": [row + 1, row]}[how]
        table = table.take(order)
        place |= {} if how == "drop" else {"row": row + 1, "column": "recorded_at"}
    repair = draw.choice(["nothing", "hashes", "everything"])
    forged = overwrite(ledger, segment, table, thorough=repair == "everything")
    if repair != "nothing":
        mend_chain(ledger, segment, forged)
    erasure = next((it for it in manifest_of(ledger).events("erase") if segment.file in json.dumps(it.body)), None)
    if repair == "everything" and "row" not in place and erasure:
        del place["file"]  # Unless a number gives the file away, the place is the entry, which names several.
    return place


def test_a_thousand_changes_are_caught_and_located(originals, tmp_path):
    kinds = Counter()
    for seed in range(1000):
        draw = random.Random(seed)
        original, head = draw.choice(originals)
        ledger = shutil.copytree(original, tmp_path / "copy", copy_function=shutil.copyfile)
        if seed % 20 == 0:
            assert eloledger.replay(ledger, expect=head).ok, seed
        change = draw.choices([flip_byte, change_rows, remove_segment, cut_file, cut_tail], [6, 11, 1, 1, 1])[0]
        place = change(ledger, draw)
        found = eloledger.replay(ledger, expect=head)
        assert not found.ok and found.finding.file not in (None, "chain"), seed
        assert {name: getattr(found.finding, name) for name in place} == place, (seed, found.finding)
        kinds[change.__name__, found.finding.kind] += 1
        shutil.rmtree(ledger)
    assert kinds["flip_byte", "damage"] > 20 * kinds["flip_byte", "tampering"]


def test_a_wrong_number_under_sound_hashes_is_a_wrong_computation(engine, ledger, cli):
    grow(engine, [0])
    engine.close()
    [segment] = manifest_of(ledger).segments
    table = rows_of(ledger, segment)
    mend_chain(ledger, segment, overwrite(ledger, segment, edited(table, 7, "k_factor_used", lambda _: 1.0)))
    ran = cli("replay", ledger, "--json")
    place = {"file": segment.file, "row": 7, "column": "k_factor_used", "stored": 1.0}
    assert ran.status == 1 and ran.json["finding"].items() > (place | {"kind": "computation"}).items()
    assert ran.json["finding"]["expected"] == table["k_factor_used"][7].as_py()
    assert "a wrong computation" in cli("replay", ledger).out


@pytest.mark.parametrize("lost", ["chain", entry_name(0), entry_name(2)])
def test_a_broken_chain_is_one_json_finding(originals, ledger, cli, lost):
    shutil.copytree(originals[0][0], ledger)
    shutil.rmtree(ledger / lost) if lost == "chain" else (ledger / lost).unlink()
    ran = cli("replay", ledger, "--json")
    assert (ran.status, ran.json["ok"], ran.json["finding"]["kind"]) == (1, False, "damage")
    assert ran.json["finding"]["file"].startswith(lost)


@pytest.mark.parametrize("lost", ["recorded_at", "kind", "learner_id", "p_correct"])
def test_a_segment_without_a_column_is_named_even_under_sound_hashes(engine, ledger, lost):
    grow(engine, range(2))
    engine.close()
    segment = manifest_of(ledger).segments[1]
    pq.write_table(rows_of(ledger, segment).drop([lost]), ledger / segment.file)
    mend_chain(ledger, segment, segment._replace(blake3=file_hash((ledger / segment.file).read_bytes())))
    assert eloledger.replay(ledger).finding.file == segment.file


def test_a_damaged_log_is_named(engine, ledger):
    for seed in range(3):
        engine.submit(attempts(10, seed=seed))
    [log] = ledger.glob("logs/*")
    copy = shutil.copytree(ledger, ledger.with_name("copy"))
    (copy / "logs" / log.name).write_bytes(log.read_bytes().replace(b"item-", b"meti-", 1))
    assert eloledger.replay(ledger).unsealed == 30
    finding = eloledger.replay(copy).finding
    assert (finding.kind, finding.file) == ("damage", f"logs/{log.name}")


@pytest.mark.parametrize(
    "body",
    [
        {"kind": "seal"},
        {"kind": "catalog"},
        {"kind": "erase", "learner": "0" * 32, "rewrites": {}},
        {"kind": "settings", "settings": {"rule": "classic", "x": 1}},
    ],
)
def test_a_nonsensical_entry_is_tampering(originals, ledger, body):
    shutil.copytree(originals[0][0], ledger)
    append(ledger, **body)
    assert eloledger.replay(ledger).finding.kind == "tampering"


def test_every_head_holds_through_growth_and_compaction(engine, ledger):
    heads = grow(engine, range(2 * Limits.compact_at_segments + 1))
    engine.submit(attempts(5, seed=99))
    assert len(manifest_of(ledger).events("compact")) == 2
    for count, head in enumerate(heads, 1):
        coverage = eloledger.replay(ledger, expect=head.upper()).coverage
        assert (coverage.vouched_rows, coverage.newer_rows) == (40 * count, 40 * (len(heads) - count) + 5)


@pytest.mark.parametrize("replaces", [2, 0])
def test_a_forged_compaction_is_caught(originals, ledger, replaces):
    original, head = originals[0]
    shutil.copytree(original, ledger)
    parts = manifest_of(ledger).segments
    table = edited(pa.concat_tables(rows_of(ledger, part) for part in parts), 50, "attempt_id", lambda _: "forged")
    merged = write_segment(FolderStore(ledger), table.to_batches(), "9.9")
    entry = append(ledger, "compact", segment=merged._asdict(), replaces=[part.file for part in parts[:replaces]])
    finding = eloledger.replay(ledger, expect=head).finding
    assert (finding.kind, finding.file) == ("tampering", merged.file if replaces else entry_name(entry.number))
    assert not replaces or "Rows 40 to 79" in finding.message


def test_an_old_head_is_linked_through_an_erasure_and_no_further(engine, ledger, cli):
    engine.submit(attempts(30).slice(0, 1).set_column(1, "learner_id", [["ada"]]))
    engine.head()
    [head] = grow(engine, [1])
    receipt = engine.erase("ada")
    coverage = eloledger.replay(ledger, expect=head).coverage
    assert (coverage.vouched_rows, coverage.rewritten_rows, coverage.erasures) == (40, 1, (receipt,))
    assert receipt.old_head == head
    assert "ONLY THROUGH AN ERASURE" in (out := cli("replay", ledger, "--expect", head).out) and receipt.new_head in out
    coverage = eloledger.replay(ledger, expect=receipt.new_head).coverage
    assert (coverage.vouched_rows, coverage.erasures) == (41, ())


@pytest.mark.parametrize("claimed", [0, 3])
def test_an_edit_cannot_pass_for_an_erasure(originals, ledger, claimed):
    original, head = originals[0]
    shutil.copytree(original, ledger)
    segment = manifest_of(ledger).segments[0]
    table = edited(rows_of(ledger, segment), 3, "attempt_id", lambda _: "forged")
    rewrites = {segment.file: write_segment(FolderStore(ledger), table.to_batches(), "9.9")._asdict()}
    entry = append(ledger, "erase", learner="0" * 32, rows=claimed, rewrites=rewrites, old_head=head)
    finding = eloledger.replay(ledger, expect=head).finding
    assert (finding.kind, finding.file) == ("tampering", entry_name(entry.number))


def test_an_erasure_during_replay_is_not_damage(engine, ledger):
    for seed in range(8):  # Large enough to be read from the disk, and not held by the cut.
        engine.submit(attempts(33_000, seed=seed).select(range(4)))
        engine.head()
    found = eloledger.replay(ledger, progress=lambda *_: engine.erase("learner-1"))
    assert found.ok and found.trusted and found.digest == engine.digest()


def test_a_head_is_checked_in_full_whatever_the_moment(originals, ledger):
    original, head = originals[0]
    shutil.copytree(original, ledger)
    first, second = manifest_of(ledger).segments
    (ledger / second.file).write_bytes(b"lost")
    assert eloledger.replay(ledger, until=first.last).ok
    assert eloledger.replay(ledger, until=first.last, expect=head).finding.file == second.file


def test_a_head_must_look_like_one(originals, cli):
    assert cli("replay", originals[0][0], "--expect", "").status == 2
    assert cli("replay", originals[0][0], "--expect", originals[1][1]).status == 1


def test_a_read_that_fails_once_is_taken_for_neither_a_sound_ledger_nor_a_damaged_one(engine, ledger, monkeypatch):
    engine.submit(attempts(10))
    engine.head()
    failures, read = [OSError("Input/output error")], Cut.read

    def fail_once(cut, segment):
        if failures:
            raise failures.pop()
        return read(cut, segment)

    monkeypatch.setattr(Cut, "read", fail_once)
    with pytest.raises(eloledger.StorageError, match="Check the disk"):
        eloledger.replay(ledger)
    assert eloledger.replay(ledger).ok
