import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import eloledger
from eloledger.exchange.export import MINIMAL
from eloledger.files.histories import VALUES
from eloledger_model.settings import Settings
from eloledger_simulation.racing import race
from tests.traffic import attempt, attempts


def shuffled(rows, seed=0):
    return rows.take(np.random.default_rng(seed).permutation(len(rows)))


def changed(rows, name, change):
    return rows.set_column(rows.schema.get_field_index(name), name, pa.array(change(rows[name].to_numpy().copy())))


def rounded(rows, places):
    for name in (*VALUES, "k_factor_used"):
        rows = changed(rows, name, lambda values: values.astype("f4") if places is None else values.round(places))
    return rows


def counts(found):
    return found.lost_updates, found.doubled_attempts, found.missing_attempts, found.wrong_arithmetic


def lost(found):
    return {(each.side, each.learner_id, each.attempt_id) for each in found.findings if each.kind == "lost_update"}


def minimal_export(ledger, rows, **settings):
    with eloledger.open(ledger, runtime="local", **settings) as engine:
        engine.submit(rows)
    eloledger.export(ledger, file := ledger.parent / "all.parquet")
    return pq.read_table(file, columns=list(MINIMAL))


@pytest.mark.parametrize("places", [12, 6, 4, 2, 1, 0, None])
@pytest.mark.parametrize("order", [lambda rows: rows, shuffled, lambda rows: rows.sort_by("learner_id")])
def test_a_sound_table_is_clean_however_it_is_rounded_and_ordered(history, audited, places, order):
    found = audited(order(rounded(history, places)))
    assert (found.findings, found.rules, found.recomputed) == ([], ["classic"], len(history))


@pytest.mark.parametrize("rule", ["classic", "math-garden", "steady"])
@pytest.mark.parametrize("rating_per", ["learner", "skill"])
@pytest.mark.parametrize("untimed", [False, True])
def test_the_rule_and_what_is_rated_are_worked_out(ledger, audited, rule, rating_per, untimed):
    rows = attempts(1500, learners=10).drop_columns(["time_limit_ms"] * untimed)
    found = audited(shuffled(minimal_export(ledger, rows, rule=rule, rating_per=rating_per)))
    assert (found.findings, found.rating_per) == ([], rating_per)
    assert found.rules == ([] if rule == "steady" else ["classic" if untimed else rule])
    assert ("chain up" in " ".join(found.notes)) == (rule == "steady")


def test_steps_that_change_nothing_can_come_in_any_order(ledger, audited):
    timeouts = [attempt(str(n), response_time_ms=9e3, time_limit_ms=9e3) for n in range(40)]
    rows = minimal_export(ledger, [*timeouts, attempt("last")], rule="classic")
    assert rows["learner_rating_after"].to_pylist()[:40] == [1500] * 40
    assert all(audited(shuffled(rows, seed)).ok for seed in range(5))


@pytest.mark.parametrize(("seed", "workers", "rule"), [(0, 2, "classic"), (1, 8, "classic"), (2, 32, "math-garden")])
def test_exactly_the_updates_that_a_racing_writer_lost_are_found(tmp_path, audited, rows_in, seed, workers, rule):
    raced = race(tmp_path / "raced.db", attempts(1500, seed=seed, items=6), workers, seed, Settings(rule))
    assert {side for side, _, _ in raced.lost} == {"learner", "item"}
    rows = rows_in(tmp_path / "raced.db")
    for found in (eloledger.audit(tmp_path / "raced.db"), audited(shuffled(rows)), audited(rounded(rows, 3))):
        assert lost(found) == raced.lost
        assert (counts(found), found.rules) == ((len(raced.lost), 0, 0, 0), [rule])
    # With a clock that is out, or none at all, only which branch of a final race stands is open.
    skewed = changed(rows, "timestamp", lambda ms: ms + np.random.default_rng(0).integers(-30, 30, len(ms)))
    for found in (audited(shuffled(skewed)), audited(shuffled(rows.drop_columns("timestamp")))):
        assert len(lost(found) ^ raced.lost) <= 0.1 * len(raced.lost) + 4
        assert counts(found)[1:] == (0, 0, 0)


def test_one_worker_loses_nothing(tmp_path):
    raced = race(tmp_path / "alone.db", attempts(300), workers=1)
    assert (raced.lost, raced.stale_writes) == (set(), 0)
    assert eloledger.audit(tmp_path / "alone.db").ok


