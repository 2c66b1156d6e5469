"""Fitting, keeping and using models through `eloledger`."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eloledger
from eloledger_model.mastery import MODELS
from tests.mastery.learners import attempts, classroom, irt_answers

AVAILABLE = [name for name in MODELS if name != "dkt" or importlib.util.find_spec("torch")]


def test_another_process_saves_the_same_fits(tmp_path):
    pq.write_table(table := classroom(), tmp_path / "attempts.parquet")
    script = f"import eloledger\nfor name in {AVAILABLE}: eloledger.fit(name, 'attempts.parquet', seed=7).save(name)"
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = os.environ | {"PYTHONHASHSEED": "1", "OMP_NUM_THREADS": "3", "PYTHONPATH": paths}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    for name in AVAILABLE:
        ours, theirs = eloledger.fit(name, table, seed=7), eloledger.load_model(tmp_path / name)
        assert ours == theirs
        assert ours.predict(table) == theirs.predict(table) and ours.mastery(table) == theirs.mastery(table)


def test_a_ledger_a_file_and_a_dataframe_give_one_fit(engine, ledger, tmp_path):
    table = classroom()
    pq.write_table(pa.concat_tables([table, table[:9]]), tmp_path / "with repeats.parquet")
    engine.submit(table[:300])
    engine.head()
    engine.submit(table[300:])
    expected = eloledger.fit("bkt", table)
    for source in (ledger, tmp_path / "with repeats.parquet", table.drop_columns("attempt_id").to_pandas()):
        assert eloledger.fit("bkt", source) == expected
        assert expected.mastery(source) == expected.mastery(table)


def test_an_answer_after_a_hint_is_no_evidence_of_mastery():
    rows = [{"learner_id": str(hint), "item_id": "i", "correct": True, "hint_used": hint} for hint in (False, True)]
    found = eloledger.fit("bkt", rows).mastery(rows).to_pydict()
    assert found["correct"] == [1, 0] and found["skill_id"] == [None, None]
    assert found["mastery"][0] > 0.36 > found["mastery"][1]


def test_a_skill_is_not_mastered_while_recent_answers_are_wrong():
    table = attempts("ana", "i", np.arange(28) < 25)
    [first] = eloledger.fit("bkt", table).mastery(table).to_pylist()
    assert first["mastery"] > 0.95 and not first["mastered"]


def test_a_loaded_model_can_be_updated(tmp_path):
    table = classroom()
    (model := eloledger.fit("afm", table[:300])).save(tmp_path / "afm")
    assert eloledger.load_model(tmp_path / "afm").update(table[300:]) == model.update(table[300:]) != model
    assert model.update([]) == model


def test_well_measured_discriminations_reach_the_catalog_and_the_score(cli, ledger):
    random = np.random.default_rng(14)
    a = np.tile([0.8, 2.0], 6)
    answers = irt_answers(random, random.normal(size=1200), a, np.linspace(-1, 1, 12), 0.0)
    rare = attempts("0", "rare", [True]).set_column(0, "attempt_id", [["rare"]])
    with eloledger.open(ledger, runtime="local") as engine:
        engine.submit(pa.concat_tables([attempts(np.arange(1200)[:, None], np.arange(12), answers), rare]))
    assert cli("fit", ledger, "--model", "irt-2pl", "--publish", ledger, "--json").json["published"] == 12
    published = eloledger.sql(ledger, "SELECT a FROM catalog ORDER BY item_id::INT")["a"].to_numpy()
    assert published == pytest.approx(a / np.sqrt(1.6), rel=0.25)
    timed = {"attempt_id": "x", "learner_id": "0", "item_id": "1", "correct": True}
    with eloledger.open(ledger, runtime="local") as engine:
        result = engine.submit([timed | {"response_time_ms": 1000, "time_limit_ms": 3000}])
    assert result["raw_score"][0].as_py() == pytest.approx(2 * published[1])


def test_fit_shows_and_saves_parameters(cli, tmp_path):
    (tmp_path / "log.csv").write_text("who;item_id;skill_ids;correct\nana;i;a (10^n);1\n")
    ran = cli("fit", tmp_path / "log.csv", "--column", "learner_id=who", "--out", tmp_path / "model")
    assert ran.status == 0 and "a (10^n)" in ran.out and "0.36" in ran.out
    assert eloledger.load_model(tmp_path / "model").name == "bkt"


def test_mistakes_are_named(tmp_path):
    table = classroom()
    model = eloledger.fit("bkt", table)
    pq.write_table(table, tmp_path / "attempts.parquet")
    model.save(tmp_path / "model")
    (tmp_path / "cut").write_bytes((tmp_path / "model").read_bytes()[:200])
    mistakes = {
        "no model 'bkt2'": lambda: eloledger.fit("bkt2", table),
        "no attempts": lambda: eloledger.fit("bkt", []),
        "restarts is 0": lambda: eloledger.fit("bkt", table, restarts=0),
        "row 0.*correct": lambda: eloledger.fit("bkt", [{"learner_id": "a", "item_id": "i", "correct": "maybe"}]),
        "no ledger": lambda: eloledger.fit("bkt", tmp_path),
        "option for reading a file": lambda: eloledger.fit("bkt", table, encoding="latin-1"),
        "bkt cannot be updated": lambda: model.update(table),
        "target_error": lambda: eloledger.fit("irt-1pl", table).adaptive_test(target_error=-1),
        "not a model": lambda: eloledger.load_model(tmp_path / "attempts.parquet"),
        "Cannot read": lambda: eloledger.load_model(tmp_path / "cut"),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(eloledger.InputError, match=message):
            mistake()


def test_dkt_without_torch_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "eloledger_model.mastery.dkt", raising=False)
    with pytest.raises(eloledger.InputError, match=r"eloledger\[dkt\]"):
        eloledger.fit("dkt", classroom())
