"""States stay on loan after their turn, and new items wait to join the bank. No caller can tell."""

import itertools
import time

import pytest

import eloledger
from eloledger_actors.holdings import Holdings
from tests.engine.limited import open_with
from tests.traffic import attempt, attempts


def restart_shards(engine):
    async def restart(coordinator):
        coordinator.supervisor.end_all("a test says so")

    engine.session.run(restart)


def resident_states(engine):
    shards = engine.session.run(lambda it: it.supervisor.ask(dict.fromkeys(it.supervisor.posts, ("status",))))
    return sum(shard.resident for shard in shards)


def test_how_long_states_are_held_changes_no_answer(tmp_path):
    def story(held_states, restarts):
        told = []
        with open_with(tmp_path / f"{held_states}-{restarts}", held_states=held_states) as engine:
            for seed in range(12):
                engine.submit(attempts(1 + 30 * seed, learners=200, items=10 + 10 * seed, seed=seed))
                if restarts and seed % 3:
                    restart_shards(engine)
                if seed % 2:
                    told += [engine.learner(f"learner-{seed}"), engine.next_items(f"learner-{seed}", 3)]
            return told, engine.items().to_pylist(), engine.digest()

    assert story(0, False) == story(50, True) == story(10**6, False) == story(10**6, True)


def test_states_go_back_to_their_owners_unasked(engine):
    engine.submit([attempt()])
    deadline = time.monotonic() + 60
    while resident_states(engine) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("restarts", [False, True])
def test_an_unregistered_item_keeps_its_first_skill_and_its_latest_state(ledger, restarts):
    def seen(engine):
        offered = [[item.item_id for item in engine.next_items("bo", 5, skill=skill)] for skill in ("add", "times")]
        return offered, engine.items(["new", "old"]).select(["difficulty", "attempts"]).to_pylist()

    with open_with(ledger) as engine:
        engine.register_items([{"item_id": "old"}])
        engine.submit([attempt("1", item_id="new", skill_ids=["add"]), attempt("2", item_id="old")])
        if restarts:
            restart_shards(engine)
        last = [engine.submit([attempt(f"3{it}", item_id=it, skill_ids=["times"])]) for it in ("new", "old")]
        states = [{"difficulty": result["item_difficulty_after"][0].as_py(), "attempts": 2} for result in last]
        assert seen(engine) == ([["new"], []], states)
    with eloledger.open(ledger, runtime="local") as engine:
        assert seen(engine) == ([["new"], []], states)


def test_states_that_go_back_in_the_middle_of_a_turn_are_kept_anew(tmp_path, monkeypatch):
    def digest_after(path):
        with open_with(path) as engine:
            for seed in range(6):
                engine.submit(attempts(400, learners=20, seed=seed))
                engine.submit(attempts(3, learners=20, seed=10 + seed))
            return engine.digest()

    undisturbed, look_up, turns = digest_after(tmp_path / "undisturbed"), Holdings.look_up, itertools.count()

    def look_up_and_hand_back(holdings, keys):
        wanted = look_up(holdings, keys)
        if next(turns) % 3 == 1:
            holdings.hand_back()
        return wanted

    monkeypatch.setattr(Holdings, "look_up", look_up_and_hand_back)
    assert digest_after(tmp_path / "disturbed") == undisturbed
