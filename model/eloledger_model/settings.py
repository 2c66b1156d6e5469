"""A ledger's rule and constants, as people write them and as kernels read them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from eloledger_model.errors import InputError
from eloledger_model.state import ORIGIN, POINTS_PER_LOGIT, Array, record

RULES = ("classic", "math-garden")
CLASSIC, MATH_GARDEN = range(len(RULES))
DEFAULT_RULE = "math-garden"
RATING_PER = ("learner", "domain", "skill")


class Constant(NamedTuple):
    default: float
    lowest: float
    highest: float


_ELO = {
    "start_rating": Constant(ORIGIN, -10_000, 10_000),
    "start_difficulty": Constant(ORIGIN, -10_000, 10_000),
    "k_scale": Constant(11.25 * POINTS_PER_LOGIT, 0, 1e6),
    "k_min": Constant(0.075 * POINTS_PER_LOGIT, 0, 2000),
    "k_max": Constant(0.75 * POINTS_PER_LOGIT, 0, 2000),
}
CONSTANTS: dict[str, dict[str, Constant]] = {"classic": _ELO, "math-garden": _ELO}

RULEBOOK = record(rule="i8", **{name: "f8" for constants in CONSTANTS.values() for name in constants})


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
        for name, value in self.constants.items():
            if name not in known:
                raise InputError(f"The rule {self.rule} has no constant {name!r}. It has {', '.join(known)}.")
            _, lowest, highest = known[name]
            if not (isinstance(value, int | float) and math.isfinite(value) and lowest <= value <= highest):
                raise InputError(f"{name} is {value!r}, but must be a number from {lowest:g} to {highest:g}.")
        complete = {name: float(self.constants.get(name, constant.default)) for name, constant in known.items()}
        object.__setattr__(self, "constants", complete)


def rulebook(versions: Sequence[Settings]) -> Array:
    """One record for each rule version, which an answer's `rule_version` indexes."""
    book = np.zeros(len(versions), RULEBOOK)
    for page, settings in zip(book, versions, strict=True):
        page["rule"] = RULES.index(settings.rule)
        for name, value in settings.constants.items():
            page[name] = value
    return book
