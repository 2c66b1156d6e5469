"""`simulate`, as users call it."""

from dataclasses import asdict, dataclass
from typing import Any

from eloledger import arguments, engine
from eloledger.records import Location, Progress, Summary, quiet
from eloledger_actors.on_ray import check_actors, room_for_actors
from eloledger_simulation.closed_loop import Simulated, play
from eloledger_simulation.population import Population

MOST_LEARNERS = 100_000_000
MOST_ITEMS = 10_000_000


@dataclass(frozen=True)
class Simulation(Simulated, Summary):
    pass


def simulate(
    path: Location,
    *,
    learners: int = 1000,
    items: int = 500,
    attempts: int = 100_000,
    seed: int = 0,
    progress: Progress = quiet,
    **options: Any,
) -> Simulation:
    """Has seeded learners of known ability answer the items that the engine picks. `options` are those of `open`."""
    population = Population(
        arguments.whole_number("learners", learners, 1, MOST_LEARNERS),
        arguments.whole_number("items", items, 1, MOST_ITEMS),
        arguments.whole_number("seed", seed, 0, 2**63 - 1),
    )
    arguments.whole_number("attempts", attempts, 0, 10**12)
    if options.get("actor_per_learner"):
        check_actors(min(learners, attempts), room_for_actors())
    with engine.open(path, **options) as opened:
        played = play(opened.session, population, attempts, seed, lambda rows: progress(rows, attempts))
        return Simulation(**asdict(opened.summary()), **asdict(played))
