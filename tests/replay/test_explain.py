import numpy as np
import pyarrow as pa
import pytest

import eloledger
from eloledger_model.settings import RULES
from tests.replay.forgery import manifest_of
from tests.traffic import attempt, attempts


@pytest.mark.parametrize("rule", RULES)
def test_the_terms_multiply_out_to_each_stored_change(ledger, rule):
    random = np.random.default_rng(0)
    rows = attempts(2000, learners=10, items=1).append_column("gave_up", [random.random(2000) < 0.05])
    rows = rows.append_column("option_count", pa.array(random.choice([None, 2, 4], 2000), pa.int16()))
    with eloledger.open(ledger, runtime="local", rule=rule) as engine:
        engine.register_items([{"item_id": "item-0", "difficulty": 2600, "a": 2}])
        engine.set_untimed(["learner-0"])
        engine.submit(rows[:1000])
        engine.change_rule(constants={"speed_weight": 1.5} if rule == "steady" else {"k_min": 40})
        engine.submit(rows[1000:])
    steps = eloledger.explain(ledger, item_id="item-0", last=None).steps[1:]
    k, weight, score, expected = (steps[name].to_numpy() for name in ("k_factor_used", "weight", "score", "expected"))
    assert len(steps) == 2000
    np.testing.assert_allclose(k * weight * (score - expected), steps["rating_change"], atol=1e-7)


def test_the_worked_example_reads_well(ledger, cli):
    with eloledger.open(ledger, runtime="local", rule="classic") as engine:
        engine.submit([attempt(response_time_ms=5000, time_limit_ms=20_000)])
    event, rating, difficulty = cli("explain", ledger, "--attempt", "1").out.splitlines()
    assert event.endswith("'ada' was right on '7x8', in 5.0 of 20 s (attempt '1', classic, 50% predicted)")
    assert rating == "  rating      1500.0 →  1548.9   +48.9 = K 130.3 × (score 0.875 − expected 0.500)"
    assert difficulty == "  difficulty  1500.0 →  1451.1   -48.9   K 130.3"


def test_steps_come_from_every_segment_row_group_and_log(engine, ledger):
    results = []
    for seed, count in enumerate((70_000, 300, 300)):
        engine.head()
        results += engine.submit(attempts(count, seed=seed)).select(["attempt_id", "learner_id", "item_id"]).to_pylist()
    for ids in ({"learner_id": "learner-3"}, {"item_id": "item-3", "learner_id": "learner-4"}, {"attempt_id": "1-7"}):
        wanted = [row["attempt_id"] for row in results if row.items() >= ids.items()]
        for last in (1, 20, 500, None):
            found = eloledger.explain(ledger, last=last, **ids)
            assert (found.total_steps, found.steps["attempt_id"].to_pylist()) == (len(wanted), wanted[-(last or 0) :])


def test_adjustments_and_erased_answers_are_steps_too(engine, ledger, cli):
    engine.register_items([{"item_id": "item-1", "difficulty": 1400}])
    engine.submit(attempts(200, learners=3, items=3))
    engine.erase("learner-0")
    engine.void("item-2")
    shown = cli("explain", ledger, "--item", "item-1", "--all").out
    assert all(event in shown for event in ("the catalog moved", "has been erased answered", "a void moved"))
    last = cli("explain", ledger, "--learner", "learner-1", "--json").json["steps"][-1]
    assert (last["kind"], last["learner_rating_after"]) == ("learner_adjustment", engine.learner("learner-1").rating)
    assert cli("explain", ledger, "--learner", "learner-0").status == cli("explain", ledger).status == 2


@pytest.mark.parametrize("text", ["<script>", "=1+1", "'; DROP", "[red]{0}%s", "a\n\x1b[2J"])
def test_ids_stay_text(engine, ledger, cli, text):
    engine.submit([attempt(text, text, text)])
    shown = cli("explain", ledger, "--learner", text, "--item", text, "--attempt", text).out
    assert shown.count(repr(text)) == shown.count("\n") == 3
    assert cli("explain", ledger, "--item", text, "--json").json["steps"][0]["learner_id"] == text


def test_a_damaged_page_is_never_explained(engine, ledger, cli):
    rating = engine.submit([attempt()])["learner_rating_after"][0].as_py()
    engine.close()
    file = ledger / manifest_of(ledger).segments[0].file
    file.write_bytes(file.read_bytes().replace(np.float64(rating).tobytes(), np.float64(2000).tobytes()))
    ran = cli("explain", ledger, "--learner", "ada")
    assert ran.status == 1 and file.name in ran.err
