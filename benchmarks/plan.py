"""Times `eloledger plan` on a school day of 100,000 children, and sets one object beside queueing theory.

    python benchmarks/plan.py

The whole command is timed, page included: once with nothing compiled, and once more.
"""

import json
import tempfile

import numpy as np
from harness import command

from eloledger_simulation.planning.runs import simulate
from eloledger_simulation.scenarios.settings import Platform
from eloledger_simulation.traffic import Requests

TARGET_SECONDS = 30
QUEUE_REQUESTS = 2_000_000


def school_day() -> None:
    plans = []
    with tempfile.TemporaryDirectory() as folder:
        for run in ("first run, compiling", "second run"):
            done = command("plan", "school-day", "--json", f"--out={folder}/plan.html", ELOLEDGER_CACHE_DIR=folder)
            plans.append(done.output)
            seconds, attempts = done.seconds, json.loads(done.output)["attempts"]
            print(f"{run}: {attempts:,} attempts in {seconds:.1f} s (target: under {TARGET_SECONDS})", flush=True)
    assert plans[0] == plans[1], "the two plans differ"
    print("The two plans are identical.")


def one_object() -> None:
    print("Mean wait at one object that takes 1 ms, against the Pollaczek-Khinchine formula:")
    numbers = np.arange(QUEUE_REQUESTS, dtype=np.int32)
    arrivals = np.random.default_rng(0).exponential(0.001, QUEUE_REQUESTS).cumsum()
    free = dict.fromkeys(("network_ms", "hop_ms", "learner_ms", "write_ms", "cold_start_ms"), 0.0)
    for queue, variation in (("M/D/1", 0.0), ("M/G/1", 0.5), ("M/M/1", 1.0)):
        for load in (0.5, 0.9):
            requests = Requests(arrivals / load, numbers, numbers % 50_000, 0 * numbers, numbers < 0)
            run = simulate(Platform(item_shards=1, item_ms=1.0, variation=variation, **free), requests)
            found_ms, theory_ms = 1000 * run.latencies.mean(dtype=float) - 1, load * (1 + variation**2) / (2 - 2 * load)
            print(
                f"  {queue} at {load:.0%}: {found_ms:.3f} ms, theory {theory_ms:.3f} ({found_ms / theory_ms - 1:+.1%})"
            )


if __name__ == "__main__":
    school_day()
    one_object()
