"""Seeded learners and items whose true abilities and difficulties are known. All are in Elo points."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_ledger.schema import CATALOG
from eloledger_model.errors import InputError
from eloledger_model.priors import LEVEL_STEP
from eloledger_model.state import ORIGIN, POINTS_PER_LOGIT, TARGET, Array

PACES = ("model", "fast", "slow")
"""Model learners follow the signed residual time model. The others use about 20% and 60% of the limit."""

CHEATS = ("none", "mash", "timeout", "hint", "stall")
"""Guess at random; wait the item out; take a hint; or hold an answer back until the last moment."""

MOMENTS = ("any", "unsure", "stuck")
"""When a learner is tempted: on any item; more often the harder it is; or just when they do not know the answer."""

_SUITED_LOGITS = (-3.5, 4.5)
"""Items are spread evenly over the abilities that they give a 75% chance."""

_LEVELS = 12
_TAG_NOISE_LOGITS = 0.5
_PRACTICE_TO_GROW = 300


class Population:
    """Every array may be edited, to mix kinds of learner or to plant an item."""

    def __init__(
        self,
        learners: int,
        items: int,
        seed: int = 0,
        *,
        pace: str | Sequence[str] = "model",
        growth_logits: float = 0.0,
        option_count: int = 0,
        skills: int = 1,
    ) -> None:
        """Several paces are dealt out in turn. Learners gain half of `growth_logits` in their first 300 answers."""
        self._random = random = np.random.default_rng(seed)
        self.learner_ids, self.item_ids = _ids("learner", learners), _ids("item", items)
        self.time_limits_ms = random.choice([10_000.0, 20_000.0, 30_000.0], items)
        self.option_counts = np.full(items, option_count, np.int16)
        self.difficulties, self.levels = np.zeros(items), np.zeros(items, np.int64)
        self.write_for(np.arange(items), ORIGIN + POINTS_PER_LOGIT * random.uniform(*_SUITED_LOGITS, items))
        self.skills = np.arange(items) % skills
        self.first_abilities = ORIGIN + POINTS_PER_LOGIT * random.normal(0, 1, learners)
        self.growth = np.full(learners, growth_logits * POINTS_PER_LOGIT)
        self.practice = np.zeros(learners, np.int64)
        self.paces = np.resize([_code(PACES, name) for name in ([pace] if isinstance(pace, str) else pace)], learners)
        self.cheats, self.moments = np.zeros((2, learners), np.int8)
        self.cheat_shares, self.mash_times = np.zeros(learners), np.zeros(learners)

    @property
    def abilities(self) -> Array:
        """Each learner's ability now."""
        return self._abilities(slice(None))

    @property
    def catalog(self) -> pa.Table:
        """What an author would say of the items, with level tags that are about half a logit out."""
        size = len(self.item_ids)
        skill_ids = _ids("skill", int(self.skills.max(initial=0)) + 1).take(self.skills)
        columns = {
            "item_id": self.item_ids,
            "skill_ids": pa.ListArray.from_arrays(np.arange(size + 1, dtype=np.int32), skill_ids),
            "level": pa.array(self.levels).cast(pa.string()),
            "time_limit_ms": self.time_limits_ms,
            "option_count": pa.array(self.option_counts, mask=self.option_counts == 0),
        }
        return pa.table([columns.get(field.name, pa.nulls(size, field.type)) for field in CATALOG], schema=CATALOG)

    def write_for(self, items: Array, abilities: Array) -> None:
        """Makes each item give the ability beside it a 75% chance, and tags it afresh."""
        options = self.option_counts[items]
        guess = (options > 0) / np.maximum(options, 1)
        self.difficulties[items] = abilities - POINTS_PER_LOGIT * np.log((TARGET - guess) / (1 - TARGET))
        seems = self._random.normal(self.difficulties[items] - ORIGIN, _TAG_NOISE_LOGITS * POINTS_PER_LOGIT)
        self.levels[items] = np.clip(np.ceil(seems / LEVEL_STEP + _LEVELS / 2), 1, _LEVELS)

    def cheat(
        self, learners: Array | slice, style: str, when: str = "any", share: float = 1, mash_time: float = 0.01
    ) -> None:
        """These learners cheat at a share of such moments. Mashing takes `mash_time` of the limit."""
        self.cheats[learners], self.moments[learners] = _code(CHEATS, style), _code(MOMENTS, when)
        self.cheat_shares[learners], self.mash_times[learners] = share, mash_time

    def answer(self, learners: Array, items: Array) -> dict[str, Array]:
        """How each learner answers the item beside them, as columns of attempts. It counts as practice."""
        lead = (self._abilities(learners) - self.difficulties[items]) / POINTS_PER_LOGIT
        np.add.at(self.practice, learners, 1)
        chance = 1 / (1 + np.exp(-lead))
        luck, knack = self._random.random((2, len(lead)))
        options = self.option_counts[items]
        lucky, knows = (options > 0) & (luck * options < 1), knack < chance
        time = self._time_used(self.paces[learners], np.where(knows, lead, -lead))
        correct, hint_used = knows | lucky, np.zeros(len(lead), np.bool_)
        if (styles := self.cheats[learners]).any():
            will, doubt = self._random.random((2, len(lead)))
            tempted = np.choose(self.moments[learners], [True, doubt > chance, ~knows])
            cheats = tempted & (will < self.cheat_shares[learners])
            _, mash, timeout, hint_used, stall = (cheats & (styles == code) for code in range(len(CHEATS)))
            correct = np.select([mash, timeout, hint_used], [lucky, False, True], correct)
            time = np.select([mash, timeout, stall], [self.mash_times[learners], 1.0, np.maximum(time, 0.97)], time)
        limits_ms = self.time_limits_ms[items]
        return {
            "correct": correct,
            "response_time_ms": np.floor(time * limits_ms),
            "time_limit_ms": limits_ms,
            "hint_used": hint_used,
        }

    def _abilities(self, learners: Array | slice) -> Array:
        practice = self.practice[learners]
        gained = self.growth[learners] * practice / (practice + _PRACTICE_TO_GROW)
        return np.asarray(self.first_abilities[learners] + gained)

    def _time_used(self, paces: Array, signed_lead: Array) -> Array:
        """The share of the limit that each answer takes."""
        # In the signed residual time model, the time left has a density proportional to exp(signed lead · left).
        rate = np.where(abs(signed_lead) < 1e-9, 1e-9, signed_lead)
        time: Array = 1 - np.log1p(self._random.random(len(rate)) * np.expm1(rate)) / rate
        for pace, shape in (("fast", (4, 16)), ("slow", (12, 8))):
            rows = np.flatnonzero(paces == PACES.index(pace))
            time[rows] = self._random.beta(*shape, len(rows))
        return time


def _ids(kind: str, count: int) -> pa.StringArray:
    return pc.binary_join_element_wise(kind, pa.array(np.arange(count)).cast(pa.string()), "-")


def _code(names: tuple[str, ...], name: str) -> int:
    if name not in names:
        raise InputError(f"{name!r} is not one of {', '.join(names)}.")
    return names.index(name)
