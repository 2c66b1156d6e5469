"""The catalog, next items, untimed play and changes of rule, each of which must survive reopening and replay."""

import pytest

import eloledger
from tests.traffic import attempt, attempts

BANK = [
    {"item_id": f"q{n}", "difficulty": 900 + 10 * n, "skill_ids": [("add", "times")[n % 2]], "time_limit_ms": 10_000}
    for n in range(100)
]


def item(engine, item_id):
    [found] = engine.items([item_id]).to_pylist()
    return found


def test_the_catalog_fills_in_what_an_attempt_leaves_out(engine):
    engine.register_items(
        [{"item_id": "7x8", "time_limit_ms": 10_000, "a": 2, "skill_ids": ["times"], "option_count": 4}]
    )
    rows = [attempt("1", response_time_ms=4000), attempt("2", response_time_ms=4000, time_limit_ms=5000)]
    first = engine.submit(rows).to_pydict()
    assert (first["raw_score"], first["skill_ids"], first["option_count"]) == ([12, 2], [["times"]] * 2, [4, 4])
    engine.register_items([{"item_id": "7x8", "time_limit_ms": 99_000}])
    assert engine.submit(rows).to_pydict() == first | {"status": ["duplicate"] * 2}
    assert engine.submit([attempt("2", response_time_ms=4000)])["status"].to_pylist() == ["rejected"]


def test_a_prior_is_only_a_start(engine):
    items = [{"item_id": "7x8", "difficulty": 1700, "level": "3"}]
    assert engine.register_items(items) == 1
    [result] = engine.submit([attempt()]).to_pylist()
    assert result["item_difficulty_before"] == 1700
    head = engine.head()
    assert engine.register_items(items) == 0
    assert engine.head() == head
    engine.register_items([{"item_id": "7x8", "difficulty": 1000}, {"item_id": "6x9", "level": 3}])
    assert (item(engine, "7x8")["level"], item(engine, "7x8")["start_difficulty"]) == ("3", 1000)
    assert item(engine, "7x8")["difficulty"] == item(engine, "6x9")["difficulty"] == result["item_difficulty_after"]
    assert item(engine, "6x9")["provisional"]


def test_next_items_are_filtered_fresh_and_the_same_after_reopening(ledger):
    with eloledger.open(ledger, runtime="local") as engine:
        assert engine.next_items("ada") == []
        engine.register_items(BANK)
        engine.submit(attempts(200))
        [chosen], seen = engine.next_items("ada", skill="add"), []
        for number in range(10):
            seen.append(chosen.item_id)
            given = attempt(str(number), item_id=chosen.item_id, correct=number % 4 > 0, selection=chosen.selection)
            chosen = engine.answer(given, skill="add").next_item
        assert len(set(seen)) == 10
        assert all(int(item_id[1:]) % 2 == 0 for item_id in seen)
        engine.retire_items([chosen.item_id, "item-1"])
        everything = engine.next_items("ada", 200)
        assert len(everything) == 118
        assert not {chosen.item_id, "item-1"} & {it.item_id for it in everything}
        unregistered = engine.next_items("ada", 3, skill="skill-2")
        assert len(unregistered) == 3
    for shards in (1, 3):
        with eloledger.open(ledger, runtime="local", item_shards=shards, learner_shards=shards) as engine:
            assert engine.next_items("ada", 200) == everything
            assert engine.next_items("ada", 3, skill="skill-2") == unregistered
            assert engine.next_items_for(["bob", "ada"], 200)["item_id"].to_pylist()[118:] == [
                it.item_id for it in everything
            ]


def test_a_bank_with_nothing_in_the_band_says_so(engine):
    engine.register_items([{"item_id": "hard", "difficulty": 2500}])
    assert [(it.item_id, it.in_band) for it in engine.next_items("ada")] == [("hard", False)]
    engine.register_items(BANK)
    assert engine.next_items("ada")[0].in_band
    with pytest.raises(eloledger.InputError, match="no item 'typo'"):
        engine.retire_items(["typo"])


