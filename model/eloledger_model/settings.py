"""A ledger's rule and constants, as people write them and as kernels read them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from eloledger_model.errors import InputError
from eloledger_model.keys import keys_of, tags_of
from eloledger_model.state import ORIGIN, POINTS_PER_LOGIT, Array, record

RULES = ("classic", "math-garden", "steady")
CLASSIC, MATH_GARDEN, STEADY = range(len(RULES))
DEFAULT_RULE = "steady"
RATING_PER = ("learner", "domain", "skill")


class Constant(NamedTuple):
    default: float
    lowest: float
    highest: float

    def clipped(self, value: float) -> float:
        return min(max(value, self.lowest), self.highest)


_ELO = {
    "start_rating": Constant(ORIGIN, -10_000, 10_000),
    "start_difficulty": Constant(ORIGIN, -10_000, 10_000),
    "k_scale": Constant(11.25 * POINTS_PER_LOGIT, 0, 1e6),
    "k_min": Constant(0.075 * POINTS_PER_LOGIT, 0, 2000),
    "k_max": Constant(0.75 * POINTS_PER_LOGIT, 0, 2000),
}
_STEADY = _ELO | {
    "k_scale": Constant(7.5 * POINTS_PER_LOGIT, 0, 1e6),
    "k_max": Constant(POINTS_PER_LOGIT, 0, 2000),
    "speed_weight": Constant(0.8, 0, 2),
    "ability_error": Constant(190, 1, 1000),
    "ability_drift": Constant(6, 0, 100),
    "skill_error": Constant(125, 1, 1000),
    "novelty": Constant(175, -1000, 2000),
    "novelty_attempts": Constant(2, 0.1, 1000),
    "form_gain": Constant(70, 0, 400),
    "form_decay": Constant(0.3, 0.01, 1),
    "item_error": Constant(400, 1, 1000),
    "item_gain": Constant(0.9, 0, 4),
    "rushed_ms": Constant(300, 0, 60_000),
    "probe_share": Constant(0.135, 0, 1),
}
CONSTANTS: dict[str, dict[str, Constant]] = {"classic": _ELO, "math-garden": _ELO, "steady": _STEADY}

PER_SKILL = {"offset": "skill_offsets", "novelty": "skill_novelties"}
"""`steady` also takes constants such as `offset:fractions`, which add points in that one skill."""

MOST_SKILLS = 512
SKILL_BUCKETS = 2 * MOST_SKILLS
IN_ONE_SKILL = Constant(0, -2000, 2000)

RULEBOOK = record(
    rule="i8",
    **dict.fromkeys(_STEADY, "f8"),
    skill_tags=("u4", SKILL_BUCKETS),  # A hash table, with the two below as its values.
    **dict.fromkeys(PER_SKILL.values(), ("f8", SKILL_BUCKETS)),
)


@dataclass(frozen=True)
class Settings:
    """A rule with every one of its constants. Those left out take their defaults."""

    rule: str = DEFAULT_RULE
    constants: Mapping[str, float] = field(default_factory=dict)
    rating_per: str = "learner"

    def __post_init__(self) -> None:
        if self.rule not in RULES:
            raise InputError(f"There is no rule {self.rule!r}. The rules are {', '.join(RULES)}.")
        if self.rating_per not in RATING_PER:
            raise InputError(f"rating_per is {self.rating_per!r}, but must be one of {', '.join(RATING_PER)}.")
        known = CONSTANTS[self.rule]
        in_skills = _in_skills(self.constants) if self.rule == "steady" else {}
        if len(set(in_skills.values())) > MOST_SKILLS:
            raise InputError(f"At most {MOST_SKILLS} skills can have constants of their own.")
        for name, value in self.constants.items():
            if name not in known and name not in in_skills:
                raise InputError(f"The rule {self.rule} has no constant {name!r}. It has {', '.join(known)}.")
            _, lowest, highest = known.get(name, IN_ONE_SKILL)
            if isinstance(value, bool) or not (
                isinstance(value, int | float | np.number) and lowest <= value <= highest
            ):
                raise InputError(f"{name} is {value!r}, but must be a number from {lowest:g} to {highest:g}.")
        complete = {name: constant.default for name, constant in known.items()} | dict(self.constants)
        if complete["k_min"] > complete["k_max"]:
            raise InputError(f"k_min is {complete['k_min']:g}, which is above k_max, {complete['k_max']:g}.")
        object.__setattr__(self, "constants", {name: float(value) for name, value in complete.items()})


def rulebook(versions: Sequence[Settings]) -> Array:
    """One record for each rule version, which an answer's `rule_version` indexes."""
    book = np.zeros(len(versions), RULEBOOK)
    for page, settings in zip(book, versions, strict=True):
        page["rule"] = RULES.index(settings.rule)
        for name in CONSTANTS[settings.rule]:
            page[name] = settings.constants[name]
        if in_skills := _in_skills(settings.constants):
            tags = page["skill_tags"]
            for name, tag in zip(in_skills, tags_of(keys_of(pa.array(in_skills.values()))).tolist(), strict=True):
                bucket = tag % SKILL_BUCKETS
                while tags[bucket] not in (0, tag):
                    bucket = (bucket + 1) % SKILL_BUCKETS
                tags[bucket], page[PER_SKILL[name.partition(":")[0]]][bucket] = tag, settings.constants[name]
    return book


def _in_skills(constants: Mapping[str, float]) -> dict[str, str]:
    """The skill that each per-skill constant is for."""
    parts = {name: str(name).partition(":") for name in constants}
    return {name: skill for name, (kind, _, skill) in parts.items() if kind in PER_SKILL and skill}
