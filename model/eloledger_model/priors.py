"""Where an item starts before anyone has answered it, and when a rating is still provisional."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from eloledger_model.settings import Settings
from eloledger_model.state import POINTS_PER_LOGIT

PROVISIONAL_LEARNER_ERROR = 0.5 * POINTS_PER_LOGIT
PROVISIONAL_ITEM_ERROR = 0.3 * POINTS_PER_LOGIT
"""A rating or a difficulty is provisional while its standard error is above this many points."""

LEVEL_STEP = 0.75 * POINTS_PER_LOGIT
WIDEST_LEVELS = 8 * POINTS_PER_LOGIT
_NUMBERED = re.compile(r"\D*?((?<!\w)-)?(\d{1,9}(?:\.\d+)?)\D*")
_NAMED = {"very easy": -2, "easy": -1, "medium": 0, "hard": 1, "very hard": 2}


def prior_error(settings: Settings, given_difficulty: bool) -> float:
    """The standard error of an item that starts at its author's difficulty, or else at its level's."""
    return float(np.float32(POINTS_PER_LOGIT * (0.75 if given_difficulty else 0.8)))


def level_difficulty(settings: Settings, level: str, means: Mapping[str, float], levels: Collection[str]) -> float:
    """Where a new item of this level starts.

    `means` has the mean difficulty of each level that has rated items, and `levels` is every level in the catalog.
    A level without a mean is placed by its number ("3", "grade 3") or name ("easy"): between the levels that have
    one, or else a step a level from the nearest of them, or else around the starting difficulty.
    """
    if level in means:
        return means[level]
    start, position = settings.constants["start_difficulty"], _position(level)
    if position is None:
        return start
    order = sorted({found for name in (level, *levels, *means) if (found := _position(name)) is not None})
    step = min(LEVEL_STEP, WIDEST_LEVELS / len(order))
    known = sorted((order.index(found), mean) for name, mean in means.items() if (found := _position(name)) is not None)
    middle = [((len(order) - 1) / 2, start)]
    ranks, difficulties = np.transpose(known) if known else np.transpose(middle)
    rank = order.index(position)
    beyond = rank - min(max(rank, ranks[0]), ranks[-1])
    return float(np.interp(rank, ranks, difficulties) + step * beyond)


def _position(level: str) -> float | None:
    if match := _NUMBERED.fullmatch(level):
        return float((match[1] or "") + match[2])
    return _NAMED.get(level.strip().lower())
