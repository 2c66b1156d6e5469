"""A population plays in memory, through the engine's own rule and selection but with no ledger, for studies."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from eloledger_model.bank import Bank, Choosing, choose_in_memory
from eloledger_model.keys import keys_of
from eloledger_model.priors import level_difficulty, prior_error
from eloledger_model.rating import start_items
from eloledger_model.ratings import Ratings
from eloledger_model.settings import Settings
from eloledger_model.staircase import Staircase
from eloledger_model.state import POINTS_PER_LOGIT, Array
from eloledger_model.trial import Trial
from eloledger_simulation.population import Population


class Round(NamedTuple):
    items: Array
    correct: Array


class Classroom:
    """Items keep the population's numbers as their slots."""

    def __init__(
        self, population: Population, settings: Settings, *, tagged: bool = True, seed: int = 0, echoes: bool = True
    ) -> None:
        """`echoes` says whether the game sends `selection` back with each attempt."""
        self.population, self._settings, self._seed, self._echoes = population, settings, seed, echoes
        self._ratings, self._bank = Ratings([settings]), Bank()
        self._choose: Callable[..., Choosing] = self._bank.choose
        self._learner_keys, self._item_keys = keys_of(population.learner_ids), keys_of(population.item_ids)
        catalog = population.catalog.combine_chunks().to_batches()[0]
        self._skill_ids, self._scales = catalog["skill_ids"], catalog["scale"]
        self._ratings.tables.item.place(self._item_keys)
        self.retire(np.zeros(len(catalog), np.bool_))
        self.start(np.arange(len(catalog)), tagged=tagged)

    @property
    def items(self) -> Array:
        return self._ratings.tables.item.states

    def ratings(self, learners: Array) -> Array:
        return self._ratings.tables.learner.get(self._learner_keys.take(learners))["rating"]

    def errors_logits(self) -> Array:
        """How far each item's difficulty is above the truth."""
        return np.asarray((self.items["difficulty"] - self.population.difficulties) / POINTS_PER_LOGIT)

    def retire(self, retired: Array) -> None:
        """Says, for every item, whether it is withheld."""
        self._bank.describe(self._item_keys, self._skill_ids, self._scales, self.population.option_counts, retired)

    def start(self, items: Array, *, tagged: bool) -> None:
        """Gives these items the states that registering them now would."""
        self.items[items] = 0
        if tagged:
            levels, rated = self.population.levels, self.items["attempts"] > 0
            means = {str(at): self.items["difficulty"][rated & (levels == at)].mean() for at in set(levels[rated])}
            names = [str(level) for level in np.unique(levels)]
            starts = {name: level_difficulty(self._settings, name, means, names) for name in names}
            self.items["difficulty"][items] = [starts[str(level)] for level in levels[items]]
            self.items["error"][items] = prior_error(self._settings, given_difficulty=False)
        start_items(self._ratings.rulebook, 0, self.items)
        self._bank.update(self._item_keys, self.items)

    def begin(self, trial: Trial) -> Array:
        """Returns, for every learner, whether they are on the staircase from now on."""
        catalog = self.population.catalog.combine_chunks().to_batches()[0]
        self._choose = partial(Staircase(self._bank, catalog).choose, trial)
        return trial.on_staircase(self._learner_keys)

    def play(self, learners: Array) -> Round:
        """Each of these learners answers the item that is picked for them."""
        choosing = self._choose(self._settings, self._learner_keys.take(learners), seed=self._seed)
        picks = choose_in_memory(choosing, self._ratings)
        columns = self.population.answer(learners, picks.slot)
        rows = {
            "learner_id": self.population.learner_ids.take(learners),
            "item_id": self.population.item_ids.take(picks.slot),
            "skill_ids": self._skill_ids.take(picks.slot),
            "option_count": self.population.option_counts[picks.slot],
        }
        answers = self._ratings.answers(pa.record_batch(rows | columns))
        answers["selection"] = picks.selection if self._echoes else 0
        self._ratings.rate(answers)
        self._bank.update(self._item_keys, self.items)
        return Round(picks.slot, columns["correct"])
