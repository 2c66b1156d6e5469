"""Checks `plan`'s model and `audit` against the design as real Durable Objects, on workerd. It needs npm.

    python benchmarks/cross_check.py [--requests 2000]

One workerd run gives three costs: of a repeat, which stops at the learner's object; of a new attempt, which goes on to
an item's and is written; and of a learner's first contact. With those the model predicts the saturation rate of other
configurations, each of which is then measured on a fresh workerd. All of workerd's objects share one thread, and it
waits for the disk on that thread, so the model is told the same. This checks nothing of Cloudflare's own network.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import parser_for
from peers import workerd

import eloledger
from eloledger_simulation.load.pacing import ANSWERED
from eloledger_simulation.load.targets import OverHttp
from eloledger_simulation.planning.runs import simulate
from eloledger_simulation.population import Population
from eloledger_simulation.scenarios.settings import Platform
from eloledger_simulation.traffic import Requests, attempts_of

ITEMS, TOLERANCE = 1000, 0.25
LATER_SECONDS = 1000.0
ROUNDS = 3


class Configuration(NamedTuple):
    residents: int
    """Learners whose objects are in memory when the measurement starts."""
    newcomer_share: float = 0.0
    repeat_share: float = 0.0

    def __str__(self) -> str:
        return f"{self.residents} resident, {self.newcomer_share:.0%} first contacts, {self.repeat_share:.0%} repeats"

    def traffic(self, count: int) -> tuple[Requests, Requests]:
        """A request from each resident, and then the load. Each is due all at once, so that it saturates."""
        random, numbers = np.random.default_rng(0), np.arange(self.residents + count, dtype=np.int32)
        draws, later = random.random(len(numbers)), numbers >= self.residents
        newcomer, repeat = later & (draws < self.newcomer_share), later & (draws >= 1 - self.repeat_share)
        learners = np.where(later, random.integers(self.residents, size=len(numbers)), numbers).astype(np.int32)
        learners[newcomer] = self.residents + np.arange(newcomer.sum())
        attempts, items = np.where(repeat, learners, numbers), random.integers(ITEMS, size=len(numbers), dtype=np.int32)
        requests = Requests(np.zeros(len(numbers)), attempts, learners, items[attempts], repeat)
        return requests.take(~later), requests.take(later)


CALIBRATION = Configuration(400)
OTHERS = (Configuration(100, newcomer_share=0.15), Configuration(600, repeat_share=0.6), Configuration(200, 0.05, 0.3))


def saturation(objects: workerd.Objects, requests: Requests, prefix: str = "") -> float:
    attempts = attempts_of(requests, Population(int(requests.learner.max()) + 1, ITEMS), prefix)
    sent = OverHttp(f"http://127.0.0.1:{objects.port}", "none").offer(requests.seconds, attempts)
    assert (sent.outcome == ANSWERED).all(), "workerd failed a request, or took over 30 s: try fewer --requests"
    return len(attempts) / sent.ended.max()


def measure(*phases: Requests) -> list[float]:
    """Each phase's saturation rate on one fresh workerd: the median of a few rounds, each with learners of its own."""
    with workerd.running() as objects:
        saturation(objects, Configuration(10).traffic(1000)[1], "warm-")  # Creates the item objects, and V8 compiles.
        rates = [[saturation(objects, phase, f"{number}-") for phase in phases] for number in range(ROUNDS)]
    return np.median(rates, axis=0).tolist()


def calibrate(count: int) -> Platform:
    first_contacts, attempts = CALIBRATION.traffic(count)
    cold_ms, new_ms, repeat_ms = (1000 / rate for rate in measure(first_contacts, attempts, attempts))
    print(f"Calibration: a first contact takes {cold_ms:.2f} ms, an attempt {new_ms:.2f} and a repeat {repeat_ms:.2f}.")
    costs = {"learner_ms": repeat_ms, "item_ms": new_ms - repeat_ms, "cold_start_ms": cold_ms - new_ms}
    never = dict.fromkeys(("hibernate_seconds", "queue_seconds"), 1e6)
    return Platform(shared_threads=1, network_ms=0, hop_ms=0, write_ms=0, query_ms=0, **never, **costs)


def predict(platform: Platform, first: Requests, load: Requests) -> float:
    both = Requests(*map(np.append, first, load._replace(seconds=load.seconds + LATER_SECONDS), strict=True))
    return len(load.seconds) / float(simulate(platform, both).latencies[len(first.seconds) :].max())


def cross_check(count: int) -> None:
    platform = calibrate(count)
    for configuration in OTHERS:
        first, load = configuration.traffic(count)
        predicted, (_, measured) = predict(platform, first, load), measure(first, load)
        print(f"{configuration}: predicted {predicted:,.0f}/s, measured {measured:,.0f}/s,", end=" ")
        print(f"{predicted / measured - 1:+.0%} (target: within {TOLERANCE:.0%})", flush=True)


def audit_rows(hold_turn: bool) -> None:
    learners, load = Population(20, ITEMS).learner_ids.to_pylist(), Configuration(20).traffic(1000)[1]
    with workerd.running(hold_turn=hold_turn) as objects, tempfile.TemporaryDirectory() as folder:
        saturation(objects, load._replace(item=load.item % 50))
        (file := Path(folder, "rows.jsonl")).write_bytes(objects.rows(learners))
        found = eloledger.audit(file)
    verdict = (
        f"{'passes' if found.ok else 'fails'}, with {found.lost_updates:,} lost updates in {found.attempts:,} rows"
    )
    print(f"With{'' if hold_turn else 'out'} the learner's turn, the audit {verdict}.", flush=True)
    assert found.attempts == 1000 and found.ok == hold_turn == (found.lost_updates == 0)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--requests", type=int, default=2000, help="in each measurement")
    parser.add_argument("--only-audit", action="store_true", help="which does not depend on the machine's speed")
    given = parser.parse_args()
    for hold_turn in (True, False):
        audit_rows(hold_turn)
    if not given.only_audit:
        cross_check(given.requests)


if __name__ == "__main__":
    main()
