from html.parser import HTMLParser

import numpy as np
import pytest

import eloledger
from eloledger.pages.charts import chart
from eloledger.reporting.survey import survey
from eloledger_ledger.cut import Cut
from eloledger_ledger.store import store_at
from tests.report.planting import Planted
from tests.traffic import attempt, attempts

HOSTILE = ("<script>", "=1+1", "'; DROP", "$a^$", "_</svg><img>", "{{ 7*7 }}", '"&amp;', "名前")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, text):
        self.texts.append(text.strip())


def surveyed(ledger):
    return survey(Cut.take(store_at(ledger)))


@pytest.mark.parametrize("option_count", [0, 4])
def test_planted_items_are_found_with_few_false_alarms(ledger, option_count):
    population = Planted(1000, 300, seed=5, option_count=option_count)
    population.play(ledger, 240_000)
    kinds = {suspect.item_id: suspect.kind for suspect in surveyed(ledger).suspects}
    miskeyed, mistagged = population.names(population.miskeyed), population.names(population.mistagged)
    assert miskeyed <= kinds.keys()
    assert sum(kinds[item] == "wrong key" for item in miskeyed) >= 3
    assert sum(kinds.get(item) == "mis-tagged" for item in mistagged) >= 3
    assert len(kinds.keys() - miskeyed - mistagged) <= 2


def test_a_reversed_key_and_a_wrong_difficulty_are_found_in_a_fixed_test(engine, ledger):
    random = np.random.default_rng(0)
    abilities, difficulties = random.normal(0, 1.2, 300), np.linspace(-2, 2, 30)
    stated = 1500 + 174 * difficulties + 600 * (np.arange(30) == 4)
    engine.register_items([{"item_id": str(item), "difficulty": points} for item, points in enumerate(stated)])
    engine.submit(
        [
            attempt(
                str(item),
                str(learner),
                str(item),
                bool(random.logistic() < ability - difficulties[item]) ^ (item == 15),
            )
            for learner, ability in enumerate(abilities)
            for item in random.permutation(30).tolist()
        ]
    )
    assert [(each.item_id, each.kind) for each in surveyed(ledger).suspects] == [
        ("15", "wrong key"),
        ("4", "mis-tagged"),
    ]
    engine.retire_items(["15", "4"])
    assert surveyed(ledger).suspects == []


def test_the_figures_are_those_of_the_ledger(ledger):
    with eloledger.open(ledger, runtime="local", rule="classic", rating_per="skill") as engine:
        engine.register_items([{"item_id": "unused", "difficulty": 1900}])
        engine.submit(attempts(3000))
        engine.erase("learner-3")
    found, rows = surveyed(ledger), eloledger.sql(ledger, "SELECT correct::INT AS x, p_correct AS p FROM attempts")
    x, p = rows["x"].to_numpy(), rows["p"].to_numpy()
    assert (found.attempts, found.learner_count, found.exposure[-1]) == (len(x), 49, 0)
    assert (found.success_rate, found.log_loss) == pytest.approx((x.mean(), -np.log(np.where(x, p, 1 - p)).mean()))
    (mean, deviation), first = found.bank_history(), [1900] + [1500] * 20
    now = eloledger.sql(ledger, "SELECT difficulty FROM items")[0].to_numpy()
    assert [mean[0], deviation[0], mean[-1]] == pytest.approx([np.mean(first), np.std(first), now.mean()])


def test_slow_learners_who_do_worse_are_shown_apart(engine, ledger):
    engine.submit(
        [
            attempt(
                str(n),
                f"l{learner}",
                f"i{n}",
                n >= 2 * learner,
                response_time_ms=1e3 * (1 + learner),
                time_limit_ms=1e4,
            )
            for learner in range(5)
            for n in range(10)
        ]
    )
    speeds = surveyed(ledger).speeds
    assert [*speeds["pace"], *speeds["observed"]] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5, 1, 0.8, 0.6, 0.4, 0.2])


def test_a_bank_without_easy_items_has_a_gap_below_them(engine, ledger):
    engine.register_items([{"item_id": str(n), "difficulty": 1300 + 5 * n} for n in range(200)])
    engine.submit([attempt(str(n), who, str(n), who == "able") for n in range(4) for who in ("able", "lost")])
    [gap] = surveyed(ledger).gaps
    assert gap.learners == 1
    assert gap.lowest_difficulty <= engine.learner("lost").rating - 191 <= gap.highest_difficulty < 1300


def test_ids_stay_text_and_the_page_needs_nothing_else(tmp_path, cli):
    with eloledger.open(ledger := tmp_path / "<b>", runtime="local", rating_per="skill") as engine:
        engine.register_items([{"item_id": text, "skill_ids": ["<i>"], "option_count": 2} for text in HOSTILE])
        engine.submit([attempt(f"{n}{item}", HOSTILE[n % 3], item, False) for n in range(30) for item in HOSTILE])
    done = cli("report", ledger, tmp_path / "page.html", "--json")
    assert (done.status, {each["item_id"] for each in done.json["suspects"]}) == (0, set(HOSTILE))
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert {*HOSTILE, "<script> · <i>", "Report on <b>", "Audit passed."} <= set(page.texts)
    assert not {"script", "img", "b", "i", "link", "iframe"} & set(page.tags)
    assert page.tags.count("svg") == 5
    assert all(link.startswith("#") for link in page.links)


def test_labels_of_charts_stay_text():
    labels = [*HOSTILE, "a\0\u202eb"]
    page = Page(chart('"><script>', lambda axes: axes.barh(labels, range(len(labels)))))
    assert {*HOSTILE, "a\\x00\\u202eb"} <= set(page.texts)
    assert not {"script", "img"} & set(page.tags)


@pytest.mark.parametrize("count", [0, 1])
def test_a_ledger_with_next_to_nothing_has_a_page(engine, ledger, tmp_path, count):
    engine.submit([attempt()] * count)
    engine.retire_items(["7x8"] * count)
    assert eloledger.report(ledger, tmp_path / "page.html").ok
    assert ("No attempts yet" in (tmp_path / "page.html").read_text("utf-8")) == (count == 0)


def test_damage_is_on_the_page_and_in_the_exit_status(ledger, tmp_path, cli):
    with eloledger.open(ledger, runtime="local") as engine:
        engine.submit(attempts(100))
    assert cli("report", ledger, "--out", tmp_path / "page.html", "--expect", "0" * 64).status == 1
    assert "cannot be trusted" in (tmp_path / "page.html").read_text("utf-8")
    [segment] = (ledger / "segments").iterdir()
    segment.write_bytes(segment.read_bytes()[:-9])
    assert cli("report", ledger, tmp_path / "page.html").status == 1
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Audit failed: damage" in page and segment.name in page
    assert cli("report", tmp_path / "nowhere", tmp_path / "other.html").status == 2
