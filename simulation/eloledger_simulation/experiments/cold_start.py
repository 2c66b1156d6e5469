"""How many responses a new item needs before its difficulty can be trusted, with a level tag and without."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eloledger_model.settings import Settings
from eloledger_model.state import POINTS_PER_LOGIT, Array
from eloledger_simulation.casting import Cast
from eloledger_simulation.classroom import Classroom
from eloledger_simulation.experiments import Estimate, estimate, forget_between_sessions, seeds_of

RESPONSES = (0, 5, 10, 20, 30, 40, 50, 60, 80, 100, 125, 150, 200, 250, 300, 400, 500)
STARTS = {"tagged": True, "untagged": False}
CANNOT_SHOW = (
    "A simulation cannot show how good your authors' tags are, or how far real items depart from one difficulty for "
    "every learner. Expect real items to need more responses."
)
_NEW_SHARE, _AT_ONCE, _MOST_ROUNDS = 0.2, 100, 4000


@dataclass(frozen=True)
class Learning:
    responses_needed: int | None
    """The fewest of `responses` from which the trusted share is within the tolerance. None if none is enough."""
    responses_needed_interval: tuple[int | None, int | None]
    within_share: list[Estimate]
    error_points: list[Estimate]
    """The median absolute error."""
    starved_share: float
    """Of the new items, those that selection gave fewer responses than the last count. They count as they stood."""


@dataclass(frozen=True)
class ColdStartResult:
    scenario: str
    seeds: int
    rule: str
    trusted_within_points: float
    trusted_share: float
    responses: tuple[int, ...]
    starts: dict[str, Learning]
    cannot_show: str = CANNOT_SHOW


def compare(cast: Cast, settings: Settings, progress: Callable[[int, int], None]) -> ColdStartResult:
    goal, seeds, starts = cast.scenario.experiment, seeds_of(cast.scenario), {}
    for name, tagged in STARTS.items():
        runs = []
        for seed in seeds:
            runs.append(_run(cast, settings, seed, tagged))
            progress(1, len(STARTS) * len(seeds))
        errors = [abs(errors) for errors, _ in runs]
        within = list(map(estimate, np.transpose([(it <= goal.trusted_within_points).mean(axis=1) for it in errors])))
        needed, latest, soonest = (_first_lasting(shares >= goal.trusted_share) for shares in np.transpose(within))
        typical = list(map(estimate, np.transpose([np.median(it, axis=1) for it in errors])))
        starved = np.mean([share for _, share in runs])
        starts[name] = Learning(needed, (soonest, latest), within, typical, float(starved))
    trusted = goal.trusted_within_points, goal.trusted_share
    return ColdStartResult(cast.scenario.name, len(seeds), settings.rule, *trusted, RESPONSES, starts)


def _run(cast: Cast, settings: Settings, seed: int, tagged: bool) -> tuple[Array, float]:
    """Each new item's error in points at each count of responses, and the share that never reach the last count."""
    size, random = cast.scenario.experiment, np.random.default_rng([seed, 5])
    population = cast.population(size.learners, seed)
    room, everyone = Classroom(population, settings, seed=seed), np.arange(size.learners)

    def play(turn: int, learners: Array) -> None:
        forget_between_sessions(cast.scenario, population, turn)
        room.play(learners)

    # New items are written for the learners that there are, so they are drawn from those that suit one.
    suited = np.quantile(population.first_abilities + population.growth / 2, [0.05, 0.95]) - POINTS_PER_LOGIT
    unsuited = (population.difficulties < suited[0]) | (population.difficulties > suited[1])
    shuffled = np.lexsort((random.random(cast.items), unsuited))
    new = shuffled[: max(min(round(_NEW_SHARE * (~unsuited).sum()), 60), 1)]
    room.retire(is_new := np.isin(np.arange(cast.items), new))
    for turn in range(size.attempts_per_learner):
        play(turn, everyone)
    room.start(new, tagged=tagged)
    room.retire(np.zeros_like(is_new))
    errors, wanted = np.full((len(RESPONSES), len(new)), np.nan), np.array(RESPONSES)[:, None]
    for turn in range(_MOST_ROUNDS):
        everything, responses = room.errors_logits() * POINTS_PER_LOGIT, room.items["attempts"]
        now = everything[new] - np.average(everything[~is_new], weights=responses[~is_new])  # The truth has no origin.
        errors = np.where(np.isnan(errors) & (responses[new] >= wanted), now, errors)
        if not np.isnan(errors).any():
            break
        play(turn, random.choice(everyone, min(_AT_ONCE, size.learners), replace=False))
    return np.where(np.isnan(errors), now, errors), float(np.isnan(errors[-1]).mean())


def _first_lasting(enough: Array) -> int | None:
    lasting = np.logical_and.accumulate(enough[::-1])[::-1]
    return RESPONSES[int(lasting.argmax())] if lasting.any() else None
