"""Turns a scenario, and whatever is known of the user's own items and learners, into a population."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eloledger_model.answers import first_skills
from eloledger_model.staircase import level_places
from eloledger_model.state import POINTS_PER_LOGIT, TARGET, Array
from eloledger_simulation.population import PACES, Population
from eloledger_simulation.scenarios import Scenario

_TAG_ERROR = 0.5 * POINTS_PER_LOGIT


@dataclass(frozen=True)
class Cast:
    scenario: Scenario
    bank: pa.RecordBatch | None = None
    """The user's items, as `CATALOG`. Their ids are never used."""
    fitted: pa.RecordBatch | None = None
    """The `ability` and `pace` of real learners, from whom synthetic ones are drawn."""

    @property
    def items(self) -> int:
        return self.scenario.bank.items if self.bank is None else len(self.bank)

    def population(self, learners: int, seed: int, *, honest: bool = False) -> Population:
        kinds, bank, random = self.scenario.learners, self.scenario.bank, np.random.default_rng([seed, 1])
        shape = {"option_count": bank.option_count, "skills": bank.skills}
        population = Population(learners, self.items, seed, pace="model", growth_logits=kinds.growth_logits, **shape)
        weights = np.array(list(kinds.paces.values()))
        population.paces = random.choice(list(map(PACES.index, kinds.paces)), learners, p=weights / weights.sum())
        if self.fitted is not None:
            drawn = self.fitted.take(random.integers(len(self.fitted), size=learners))
            population.first_abilities[:], population.paces[:] = drawn["ability"], drawn["pace"]
        group = np.cumsum([cheats.learners for cheats in kinds.cheats]).searchsorted(random.random(learners))
        for number, cheats in enumerate(() if honest else kinds.cheats):
            population.cheat(np.flatnonzero(group == number), cheats.style, cheats.when, cheats.how_often)
        if self.bank is not None:
            _use_bank(population, self.bank, random)
        return population


def _use_bank(population: Population, bank: pa.RecordBatch, random: np.random.Generator) -> None:
    """A difficulty is taken as true, and a level as roughly so. What the bank does not say stays synthetic."""
    population.option_counts[:] = bank["option_count"].fill_null(0)
    population.skills[:] = first_skills(bank["skill_ids"]).dictionary_encode(null_encoding="encode").indices
    population.time_limits_ms[:] = _or(_numbers(bank["time_limit_ms"]), population.time_limits_ms)
    tagged = level_places(bank["level"])
    guessed = _or(tagged + random.normal(0, _TAG_ERROR, len(bank)), population.difficulties)
    difficulties = _or(_numbers(bank["difficulty"]), guessed)
    population.write_for(np.arange(len(bank)), difficulties + POINTS_PER_LOGIT * np.log(TARGET / (1 - TARGET)))
    population.difficulties[:] = difficulties
    if not np.isnan(tagged).any():
        population.levels[:] = np.unique(tagged, return_inverse=True)[1] + 1


def _numbers(values: pa.Array) -> Array:
    return np.asarray(values.to_numpy(zero_copy_only=False))


def _or(values: Array, otherwise: Array) -> Array:
    return np.where(np.isnan(values), otherwise, values)
