import numpy as np
import pytest
from scipy import stats

import eloledger
from eloledger_model.keys import keys_of
from eloledger_model.trial import Trial
from eloledger_simulation.population import Population

ITEMS = [{"item_id": f"i{n}", "difficulty": 1000 + 5 * n, "skill_ids": [f"s{n % 2}"]} for n in range(192)]
LEARNERS = [f"child-{n}" for n in range(60)]


def play(engine, rounds, first=0):
    """Returns the last round's choices."""
    for turn in range(first, first + rounds):
        picks = engine.next_items_for(LEARNERS).to_pylist()
        chosen = [{name: pick[name] for name in ("learner_id", "item_id", "selection")} for pick in picks]
        engine.submit([{"attempt_id": str(turn), "correct": (turn + n) % 4 > 0, **it} for n, it in enumerate(chosen)])
    return picks


def climbers(picks):
    return {pick["learner_id"] for pick in picks if pick["selection"] == "staircase"}


def test_arms_follow_the_share_and_the_salt():
    keys = keys_of(Population(20_000, 1).learner_ids)
    few, more, other = (Trial(*it).on_staircase(keys) for it in ((0.2, "a"), (0.5, "a"), (0.5, "b")))
    assert [few.mean(), more.mean(), (more & other).mean()] == pytest.approx([0.2, 0.5, 0.25], abs=0.015)
    assert more[few].all()


def test_the_staircase_goes_one_step_up_and_three_down(engine):
    engine.register_items(ITEMS)
    engine.set_trial(1)
    served = []
    for turn, correct in enumerate([True, True, True, True, False, True]):
        [item] = engine.next_items("ada")
        attempt = {"attempt_id": str(turn), "learner_id": "ada", "item_id": item.item_id, "selection": item.selection}
        assert engine.submit([attempt | {"correct": correct}])["p_correct"][0].as_py() == item.p_correct
        served.append(item.item_id)
    assert served == ["i48", "i52", "i56", "i60", "i64", "i51"]  # i52 has just been seen.
    engine.retire_items(["i55"])
    some = [int(item.item_id[1:]) for item in engine.next_items("ada", 500, skill="s1")]
    assert sorted(some) == [n for n in range(1, 192, 2) if n != 55]


def test_the_staircase_leaves_a_settled_item_alone(engine):
    engine.register_items([{"item_id": "x", "difficulty": 1500}])

    def answers(name, count, selection):
        said = {"attempt_id": "1", "item_id": "x", "selection": selection}
        return engine.submit([{"learner_id": f"{name}{n}", "correct": n % 2 == 0, **said} for n in range(count)])

    answers("early", 600, None)
    assert set(answers("climber", 20, "staircase")["k_factor_item"].to_pylist()) == {0}
    assert min(answers("assigned", 20, "homework")["k_factor_item"].to_pylist()) > 0


def test_a_trial_survives_reopening_replay_and_restoring(ledger, tmp_path):
    digests = []
    for path, shards in ((ledger, 1), (tmp_path / "wide", 3)):
        with eloledger.open(path, runtime="local", learner_shards=shards, item_shards=shards) as engine:
            engine.register_items(ITEMS)
            adaptive, digest = engine.next_items_for(LEARNERS).to_pylist(), engine.digest()
            engine.set_trial(0.5, "spring")
            assert engine.digest() == digest
            first = play(engine, 1)
        assert 15 < len(arm := climbers(first)) < 45
        assert [it for it in first if it["learner_id"] not in arm] == [
            it for it in adaptive if it["learner_id"] not in arm
        ]
        with eloledger.open(path, runtime="local") as engine:
            assert climbers(play(engine, 5, first=1)) == arm
            digests.append(engine.digest())
    replayed = eloledger.replay(ledger)
    assert replayed.ok and digests == [replayed.digest] * 2
    eloledger.restore(ledger, tmp_path / "copy")
    assert eloledger.compare_arms(tmp_path / "copy") == eloledger.compare_arms(ledger)


def test_the_arms_are_compared_over_the_trial_alone(engine, ledger, cli):
    engine.register_items(ITEMS)
    play(engine, 2)
    assert eloledger.compare_arms(ledger) is None
    engine.set_trial(0.5)
    assert eloledger.compare_arms(ledger).measures["attempts"].adaptive is None
    arm = climbers(play(engine, 3, first=2))
    engine.set_trial(0)
    assert not climbers(play(engine, 1, first=5))
    arms = eloledger.compare_arms(ledger)
    assert not arms.running and arms.learners == {"adaptive": 60 - len(arm), "staircase": len(arm)}
    assert arms.measures["attempts"].staircase == 3 and arms.measures["from_staircase"].difference.mean == -1
    success = np.array([np.mean([(turn + n) % 4 > 0 for turn in (2, 3, 4)]) for n in range(60)])
    climbs = np.isin(LEARNERS, list(arm))
    expected = stats.ttest_ind(success[~climbs], success[climbs], equal_var=False).confidence_interval()
    assert arms.measures["success_rate"].difference[1:] == pytest.approx(tuple(expected))
    assert "has ended" in cli("trial", ledger).out
    assert eloledger.report(ledger, page := ledger.parent / "report.html").trial == arms
    assert "Staircase trial" in page.read_text()


def test_a_trial_that_could_not_work_is_refused(engine):
    with pytest.raises(eloledger.InputError, match="level or a difficulty"):
        engine.set_trial(0.5)
    engine.register_items(ITEMS)
    with pytest.raises(eloledger.InputError, match="from 0 to 1"):
        engine.set_trial(50)
    engine.set_trial(0.5)
    with pytest.raises(eloledger.InputError, match="End the trial"):
        engine.change_rule("classic")
    engine.set_trial(0)
    engine.change_rule("classic")
    with pytest.raises(eloledger.InputError, match="steady"):
        engine.set_trial(0.5)
