import asyncio
import time

import numpy as np
import pytest
from hdrh.histogram import HdrHistogram

import eloledger
from eloledger.questions.venues import serving
from eloledger.service.app import App
from eloledger_simulation.load import pacing
from eloledger_simulation.load.steps import MOST_STEPS, next_rate, step_of
from eloledger_simulation.load.targets import InProcess


def paced(due, answer, **options):
    def send(rows):
        return [(slice(row, row + 1), answer(row)) for row in range(rows.start, rows.stop)]

    return asyncio.run(pacing.pace(np.array(due, float), send, time.time(), **options))


def test_a_stalled_server_shows_in_the_percentiles(engine, ledger, monkeypatch):
    """A closed loop would have one slow request in 300. Here a third of them were due during the stall."""
    serve, requests = App.__call__, iter(range(10**6))

    async def stalling(app, scope, receive, send):
        if next(requests) == 200:  # The warm-up is over by then.
            time.sleep(1)
        await serve(app, scope, receive, send)

    monkeypatch.setattr(App, "__call__", stalling)
    with serving(engine) as url:
        test = eloledger.loadtest("pilot", url=url, ledger=ledger, write_synthetic_learners=True, rate=100, seconds=3)
    [step] = test.steps
    assert step.latency_ms["p99"] > 850 and step.latency_ms["p90"] > 500 and step.latency_ms["max"] >= 1000
    assert not test.met and test.ok
    assert HdrHistogram.decode(step.histogram).get_total_count() == step.requests == step.outcomes["answered"]


def test_a_punctual_generator_is_not_blamed_for_a_stall():
    due = np.linspace(0, 3, 300)
    ended = np.where((due > 1) & (due < 2), 2, due + 0.002)
    step = step_of(pacing.Sent(due, due + 0.001, ended, np.full(300, pacing.ANSWERED, np.int8), 0.1), 3, 250)
    assert (step.met, step.generator_limited) == (False, False)


def test_a_slow_generator_is_named(cli, monkeypatch):
    offer = InProcess.offer

    def sluggish(self, due, attempts):
        def submit(rows):
            result = self.submit(rows)
            result.result()
            time.sleep(0.3)
            return result

        return offer(InProcess(submit), due, attempts)

    monkeypatch.setattr(InProcess, "offer", sluggish)
    ran = cli("loadtest", "pilot", "--runtime=local", "--rate=300", "--seconds=0.5")
    assert ran.status == 0 and "The generator itself was the limit" in ran.out


def test_waiting_and_requests_in_flight_are_bounded(monkeypatch):
    monkeypatch.setattr(pacing, "MOST_IN_FLIGHT", 2)
    monkeypatch.setattr(pacing, "_MOST_AT_ONCE", 1)
    step = step_of(paced([0, 0, 0, 0], lambda row: asyncio.sleep(3600), patience_seconds=1), 1, 1e6)
    assert (step.outcomes["timed_out"], step.outcomes["unsent"], step.met) == (2, 2, False)


def test_a_refusal_misses_the_goal_however_quick_it_is():
    outcomes = [pacing.ANSWERED, pacing.OVERLOADED]
    assert not step_of(paced([0, 0], lambda row: asyncio.sleep(0, outcomes[row])), 1, 1e6).met


def test_percentiles_are_right_to_three_figures():
    latencies, due = np.random.default_rng(0).lognormal(-4, 1.5, 100_000), np.zeros(100_000)
    step = step_of(pacing.Sent(due, due, latencies, np.ones(100_000, np.int8), 0.0), 1, 100)
    measured = [step.latency_ms[name] for name in ("p50", "p99", "max")]
    assert measured == pytest.approx(1000 * np.percentile(latencies, [50, 99, 100]), rel=0.003)


@pytest.mark.parametrize("capacity", [1, 40, 499, 500, 7000, 90_000, 10**9])
def test_a_ramp_closes_in_on_the_capacity(capacity):
    tried, rate = [], 500.0
    while rate:
        tried.append((rate, rate <= capacity))
        rate = next_rate(tried, 3, 10**6)
    best = max((rate for rate, met in tried if met), default=0)
    assert len(tried) <= MOST_STEPS
    assert best == 0 if capacity < 3 else min(capacity, 10**6) / 1.15 <= best <= capacity


def test_a_ramp_reports_its_highest_rate(tmp_path, monkeypatch):
    def up_to_1500(self, due, attempts):
        sent = offer(self, due, attempts)
        return sent._replace(ended=due + (0.001 if len(due) <= 300 else 9))

    offer = InProcess.offer
    monkeypatch.setattr(InProcess, "offer", up_to_1500)
    test = eloledger.loadtest("pilot", runtime="local", ramp=True, seconds=0.2, out=tmp_path / "ramp.html")
    assert 1200 < test.highest_per_second <= 1500 and test.ok
    assert (tmp_path / "ramp.html").read_text().count("<svg") == 4


def test_the_audit_notices_an_acknowledged_attempt_that_was_never_stored(cli, monkeypatch):
    def lying(self, due, attempts):
        offer(self, due[:5], attempts[:5])
        return pacing.Sent(due, due, due, np.full(len(due), pacing.ANSWERED, np.int8), 0.0)

    offer = InProcess.offer
    monkeypatch.setattr(InProcess, "offer", lying)
    ran = cli("loadtest", "pilot", "--runtime=local", "--rate=200", "--seconds=0.2", "--json")
    assert ran.status == 1 and ran.json["audit"]["missing"] > 0


def test_a_real_ledger_is_left_alone(engine, ledger, cli, tmp_path):
    eloledger.open(tmp_path / "other", runtime="local").close()
    with serving(engine) as url:
        for arguments, cause in [
            (["--ledger", ledger], "--write-synthetic-learners"),
            (["--url", url, "--ledger", ledger], "--write-synthetic-learners"),
            (["--url", url], "--ledger"),
            (["--url", url, "--ledger", tmp_path / "other", "--write-synthetic-learners"], "does not serve"),
            (["--url", url, "--ledger", ledger, "--write-synthetic-learners", "--chaos"], "starts itself"),
            (["--chaos", "--runtime=local"], "Ray runtime"),
            (["--rate=1e9"], "at most"),
            (["--seconds=nan"], "at most"),
        ]:
            ran = cli("loadtest", "pilot", *arguments)
            assert ran.status == 2 and cause in ran.err
    assert engine.summary().attempts == 0


def test_ray_tasks_send_the_load_while_shards_are_killed(ray_running, cli):
    shards = "--learner-shards=1", "--item-shards=1"
    ran = cli("loadtest", "pilot", *shards, "--generators=2", "--chaos", "--rate=60", "--seconds=3", "--json")
    assert ran.status == 0 and ran.json["killed"]
    assert ran.json["audit"]["missing"] == 0 and ran.json["steps"][0]["outcomes"]["answered"] > 0
