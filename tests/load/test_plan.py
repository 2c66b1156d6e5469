import math

import numpy as np
import pytest

import eloledger
from eloledger_simulation.planning.runs import simulate
from eloledger_simulation.scenarios.settings import Platform
from eloledger_simulation.traffic import Requests

FREE = dict.fromkeys(("network_ms", "hop_ms", "learner_ms", "item_ms", "write_ms", "cold_start_ms", "query_ms"), 0.0)


def platform(**settings):
    return Platform(**FREE | {"item_shards": 1, "variation": 0.0} | settings)


def arriving(seconds, learners=None, retries=False):
    numbers = np.arange(len(seconds), dtype=np.int32)
    learners = numbers % (learners or len(seconds))
    return Requests(np.array(seconds, float), numbers, learners, 0 * numbers, np.resize(retries, len(seconds)))


def poisson(rate, count=400_000, learners=None):
    return arriving(np.random.default_rng(0).exponential(1 / rate, count).cumsum(), learners)


@pytest.mark.parametrize("variation", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("load", [0.3, 0.8])
@pytest.mark.parametrize("station", ["learner", "item", "query"])
def test_one_object_waits_as_pollaczek_and_khinchine_say(station, load, variation):
    requests = poisson(1000 * load, learners=1 if station == "learner" else 50_000)
    run = simulate(platform(variation=variation, **{f"{station}_ms": 1.0}), requests)
    waited_ms = 1000 * (run.lags if station == "query" else run.latencies).mean(dtype=float) - 1
    assert waited_ms == pytest.approx(load * (1 + variation**2) / (2 * (1 - load)), rel=0.05)


def test_the_tail_of_one_object_is_that_of_an_m_m_1_queue():
    run = simulate(platform(variation=1.0, item_ms=1.0), poisson(500))
    assert np.percentile(run.latencies, 99) == pytest.approx(math.log(100) / (1000 - 500), rel=0.04)


def test_a_write_holds_its_reply_and_its_learner_but_not_the_item_shard():
    slow = platform(item_ms=1.0, write_ms=10.0)
    assert simulate(slow, arriving([0, 0])).latencies == pytest.approx([0.021, 0.022])
    assert simulate(slow, arriving([0, 0], learners=1)).latencies == pytest.approx([0.021, 0.042])


def test_an_idle_object_hibernates_and_a_retry_calls_nobody():
    run = simulate(platform(cold_start_ms=20.0), arriving([0, 9, 20, 40], 1, [False, False, False, True]))
    assert run.latencies == pytest.approx([0.04, 0, 0.04, 0.02])
    assert (run.cold_starts, run.object_requests) == (3, 7)


def test_an_overloaded_object_refuses_what_it_cannot_do():
    run = simulate(platform(item_ms=1.0, queue_seconds=0.5), poisson(2000, 100_000))
    assert run.refused == pytest.approx(50_000, rel=0.03) and np.nanmax(run.latencies) < 0.502
    assert run.bottleneck() == ("item shards", pytest.approx(1000, rel=0.01))


def test_objects_on_one_thread_share_its_time():
    run = simulate(platform(learner_ms=1.0, item_ms=3.0, item_shards=16, shared_threads=1), poisson(100, 20_000))
    assert run.bottleneck() == ("shared threads", pytest.approx(250, rel=0.01))


def test_five_rows_an_insert_spare_d1():
    refused = [
        simulate(platform(query_ms=1.0, rows_per_insert=n), poisson(3000, 90_000)).refused_inserts for n in (1, 5)
    ]
    assert refused == [pytest.approx(50_000, rel=0.03), 0]


def test_a_plan_repeats_and_finds_what_is_needed():
    changes = {"learners.count": 3000, "platform.item_shards": 1, "platform.item_ms": 20, "platform.query_ms": 20}
    plan = eloledger.plan(changes=changes)
    assert plan == eloledger.plan(changes=changes) != eloledger.plan(changes=changes | {"seed": 1})
    assert not plan.configured.holds and plan.needed.holds
    assert plan.needed.item_shards > 1 and plan.databases_for_rate > 1
    sized = {"platform.item_shards": plan.needed.item_shards, "platform.databases": plan.needed.databases}
    assert eloledger.plan(changes=changes | sized).configured == plan.needed


def test_a_hot_item_is_named_as_the_obstacle():
    hot = {"learners.count": 500, "traffic.hot_items": 1, "traffic.hot_share": 1, "platform.item_ms": 100}
    plan = eloledger.plan("monday-at-nine", changes=hot)
    assert not plan.needed.holds and "hot item" in plan.obstacle


def test_the_bill_follows_the_price_list(cli, tmp_path):
    settings = ["learners.count=2000", "traffic.retry_share=0", "goals.months_kept=120", "description=<b>ours</b>"]
    arguments = ["plan", *(f"--set={setting}" for setting in settings)]
    plan = cli(*arguments, "--json").json
    month, dollars = 20 * plan["attempts"], {charge["name"]: charge["dollars"] for charge in plan["charges"]}
    assert dollars["object requests"] == pytest.approx((2 * month - 1e6) * 0.15e-6)
    assert dollars["D1 storage, GB"] == pytest.approx((120 * month * 118e-9 - 5) * 0.75)
    assert plan["databases_for_size"] == 3 and plan["monthly_dollars"] == pytest.approx(sum(dollars.values()))
    assert "hibernate_seconds=10" in cli(*arguments, "--out", tmp_path / "plan.html").out
    assert (tmp_path / "plan.html").read_text().count("<svg") == 4