@pytest.mark.parametrize("seed", range(12))
def test_each_planted_fault_is_found_once_and_named(history, audited, seed):
    random = np.random.default_rng(seed)
    dropped, doubled, edited = random.choice(3000, 3, replace=False).tolist()
    column = [*VALUES, "raw_score", "k_factor_used"][seed % 6]
    rows = changed(
        history, column, lambda values: np.where(np.arange(len(values)) == edited, np.nan_to_num(values) + 3, values)
    )
    rows = rows.take([*np.delete(np.arange(len(rows)), dropped), doubled])
    found = audited(shuffled(rows) if seed >= 6 else rows)
    assert counts(found) == (0, 1, 1, 1)
    named = {
        kind: {each.attempt_id for each in found.findings if each.kind == kind}
        for kind in ("doubled_attempt", "wrong_arithmetic")
    }
    assert named == {"doubled_attempt": {f"0-{doubled}"}, "wrong_arithmetic": {f"0-{edited}"}}
    gone = history.slice(dropped, 1).to_pylist()[0]
    for gap in (each for each in found.findings if each.kind == "missing_attempt"):
        assert getattr(gap, f"{gap.side}_id") == gone[f"{gap.side}_id"]


@pytest.mark.parametrize("dropped", range(6))
def test_a_missing_first_attempt_is_one_fault(history, audited, dropped):
    assert counts(audited(history.take(np.delete(np.arange(len(history)), dropped)))) == (0, 0, 1, 0)


def test_a_retry_that_was_rated_again_is_doubled(history, audited):
    rows = history.filter(pc.field("learner_id") == "learner-3")
    first, again = rows["attempt_id"].to_pylist()[5:7]
    found = audited(changed(history, "attempt_id", lambda ids: np.where(ids == again, first, ids)))
    assert counts(found) == (0, 1, 0, 0)
    assert found.findings[0].first_line == int(first[2:]) + 1


def test_an_excerpt_is_clean(history, audited):
    found = audited(history.slice(1500, 1500))
    assert (found.ok, found.recomputed) == (True, 1500)
    assert "earlier attempts" in found.notes[0]


def test_other_constants_must_be_stated(ledger, audited):
    constants = {"k_min": 32, "k_max": 32, "start_rating": 1000}
    rows = minimal_export(ledger, attempts(500), rule="classic", constants=constants)
    assert audited(rows).wrong_arithmetic > 400
    assert "--set" in audited(rows).notes[-1]
    assert audited(rows, constants=constants).ok
    assert not audited(rows, rule="math-garden", constants=constants).ok
    assert audited(rows, rule="other").recomputed == 0


def test_a_k_that_never_decays_is_wrong(ledger, audited):
    rows = minimal_export(ledger, attempts(800, learners=5), rule="classic", constants={"k_scale": 1e6})
    assert audited(rows).wrong_arithmetic > 600


def test_k_in_logits_is_understood(history, audited):
    assert audited(changed(history, "k_factor_used", lambda k: k * np.log(10) / 400)).ok


def test_a_tolerance_joins_values_that_were_rounded_on_reading(history, audited):
    rows = changed(history, "item_difficulty_before", lambda values: values.round(3))
    assert not audited(rows).ok
    assert audited(rows, tolerance=0.001).ok


def test_an_empty_table_and_bad_input(history, audited):
    assert audited(history.slice(0, 0)).ok
    with pytest.raises(eloledger.InputError, match="no column for item_difficulty_after"):
        audited(history.drop_columns("item_difficulty_after"))
    for bad, cause in ((np.nan, "is missing"), (np.inf, "is not finite")):
        with pytest.raises(eloledger.InputError, match=f"line 4000, column 'learner_rating_after'.* {cause}"):
            audited(changed(history, "learner_rating_after", lambda values, bad=bad: np.append(values[1:], bad)))
    for options in ({"tolerance": -1}, {"rule": "chess"}, {"rating_per": "domain"}, {"constants": {"k": 1}}):
        with pytest.raises(eloledger.InputError):
            audited(history, **options)


def test_the_command_exits_with_1_and_keeps_ids_as_text(history, tmp_path, cli):
    rows = changed(history, "learner_id", lambda ids: "=\x1b[2J" + ids)
    pq.write_table(rows.take([*range(len(rows)), 7]), file := tmp_path / "rows.parquet")
    ran = cli("audit", file, "--out", tmp_path / "found.csv")
    assert ran.status == 1
    assert "line 4001 (attempt '0-7', learner '=\\x1b[2J" in ran.out
    assert "\"'=\x1b" in (tmp_path / "found.csv").read_text()
    assert cli("audit", file, "--json").json["findings"][0]["first_line"] == 8
    assert cli("audit", file, "--out", file).status == 2