@pytest.mark.parametrize(("rating_per", "scopes"), [("domain", ("sums", "shapes")), ("skill", ("add", "turn"))])
def test_each_rating_has_its_own_count(ledger, rating_per, scopes):
    with eloledger.open(ledger, runtime="local", rating_per=rating_per) as engine:
        engine.register_items({"item_id": ["a", "b"], "scale": ["sums", "shapes"], "skill_ids": [["add"], ["turn"]]})
        engine.submit([attempt("1", item_id="a"), attempt("2", item_id="a"), attempt("3", item_id="b", correct=False)])
        good, poor = (engine.learner("ada", scope) for scope in scopes)
        assert (good.attempts, poor.attempts, engine.summary().learners) == (2, 1, 1)
        assert good.rating > 1500 > poor.rating
        assert engine.learner("bob") is None
    stored = eloledger.sql(
        ledger, "SELECT scope, rating, standard_error, provisional FROM learners ORDER BY attempts DESC"
    )
    live = [
        (scope, it.rating, it.standard_error, it.provisional) for scope, it in zip(scopes, (good, poor), strict=True)
    ]
    assert [tuple(row.values()) for row in stored.to_pylist()] == live


def test_untimed_learners_and_items(ledger):
    with eloledger.open(ledger, runtime="local") as engine:
        engine.register_items([{"item_id": "7x8", "time_limit_ms": 9000}, {"item_id": "count", "untimed": True}])
        engine.set_untimed(["tot", "grown"])
        engine.set_untimed("grown", False)
    with eloledger.open(ledger, runtime="local") as engine:
        pairs = [("tot", "7x8"), ("grown", "count"), ("grown", "7x8")]
        rows = [attempt(it, who, it, response_time_ms=1000, time_limit_ms=9000) for who, it in pairs]
        assert engine.submit(rows)["raw_score"].to_pylist() == [None, None, 8]
        assert {it.time_limit_ms for it in engine.next_items("tot", 2)} == {None}
        assert {it.time_limit_ms for it in engine.next_items("grown", 2)} == {None, 9000}
    assert eloledger.replay(ledger).ok


def test_replay_and_catching_up_honour_a_change_of_rule(ledger, cli):
    with eloledger.open(ledger, runtime="local") as engine:
        engine.submit(attempts(100))
        engine.change_rule("classic", {"k_min": 20})
        assert engine.change_rule(constants={"k_max": 20}).constants["k_min"] == 20
        assert set(engine.submit(attempts(100, seed=1))["k_factor_used"].to_pylist()) == {20}
    assert cli("rule", ledger, "--rule", "steady", "--json").json["rule"] == "steady"
    assert cli("rule", ledger, "--set", "nonsense=1").status == 2
    with eloledger.open(ledger, runtime="local", learner_shards=2) as engine:
        engine.submit(attempts(100, seed=2))
        assert engine.digest() == eloledger.replay(ledger).digest
    assert eloledger.replay(ledger).ok


def test_a_time_limit_is_suggested_from_response_times(engine, ledger):
    engine.submit([attempt(str(n), response_time_ms=100 * n) for n in range(1, 81)] + [attempt("x", item_id="rare")])
    suggested = eloledger.sql(ledger, "FROM time_limits").to_pylist()
    assert suggested == [{"item_id": "7x8", "responses": 80, "suggested_time_limit_ms": 9000}]


def test_the_catalog_from_a_file(cli, ledger, tmp_path):
    (tmp_path / "items.csv").write_text("Item_ID;level;retired\n007;1;\n008;2;true\n")
    assert cli("register", ledger, tmp_path / "items.csv", "--json").json["changed"] == 2
    assert [it["item_id"] for it in cli("next", ledger, "ada", "--count", 5, "--json").json["items"]] == ["007"]
    assert cli("next", tmp_path / "typo", "ada").status == 2


def test_a_learner_with_many_ratings_is_not_held_to_a_few(ledger):
    with eloledger.open(ledger, runtime="local", rating_per="skill") as engine:
        engine.register_items([{"item_id": str(n), "skill_ids": [str(n)], "difficulty": 1100} for n in range(60)])
        [chosen], seen = engine.next_items("ada"), set()
        for number in range(150):
            seen.add(chosen.item_id)
            chosen = engine.answer(attempt(str(number), item_id=chosen.item_id, correct=number % 4 > 0)).next_item
    assert len(seen) > 30


def test_results_outlive_the_engine_that_gave_them(ledger, ray_running):
    with eloledger.open(ledger, learner_shards=1, item_shards=1) as engine:
        results = engine.submit(attempts(5000))
    assert results["p_correct"].chunk(0).buffers()[1].is_mutable  # So it is not a view of Ray's object store.
