"""Measures a rule against known truth: success rates, the scale, cheating and new items. Figures are in logits.

The truth has no origin, so errors in difficulty are taken about their mean unless a study says otherwise.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from eloledger_model.priors import LEVEL_STEP
from eloledger_model.settings import Settings
from eloledger_model.state import POINTS_PER_LOGIT, Array
from eloledger_simulation.classroom import Classroom
from eloledger_simulation.population import PACES, Population


@dataclass(frozen=True)
class World:
    """`seats` learners play at once. Each leaves after `stay` attempts, and a new one takes the seat."""

    settings: Settings = field(default_factory=Settings)
    seed: int = 0
    seats: int = 1000
    stay: int = 1000
    items: int = 500
    paces: tuple[str, ...] = PACES
    growth_logits: float = 0.0
    option_count: int = 0
    skills: int = 1
    tagged: bool = True
    echoes: bool = True

    def population(self, rounds: int) -> Population:
        learners = self.seats * (rounds // self.stay + 2)
        kinds = {"option_count": self.option_count, "skills": self.skills}
        return Population(learners, self.items, self.seed, pace=self.paces, growth_logits=self.growth_logits, **kinds)

    def classroom(self, population: Population) -> Classroom:
        return Classroom(population, self.settings, tagged=self.tagged, seed=self.seed, echoes=self.echoes)

    def seated(self, rounds: int) -> Iterator[Array]:
        """Who plays in each round. The first learners leave early, at even intervals, so that ages mix."""
        seats = np.arange(self.seats)
        for turn in range(rounds):
            yield seats + self.seats * ((turn + seats * self.stay // self.seats) // self.stay)


class Cheat(NamedTuple):
    style: str
    when: str = "any"
    share: float = 1.0
    mash_time: float = 0.01


class Success(NamedTuple):
    overall: float
    early: float  # over attempts 21–100


class Scale(NamedTuple):
    slope: float  # of estimated on true difficulty, at the end
    drift: float  # the furthest that the mean difficulty gets from where it was after 1 M attempts, or half of them
    coverage: float  # of the items' 95% intervals, at the end


def success(world: World, attempts: int = 1000) -> dict[str, Success]:
    """For each pace, the success of a first cohort, on a bank that nobody has played."""
    room = world.classroom(world.population(0))
    learners = np.arange(world.seats)
    correct = np.array([room.play(learners).correct for _ in range(attempts)])
    by_pace = {pace: correct[:, room.population.paces[learners] == PACES.index(pace)] for pace in world.paces}
    return {pace: Success(float(rows.mean()), float(rows[20:100].mean())) for pace, rows in by_pace.items()}


def scale(world: World, attempts: int) -> Scale:
    rounds = attempts // world.seats
    room, means = world.classroom(world.population(rounds)), []
    for learners in world.seated(rounds):
        room.play(learners)
        means.append(room.errors_logits().mean())
    errors, later = room.errors_logits() - means[-1], np.array(means[min(rounds // 2, 1_000_000 // world.seats) :])
    slope = np.polyfit(room.population.difficulties, room.items["difficulty"], 1)[0]
    covered = abs(errors) <= 1.96 * room.items["error"] / POINTS_PER_LOGIT
    return Scale(float(slope), float(abs(later - later[0]).max()), float(covered.mean()))


def cheating_gains(world: World, cheats: list[Cheat], twins: int, attempts: int = 300) -> dict[Cheat, float]:
    """The mean rating of learners who cheat so, less that of honest twins, on a bank that others have settled."""
    groups = len(cheats) + 1
    population = replace(world, seats=world.seats + twins * groups).population(0)
    room, players = world.classroom(population), world.seats + np.arange(twins * groups).reshape(groups, twins)
    for truth in (population.first_abilities, population.paces):
        truth[players] = truth[players[0]]
    for cheat, learners in zip(cheats, players[1:], strict=True):
        population.cheat(learners, *cheat)
    for _ in range(attempts):
        room.play(np.arange(world.seats))
    settled = room.items.copy()
    for _ in range(attempts):
        room.play(players.ravel())
        room.items[:] = settled  # Otherwise so many cheats would be rated on a bank of their own making.
    honest, *others = room.ratings(players.ravel()).reshape(groups, twins).mean(axis=1) / POINTS_PER_LOGIT
    return {cheat: float(rating - honest) for cheat, rating in zip(cheats, others, strict=True)}


def easiest_moved(world: World, cheats: list[Cheat], attempts: int, honest_first: int = 0) -> dict[Cheat, float]:
    """How much harder the easiest tenth of the items end up if a fifth of the learners cheat so. Not centred."""
    rounds, first = (honest_first + attempts) // world.seats, honest_first // world.seats

    def easiest(cheat: Cheat) -> float:
        room = world.classroom(world.population(rounds))
        for turn, learners in enumerate(world.seated(rounds)):
            if turn == first:
                room.population.cheat(slice(None, None, 5), *cheat)
            room.play(learners)
        return float(room.errors_logits()[np.argsort(room.population.difficulties)[: world.items // 10]].mean())

    honest = easiest(Cheat("none"))
    return {cheat: easiest(cheat) - honest for cheat in cheats}


def new_items(world: World, warm_attempts: int, count: int, responses: int = 150) -> float:
    """The share of items, added a few at a time to a settled bank, that are within 0.3 after so many responses.

    Each is written for a random learner, halfway through their growth.
    """
    warm, few = warm_attempts // world.seats, world.items // 20
    wave_rounds = 2 * responses * world.items // world.seats
    rounds = warm + (math.ceil(count / few) + 10) * wave_rounds
    population = replace(world, items=world.items + count).population(rounds)
    numbers, errors = np.arange(world.items + count), np.full(world.items + count, np.nan)
    is_new = numbers >= world.items
    population.write_for(numbers[is_new], (population.first_abilities + population.growth / 2)[-count:])
    room = world.classroom(population)
    room.retire(withheld := is_new.copy())
    for turn, learners in enumerate(world.seated(rounds)):
        wave, within_wave = divmod(turn - warm, wave_rounds)
        if wave >= 0 and not within_wave and len(added := numbers[is_new][few * wave : few * (wave + 1)]):
            room.start(added, tagged=world.tagged)
            withheld[added] = False
            room.retire(withheld)
        room.play(learners)
        if (ripe := is_new & ~withheld & (room.items["attempts"] >= responses)).any():
            errors[ripe] = room.errors_logits()[ripe] - room.errors_logits()[~is_new].mean()
            room.retire(withheld := withheld | ripe)
        if not np.isnan(errors[is_new]).any():
            break
    return float(np.mean(abs(errors[is_new]) <= 0.3))  # An item that never gets its responses counts as a miss.


def mistagged(world: World, attempts: int) -> float:
    """Of a tenth of the items, tagged 3 logits too high or too low, the share that come halfway back."""
    rounds = attempts // world.seats
    population, shift = world.population(rounds), round(3 * POINTS_PER_LOGIT / LEVEL_STEP)
    levels, wrong = population.levels, np.arange(world.items) % 10 == 0
    upward = np.where(np.arange(world.items) % 20 == 0, levels + shift <= levels.max(), levels - shift < levels.min())
    levels[wrong] += np.where(upward, shift, -shift)[wrong]
    room = world.classroom(population)
    before = room.errors_logits() - room.errors_logits()[~wrong].mean()
    for learners in world.seated(rounds):
        room.play(learners)
    after = room.errors_logits() - room.errors_logits()[~wrong].mean()
    return float(np.mean(abs(after[wrong]) <= abs(before[wrong]) / 2))
