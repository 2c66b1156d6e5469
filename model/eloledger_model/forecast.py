"""How `steady` forecasts an answer: from accuracy alone, so that no way of pacing oneself changes what is served.

A learner's level in a skill, in logits, is their ability, plus their offset in that skill, less the skill's novelty.
Ability and offset are Kalman filters. On top come form, which follows the last few answers, and a correction, which
soaks up whatever the rest keeps getting wrong: for a child who is improving fast, say.
"""

import math
from typing import NamedTuple

from eloledger_model.compiled import formula
from eloledger_model.elementary import clip, log, logistic, quick_logistic
from eloledger_model.settings import SKILL_BUCKETS
from eloledger_model.state import LOGITS_PER_POINT, POINTS_PER_LOGIT, PROBE, Record

CORRECTION_GAIN = 0.02
LEAST_WEIGHT = 0.3
HOPELESS_LEAD = -5.0


class Outlook(NamedTuple):
    """A learner's chance of success, as a curve over difficulty."""

    level: float  # in points
    slope: float  # in logits a point
    guess: float


@formula
def chance(outlook: Outlook, difficulty: float) -> float:
    return outlook.guess + (1 - outlook.guess) * logistic((outlook.level - difficulty) * outlook.slope)


@formula
def difficulty_at(outlook: Outlook, p_correct: float) -> float:
    return outlook.level - log((p_correct - outlook.guess) / (1 - p_correct)) / outlook.slope


@formula
def guess_rate(option_count: int) -> float:
    return 1 / int(option_count) if option_count > 1 else 0.0


@formula
def flattening(variance: float) -> float:
    """Averaged over an uncertain lead, the logistic curve is flatter by this factor (MacKay 1992)."""
    return 1 / math.sqrt(1 + variance * (math.pi / 8))


@formula
def square_logits(points: float) -> float:
    logits = points * LOGITS_PER_POINT
    return logits * logits


@formula
def with_guessing(knows: float, guess: float) -> tuple[float, float]:
    """The chance of success, and the answer's weight. A lucky guess says little, but never nothing."""
    if not guess:
        return knows, 1.0
    p_correct = guess + (1 - guess) * knows
    return p_correct, max(knows / p_correct, LEAST_WEIGHT)


@formula
def evidence(lead: float, variance: float, guess: float, success: bool) -> tuple[float, float]:
    """The score and the Fisher information that an answer gives about an uncertain lead."""
    slope = flattening(variance)
    p_correct, weight = with_guessing(quick_logistic(slope * lead), guess)
    weight *= slope
    return weight * (success - p_correct), weight * weight * p_correct * (1 - p_correct)


@formula
def start(constants: Record, learner: Record, skill: Record) -> None:
    """A learner who is new, or comes from another rule, starts from their rating."""
    if learner.variance == 0:
        learner.ability = learner.rating * LOGITS_PER_POINT
        learner.variance = square_logits(learner.error if learner.attempts else constants.ability_error)
    if skill.variance == 0:
        skill.variance = square_logits(constants.skill_error)


@formula
def level_in(constants: Record, learner: Record, skill: Record, skill_tag: int) -> float:
    bucket = int(skill_tag) % SKILL_BUCKETS
    while constants.skill_tags[bucket] != 0 and constants.skill_tags[bucket] != skill_tag:
        bucket = (bucket + 1) % SKILL_BUCKETS
    still_new = constants.novelty_attempts / (constants.novelty_attempts + skill.attempts)
    shift = constants.skill_offsets[bucket] - (constants.novelty + constants.skill_novelties[bucket]) * still_new
    return float(learner.ability + skill.offset + shift * LOGITS_PER_POINT)


@formula
def continues(learner: Record, skill_tag: int) -> bool:
    """Whether the learner's previous answer was in this skill, and under this rule."""
    return bool(learner.previous_level != 0 and learner.previous_skill_tag == skill_tag)


@formula
def follows_probe(learner: Record, skill_tag: int) -> bool:
    return continues(learner, skill_tag) and bool(learner.previous_selection == PROBE)


@formula
def outlook_of(learner: Record, skill: Record, skill_tag: int, level: float, guess: float) -> Outlook:
    """A probe's outcome waits one answer before it counts here, so that the next item is chosen blind to it."""
    level = learner.previous_level if follows_probe(learner, skill_tag) else level + learner.form + learner.correction
    return Outlook(level * POINTS_PER_LOGIT, flattening(learner.variance + skill.variance) * LOGITS_PER_POINT, guess)


@formula
def learn(constants: Record, learner: Record, skill: Record, score: float, information: float, miss: float) -> None:
    """Moves the forecast by an answer's evidence. `miss` is the outcome less its forecast."""
    learner.ability += learner.variance * score
    skill.offset += skill.variance * score
    learner.form = learner.form * (1 - constants.form_decay) + constants.form_gain * LOGITS_PER_POINT * score
    learner.correction = clip(learner.correction + CORRECTION_GAIN * miss, -1.0, 1.0)
    # Only the sum of the two is observed. Shrinking each by itself would leave that sum too jumpy.
    skill.variance /= 1 + (skill.variance + learner.variance) * information
    learner.variance = learner.variance / (1 + learner.variance * information) + square_logits(constants.ability_drift)
