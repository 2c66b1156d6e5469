"""Measures the rules against known truth and on real logs, and prints each figure beside its target.

    python benchmarks/rules.py [STUDY]... [--seeds 3] [--data FOLDER]

Only `speed` depends on the machine.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import eloledger
from eloledger.files import read_attempts
from eloledger_model.bank import Bank, choose_in_memory
from eloledger_model.keys import keys_of
from eloledger_model.ratings import Ratings
from eloledger_model.settings import RULES, Settings
from eloledger_simulation import studies
from eloledger_simulation.population import PACES, Population
from eloledger_simulation.studies import Cheat, World

MILLION = 1_000_000
OPTIONS = {"typed": 0, "four options": 4, "two options": 2}
MASH_TIMES = (0.01, 0.1, 0.5, 0.97)


class Figure(NamedTuple):
    name: str
    values: Iterable[float]
    lowest: float = -np.inf
    highest: float = np.inf


def seeded(world: World, given: argparse.Namespace) -> list[World]:
    return [replace(world, seed=seed) for seed in range(given.seeds)]


def worlds(*others: str) -> Iterator[tuple[str, World]]:
    """With and without growth and tags, and then the others that are named."""
    for growth, tagged in itertools.product((0, 2), (True, False)):
        yield f"growth {growth}, {'tagged' if tagged else 'untagged'}", World(growth_logits=growth, tagged=tagged)
    named = {name: World(option_count=count) for name, count in OPTIONS.items()} | {"20 skills": World(skills=20)}
    yield from ((name, named[name]) for name in others)


def success(given: argparse.Namespace) -> Iterator[Figure]:
    for name, world in worlds("four options", "two options", "20 skills"):
        found = [rates for each in seeded(world, given) for rates in studies.success(each).values()]
        yield Figure(f"{name}: each pace, over 1,000 attempts", [rates.overall for rates in found], 0.73, 0.77)
        yield Figure(f"{name}: each pace, attempts 21–100", [rates.early for rates in found], 0.70, 0.80)


def scale(given: argparse.Namespace) -> Iterator[Figure]:
    for name, world in worlds("four options", "two options", "20 skills"):
        slopes, drifts, coverages = zip(
            *(studies.scale(each, 10 * MILLION) for each in seeded(world, given)), strict=True
        )
        yield Figure(f"{name}: slope", slopes, 0.9, 1.1)
        yield Figure(f"{name}: drift", drifts, 0, 0.15)
        yield Figure(f"{name}: coverage", coverages, 0.90, 0.99)


def unechoed(given: argparse.Namespace) -> Iterator[Figure]:
    for growth in (0, 2):
        each_seed = seeded(World(growth_logits=growth, echoes=False), given)
        rates = [found.overall for each in each_seed for found in studies.success(each).values()]
        yield Figure(f"growth {growth}: success of each pace", rates)
        scales = zip(*(studies.scale(each, 10 * MILLION) for each in each_seed), strict=True)
        for name, values in zip(studies.Scale._fields, scales, strict=True):
            yield Figure(f"growth {growth}: {name}", values)


def published(_: argparse.Namespace) -> Iterator[Figure]:
    for rule in ("classic", "math-garden"):
        for pace in PACES:
            world = World(Settings(rule), paces=(pace,))
            yield Figure(f"{rule}: success of {pace} learners", [studies.success(world)[pace].overall])
        for name, value in studies.scale(World(Settings(rule), growth_logits=2), 10 * MILLION)._asdict().items():
            yield Figure(f"{rule}: {name}, with growth", [value])


def gains(given: argparse.Namespace) -> Iterator[Figure]:
    moments = [("any", 1.0), ("any", 0.3), ("unsure", 1.0), ("stuck", 1.0), ("stuck", 0.3)]
    cheats = [Cheat("mash", *moment, time) for moment in moments for time in MASH_TIMES]
    cheats += [Cheat(style, *moment) for style in ("timeout", "hint", "stall") for moment in moments]
    for (name, count), pace in itertools.product(OPTIONS.items(), PACES):
        each_seed = seeded(World(option_count=count, paces=(pace,)), given)
        found = [
            studies.cheating_gains(replace(each, growth_logits=each.seed % 2 * 2), cheats, 200) for each in each_seed
        ]
        means = {cheat: np.mean([gain[cheat] for gain in found]) for cheat in cheats}
        best = max(means, key=means.__getitem__)
        yield Figure(f"{name}, {pace}: the best way, {' '.join(map(str, best))}", [means[best]], highest=0.1)


def damage(given: argparse.Namespace) -> Iterator[Figure]:
    cheats = [Cheat("mash", "any", share, time) for share in (1.0, 0.3) for time in (0.01, 0.1, 0.5)]
    cheats += [Cheat("timeout", "any", 0.3), Cheat("hint"), Cheat("hint", "stuck"), Cheat("mash", "stuck", 1.0, 0.1)]
    banks = {"settled": (MILLION, True), "new": (0, True), "new, untagged": (0, False)}
    for (name, count), (bank, (first, tagged)) in itertools.product(OPTIONS.items(), banks.items()):
        world = World(option_count=count, tagged=tagged)
        each_seed = [replace(each, growth_logits=each.seed % 2 * 2) for each in seeded(world, given)]
        found = [studies.easiest_moved(each, cheats, MILLION, first) for each in each_seed]
        worst = max(cheats, key=lambda cheat: max(abs(moved[cheat]) for moved in found))
        label = f"{name}, {bank} bank: the worst way, {' '.join(map(str, worst))}"
        yield Figure(label, [moved[worst] for moved in found], -0.3, 0.3)


def items(given: argparse.Namespace) -> Iterator[Figure]:
    for name, world in worlds("four options", "two options"):
        each_seed = seeded(world, given)
        yield Figure(
            f"{name}: new items within 0.3", [studies.new_items(each, MILLION, 500) for each in each_seed], 0.8
        )
        if world.tagged:
            yield Figure(
                f"{name}: mis-tagged halfway back", [studies.mistagged(each, MILLION) for each in each_seed], 0.9
            )


def logs(given: argparse.Namespace) -> Iterator[Figure]:
    training, test = (given.data / f"assistments09-clean/preprocessed_data_{part}.csv" for part in ("train", "test"))
    if not training.exists():
        print(f"  {given.data} does not hold the real logs")
        return
    cloze = {"file": given.data / "cloze/cloze.csv", "columns": {"skill_ids": "KC..Cluster."}}
    targets = {("assistments09-clean", False): 0.772, ("assistments09-clean", True): 0.78, ("cloze", True): 0.8}
    sources = {"assistments09-clean": {"file": training, "test": test}, "cloze": cloze}
    for (name, source), tune in itertools.product(sources.items(), (False, True)):
        for score in eloledger.evaluate(**source, tune=tune).models:
            label = f"{name}, {score.model}{', tuned' * tune}"
            target = targets.get((name, tune), -np.inf) if score.model == "steady" else -np.inf
            yield Figure(f"{label}: AUC (log loss {score.log_loss:.3f})", [score.auc], target)
    with tempfile.TemporaryDirectory() as folder:
        rows, shuffled = read_attempts(training).table(), Path(folder) / "shuffled.parquet"
        labels = rows["correct"].take(np.random.default_rng(0).permutation(len(rows)))
        pq.write_table(rows.drop_columns("correct").append_column("correct", labels), shuffled)
        yield Figure("shuffled labels: AUC", [score.auc for score in eloledger.evaluate(shuffled).models], 0.495, 0.505)


def speed(_: argparse.Namespace) -> Iterator[Figure]:
    for rule, size in itertools.product(RULES, (500, MILLION)):
        yield from speed_of(Settings(rule), Population(65_536, size))


def speed_of(settings: Settings, population: Population) -> Iterator[Figure]:
    def best_seconds(work: Callable[[], object], repeats: int) -> float:
        def once() -> float:
            started = time.perf_counter()
            for _ in range(repeats):
                work()
            return (time.perf_counter() - started) / repeats

        return min(once() for _ in range(5))

    def update_and_choose() -> None:
        slot = int(random.integers(len(item_keys)))
        states["difficulty"][slot] += random.normal(0, 50)
        bank.update(item_keys[slot : slot + 1], states[slot : slot + 1])
        choose_in_memory(bank.choose(settings, learner_keys[:1]), ratings)

    random, ratings, bank = np.random.default_rng(0), Ratings([settings]), Bank()
    item_keys, learner_keys = keys_of(population.item_ids), keys_of(population.learner_ids)
    catalog = population.catalog.combine_chunks().to_batches()[0]
    bank.describe(item_keys, catalog["skill_ids"], catalog["scale"], population.option_counts, np.zeros(len(catalog)))
    states = bank.items.states.copy()
    states["difficulty"], states["error"] = population.difficulties, 30
    bank.update(item_keys, states)
    ratings.tables.item.set(item_keys, states)
    picks = choose_in_memory(bank.choose(settings, learner_keys), ratings)
    ids = {"learner_id": population.learner_ids, "item_id": population.item_ids.take(picks.slot)}
    answers = ratings.answers(pa.record_batch(ids | population.answer(picks.learner, picks.slot)))
    answers["selection"], name = picks.selection, f"{settings.rule}, {len(catalog):,} items"
    in_bulk = best_seconds(lambda: choose_in_memory(bank.choose(settings, learner_keys), ratings), 1)
    yield Figure(f"{name}: ns a choice in bulk, with fetching states", [in_bulk / len(answers) * 1e9])
    yield Figure(f"{name}: µs for one update and one choice", [best_seconds(update_and_choose, 200) * 1e6])
    yield Figure(f"{name}: ns to rate an answer", [best_seconds(lambda: ratings.rate(answers), 1) / len(answers) * 1e9])


STUDIES = {study.__name__: study for study in (success, scale, unechoed, published, gains, damage, items, logs, speed)}


def report(figure: Figure) -> None:
    low, high = min(figure.values), max(figure.values)
    met = figure.lowest <= low and high <= figure.highest
    bounds = [
        f"{sign} {bound:g}" for sign, bound in (("≥", figure.lowest), ("≤", figure.highest)) if np.isfinite(bound)
    ]
    found = f"{low:.4g}" if low == high else f"{low:.3f} to {high:.3f}"
    print(f"  {figure.name:<72} {found:>16}  {', '.join(bounds)}{'' if met else '  MISSED'}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"by default all of {', '.join(STUDIES)}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    given = parser.parse_args()
    if unknown := set(given.studies) - set(STUDIES):
        parser.error(f"there is no study {min(unknown)}")
    for name in given.studies or STUDIES:
        print(name, flush=True)
        for figure in STUDIES[name](given):
            report(figure)


if __name__ == "__main__":
    main()
