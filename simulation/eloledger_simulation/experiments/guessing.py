"""Whether any way of not trying earns a higher rating than trying does, measured against honest twins."""

from collections.abc import Callable
from dataclasses import dataclass, field

from eloledger_model.settings import Settings
from eloledger_model.state import POINTS_PER_LOGIT
from eloledger_simulation.casting import Cast
from eloledger_simulation.experiments import Estimate, estimate, seeds_of
from eloledger_simulation.population import Population
from eloledger_simulation.scenarios import Scenario
from eloledger_simulation.studies import Cheat, World, cheating_gains

STRATEGIES = {
    "mash every item": Cheat("mash"),
    "mash a third of the items": Cheat("mash", share=1 / 3),
    "mash when unsure": Cheat("mash", "unsure"),
    "mash when stuck": Cheat("mash", "stuck"),
    "take a hint when stuck": Cheat("hint", "stuck"),
    "let time run out when stuck": Cheat("timeout", "stuck"),
    "answer at the bell when unsure": Cheat("stall", "unsure"),
    "answer at the bell when stuck": Cheat("stall", "stuck"),
}
"""An unsure learner senses how hard an item is. One who is stuck knows for certain that they cannot solve it."""

CANNOT_SHOW = (
    "A simulation cannot show how often real children try these, or whether they see that the rules punish them. Nor "
    "does it cover a strategy that is not listed."
)


@dataclass(frozen=True)
class GuessingResult:
    scenario: str
    seeds: int
    rule: str
    gains: dict[str, dict[str, Estimate]]
    """For each kind of item and each strategy, the rating in points above that of an honest twin."""
    pays: list[str]
    """The strategies whose whole interval is above 0 on some kind of item."""
    cannot_show: str = CANNOT_SHOW


@dataclass(frozen=True)
class _CastWorld(World):
    cast: Cast = field(default_factory=lambda: Cast(Scenario()))
    options: int | None = None

    def population(self, rounds: int) -> Population:
        population = self.cast.population(self.seats, self.seed, honest=True)
        if self.options is not None:
            population.option_counts[:] = self.options
        return population


def compare(cast: Cast, settings: Settings, progress: Callable[[int, int], None]) -> GuessingResult:
    size, seeds = cast.scenario.experiment, seeds_of(cast.scenario)
    # Guessing is at its best with two options, so those are tried whatever the bank holds.
    kinds, gains = {"the scenario's items": None, "two options": 2}, {}
    for kind, options in kinds.items():
        runs = []
        for seed in seeds:
            world = _CastWorld(settings, seed, size.learners, cast=cast, options=options)
            runs.append(cheating_gains(world, [*STRATEGIES.values()], size.learners // 4, size.attempts_per_learner))
            progress(1, len(kinds) * len(seeds))
        gains[kind] = {name: estimate(run[it] * POINTS_PER_LOGIT for run in runs) for name, it in STRATEGIES.items()}
    pays = [name for name in STRATEGIES if any(of_kind[name].low > 0 for of_kind in gains.values())]
    return GuessingResult(cast.scenario.name, len(seeds), settings.rule, gains, pays)
