import numpy as np
import pytest

import eloledger
from eloledger.questions.inputs import read_cast
from eloledger_simulation import traffic
from eloledger_simulation.experiments import forget_between_sessions
from eloledger_simulation.population import CHEATS, PACES
from eloledger_simulation.scenarios import read_scenario, shipped


def day_of(changes, learners=2000):
    cast = read_cast("school-day", changes)
    population = cast.population(learners, 0)
    return traffic.day(cast.scenario.traffic, population, 0), population


@pytest.mark.parametrize("name", shipped())
def test_a_printed_scenario_reads_back_as_windows_saves_it(name, cli, tmp_path):
    file = tmp_path / f"{name}.toml"
    file.write_text(cli("scenarios", name).out, "utf-8-sig", newline="\r\n")
    assert read_scenario(file) == read_scenario(name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[learners]\ncuont = 5", "cuont"),
        ("[learners]\ncount = 0", "learners.count"),
        ("[traffic]\nhot_share = nan", "traffic.hot_share"),
        ("[learners]\ncheats = [{learners = 0.6}, {learners = 0.6}]", "more than all"),
        ("[bank]\nfile = 'nowhere.csv'", "nowhere.csv"),
        ("[traffic]\nsessions_per_learner = 100", "at most 60,000,000"),
        ("seed = ", "wrong"),
        pytest.param("seed = " + "[" * 5000, "wrong", id="deep"),
    ],
)
def test_a_bad_scenario_is_refused_with_its_cause(text, cause, cli, tmp_path):
    (tmp_path / "bad.toml").write_text(text)
    ran = cli("plan", tmp_path / "bad.toml")
    assert ran.status == 2 and cause in ran.err


def test_a_day_has_its_bell_its_hot_items_and_its_retries():
    requests, population = day_of({"traffic.retry_share": 0.1, "traffic.hot_share": 0.3})
    assert (np.diff(requests.seconds) >= 0).all()
    assert (~requests.is_retry).sum() == pytest.approx(2000 * 50, rel=0.02)
    assert requests.is_retry.sum() == pytest.approx(2000 * 5, rel=0.05)
    assert (requests.item < 5).mean() == pytest.approx(0.3, abs=0.03)
    assert 3600 < requests.busiest(60) < 3600 + 900
    firsts = np.unique(requests.attempt, return_index=True)[1]
    assert not requests.is_retry[firsts].any()
    rows = traffic.attempts_of(requests, population)
    assert len(rows.group_by(rows.schema.names).aggregate([])) == len(firsts)


def test_an_offline_session_arrives_late_and_all_at_once():
    one = {"traffic.sessions_per_learner": 1, "traffic.retry_share": 0}
    online, offline = (day_of(one | {"traffic.offline_share": share}, 1)[0].seconds for share in (0, 1))
    assert np.diff(offline) == pytest.approx(0.1) and offline[0] > online[-1]


def test_steady_traffic_keeps_its_rate_with_the_retries():
    cast = read_cast("patchy-network", None)
    requests = traffic.steady(cast.scenario.traffic, cast.population(100, 0), 5000, 10, 0)
    assert np.bincount(requests.seconds.astype(int)) == pytest.approx([5000] * 10, rel=0.05)


def test_learners_come_in_the_stated_mix_and_forget():
    cast = read_cast(None, {"learners.paces": {"slow": 3, "fast": 1}, "learners.forgetting": 0.5})
    population = cast.population(20_000, 0)
    assert (population.paces == PACES.index("slow")).mean() == pytest.approx(0.75, abs=0.02)
    assert (population.cheats == CHEATS.index("mash")).mean() == pytest.approx(0.03, abs=0.005)
    population.practice[:] = 300
    before = population.abilities
    forget_between_sessions(cast.scenario, population, 25)
    assert (population.abilities < before).all()


def test_a_bank_file_is_found_beside_its_scenario(tmp_path):
    (tmp_path / "items.csv").write_text("item_id;difficulty;option_count;retired\na;1200;4;0\nb;1700;;0\nc;900;;1\n")
    (tmp_path / "ours.toml").write_text("[bank]\nfile = 'items.csv'")
    population = read_cast(tmp_path / "ours.toml", None).population(10, 0)
    assert population.difficulties.tolist() == [1200, 1700] and population.option_counts.tolist() == [4, 0]


def test_a_population_is_fitted_from_a_ledger(ledger):
    eloledger.simulate(ledger, runtime="local", learners=60, items=40, attempts=3000)
    population = read_cast(None, {"learners.ledger": str(ledger)}).population(500, 0)
    ratings = eloledger.sql(ledger, "SELECT rating FROM learners")[0].to_pylist()
    assert set(population.first_abilities) <= set(ratings) and len(set(population.first_abilities)) > 50
    assert sorted(population.difficulties) == sorted(eloledger.sql(ledger, "FROM items")["difficulty"].to_pylist())
