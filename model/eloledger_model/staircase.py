"""A fixed staircase to compare adaptive selection with.

The stairs are the items in their authors' order, whatever has been learned since. A right answer goes one step up and
anything else three steps down, which settles at 75% success (Kaernbach's weighted up-down method).
"""

import numpy as np
import pyarrow as pa

from eloledger_model.answers import first_skills
from eloledger_model.arrays import grown
from eloledger_model.bank import Bank, Choosing, Picks
from eloledger_model.calibration import RIGHT
from eloledger_model.keys import keys_of, tags_of, within
from eloledger_model.priors import level_difficulty
from eloledger_model.rating import rate
from eloledger_model.settings import Settings, rulebook
from eloledger_model.state import ANSWER, HIGHEST, LOWEST, RECENT, STAIRCASE, Array, Step
from eloledger_model.trial import Trial

STEPS, STEPS_DOWN, FIRST_STEP = 48, 3, 12
_MOST_VIEWS = 4096


class Staircase:
    """It holds for as long as no item is described anew. Learners must have one rating each, under `steady`."""

    def __init__(self, bank: Bank, described: pa.RecordBatch) -> None:
        """`described` is the catalog by slot. An item with no level and no difficulty is left off the stairs."""
        heights, keys = _heights(described), bank.items.keys
        self.slots = np.lexsort((keys["hash"], heights))[: np.count_nonzero(~np.isnan(heights))]
        self._bank, self._tags = bank, tags_of(keys)
        self._by_tag = np.argsort(self._tags[self.slots])
        self._sorted_tags = self._tags[self.slots[self._by_tag]]
        self._skills = keys_of(first_skills(described["skill_ids"]))
        self._option_counts = described["option_count"].fill_null(0).to_numpy()
        self._views: dict[tuple[str | None, str | None], Array] = {}

    def choose(
        self,
        trial: Trial,
        settings: Settings,
        learner_keys: Array,
        *,
        count: int = 1,
        skill: str | None = None,
        scale: str | None = None,
        seed: int = 0,
    ) -> Choosing:
        """As `Bank.choose`, which still serves the other arm, and any request that matches no item on the stairs."""
        ranks = self._ranks(skill, scale)
        climbs = trial.on_staircase(learner_keys) & bool(len(ranks) and count)
        others, climbers = np.flatnonzero(~climbs), np.flatnonzero(climbs)
        picks = yield from self._bank.choose(
            settings, learner_keys[others], count=count, skill=skill, scale=scale, seed=seed
        )
        picks = picks._replace(learner=others[picks.learner])
        if not len(climbers):
            return picks
        climbed = yield from self._climb(settings, learner_keys[climbers], ranks, min(count, len(ranks)))
        both = Picks(*map(np.append, picks, climbed._replace(learner=climbers[climbed.learner]), strict=True))
        order = np.argsort(both.learner, kind="stable")
        return Picks(*(column[order] for column in both))

    def _ranks(self, skill: str | None, scale: str | None) -> Array:
        if (skill, scale) not in self._views:
            if len(self._views) >= _MOST_VIEWS:
                self._views.clear()
            self._views[skill, scale] = np.flatnonzero(np.isin(self.slots, self._bank.matching(skill, scale)))
        return self._views[skill, scale]

    def _climb(self, settings: Settings, learner_keys: Array, ranks: Array, count: int) -> Choosing:
        learners, _ = yield learner_keys, learner_keys[:0]
        slots = self._around(self._aims(learners, ranks), learners, ranks, count).ravel()
        askers = np.arange(len(learners)).repeat(count)
        _, skills = yield learner_keys[:0], within(learner_keys[askers], self._skills[slots])
        chances = self._chances(settings, learners.take(askers), skills, slots)
        in_band = (chances >= LOWEST) & (chances <= HIGHEST)
        return Picks(askers, slots, chances, np.full(len(slots), STAIRCASE, np.int8), in_band)

    def _aims(self, learners: Array, ranks: Array) -> Array:
        """Where among `ranks` each learner's last answer leads. After an item off the stairs, they start anew."""
        last, step = learners["recent"][:, 0], max(round(len(ranks) / STEPS), 1)
        found = np.minimum(self._sorted_tags.searchsorted(last), len(self.slots) - 1)
        moves = np.where(learners["previous_outcome"] == RIGHT, step, -STEPS_DOWN * step)
        aims = np.clip(ranks.searchsorted(self._by_tag[found]) + moves, 0, len(ranks) - 1)
        placed = (learners["attempts"] > 0) & (self._sorted_tags[found] == last)
        return np.where(placed, aims, len(ranks) * FIRST_STEP // STEPS)

    def _around(self, aims: Array, learners: Array, ranks: Array, count: int) -> Array:
        """The slots nearest each aim, with those that the learner has just seen last."""
        width = min(2 * (count + RECENT) + 1, len(ranks))
        places = np.clip(aims - width // 2, 0, len(ranks) - width)[:, None] + np.arange(width)
        slots, recent = self.slots[ranks[places]], learners["recent"][:, None, : len(ranks) // 2]
        seen = (self._tags[slots][:, :, None] == recent).any(axis=2)
        order = np.argsort(abs(places - aims[:, None]) + width * seen, axis=1, kind="stable")
        return np.take_along_axis(slots, order[:, :count], axis=1)

    def _chances(self, settings: Settings, learners: Array, skills: Array, slots: Array) -> Array:
        """What the rule forecasts for each item, found by rating an answer to it on copies of the states."""
        answers = np.zeros(len(slots), ANSWER)
        answers["learner_slot"] = answers["skill_slot"] = answers["item_slot"] = np.arange(len(slots))
        answers["skill_tag"], answers["option_count"] = tags_of(self._skills[slots]), self._option_counts[slots]
        states = learners, grown(np.ascontiguousarray(skills), len(skills)), self._bank.items.states.take(slots)
        return np.asarray(rate(rulebook([settings]), answers, *states)[Step._fields.index("p_correct")])


def _heights(described: pa.RecordBatch) -> Array:
    """Each item's difficulty as its author gave it, or else its level's place, or else NaN."""
    given = described["difficulty"].to_numpy(zero_copy_only=False)
    return np.where(np.isnan(given), level_places(described["level"]), given)


def level_places(levels: pa.StringArray) -> Array:
    """Where each level would start in a bank that nobody has played, or NaN for no level."""
    coded, settings = levels.dictionary_encode(), Settings()
    names = coded.dictionary.to_pylist()
    places = pa.array([level_difficulty(settings, name, {}, names) for name in names], pa.float64())
    return np.asarray(places.take(coded.indices).to_numpy(zero_copy_only=False))
