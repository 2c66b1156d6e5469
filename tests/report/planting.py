"""A simulated ledger with faults planted in its bank."""

import numpy as np

import eloledger
from eloledger_simulation.closed_loop import play
from eloledger_simulation.population import PACES, Population


class Planted(Population):
    def __init__(self, learners, items, seed, *, each=4, **options):
        """`each` items near the learners' level get a wrong key, and as many a tag that is five levels out."""
        super().__init__(learners, items, seed, pace=PACES, **options)
        near = np.flatnonzero(abs(self.difficulties - np.median(self.difficulties) + 80) < 200)
        self.miskeyed, self.mistagged = near[:each], near[each : 2 * each]
        self.levels[self.mistagged] += np.where(self.levels[self.mistagged] > 5, -5, 5)

    def answer(self, learners, items):
        """Under a wrong key, only a wrong answer that happens to match it is marked correct."""
        answers, options = super().answer(learners, items), self.option_counts[items]
        matches = ~answers["correct"] & (self._random.random(len(items)) < np.where(options, 1 / (options - 1), 0.05))
        return answers | {"correct": np.where(np.isin(items, self.miskeyed), matches, answers["correct"])}

    def names(self, items):
        return set(self.item_ids.take(items).to_pylist())

    def play(self, ledger, attempts, **settings):
        with eloledger.open(ledger, runtime="local", **settings) as engine:
            play(engine.session, self, attempts, 0, lambda rows: None)
