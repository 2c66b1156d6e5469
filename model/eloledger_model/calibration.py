"""How `steady` learns difficulties without stretching the scale, and without believing those who are not trying.

Updating an item against the level that it was chosen for feeds that level's error back into the bank. So only a young
item, or one that someone else chose, is updated that way. A settled item is compared with the learner's previous one,
when both were chosen blind to both outcomes. If just one was answered correctly, the odds of which it was depend on
the two difficulties and not on the learner (the conditional likelihood of Rasch's model).
"""

import math

from eloledger_model.compiled import formula
from eloledger_model.elementary import clip, log, quick_exp, quick_logistic
from eloledger_model.forecast import continues, evidence, follows_probe, guess_rate, square_logits
from eloledger_model.score import is_answered, is_timed
from eloledger_model.state import LOGITS_PER_POINT, POINTS_PER_LOGIT, PROBE, TARGET, Record, single_precision

UNKNOWN_ERROR = 0.81 * POINTS_PER_LOGIT
"""Above this, less is known of an item than a level tag would say."""

YOUNG_ERROR = 0.21 * POINTS_PER_LOGIT
SETTLED_VARIANCE = 0.035
ASSIGNED_VARIANCE = 0.01
"""Where an item's variance, in square logits, comes to rest: when the engine chooses it, and when others do."""

INDEPENDENCE = 0.8
"""The share of an answer's information that is new. The rest repeats errors that learners and items share."""

PAIR_GAIN = 2.0
"""With a gain of twice the variance, an item's actual scatter matches its stated error."""

OFFSET_SHRINKAGE, CORRECTION_SHARE = 0.4, 0.8
"""Levels scatter more than abilities do, which would stretch young items apart, and they lag behind growth."""

FIRST_DOUBT, LEAST_DOUBT, MOST_DOUBT = 1.5, -4.0, 8.0
UNUSABLE, WRONG, RIGHT = 0, 1, 2


@formula
def doubt_of(learner: Record) -> float:
    """Below zero once a learner has shown that they are trying."""
    return float(FIRST_DOUBT + learner.doubt + max(learner.haste - 1.5, 0.0))


@formula
def is_established(learner: Record) -> bool:
    """Whether a learner is trusted, and past the first rush of improvement that their forecast lags behind."""
    return bool(learner.attempts >= 200 and doubt_of(learner) < 0)


@formula
def weigh_conduct(learner: Record, answer: Record, success: bool, p_correct: float) -> None:
    """Gathers four signs of not trying. Only later answers are weighed by them, which biases no item."""
    doubt, guess = learner.doubt, guess_rate(answer.option_count)
    if answer.selection == PROBE:  # Doing much the same, however easy or hard the item is.
        careless = (p_correct + TARGET) / 2
        doubt += log(careless / p_correct if success else (1 - careless) / max(1 - p_correct, 1e-9))
    elif answer.selection:  # Staying below the target, however far the items are eased. Lucky guesses blur this.
        doubt += 0.55 * (1 - guess) * (max(p_correct, TARGET) - success)
    if answer.selection and not is_answered(answer):  # Passing, where the forecast counts on a guess.
        doubt += 0.3 * guess
    learner.doubt = clip(doubt, LEAST_DOUBT - FIRST_DOUBT, MOST_DOUBT - FIRST_DOUBT)
    if is_timed(answer):  # Being wrong at well over their own speed.
        time_used = min(answer.response_time_ms / answer.time_limit_ms, 1.0)
        if time_used < 0.4 * learner.pace:
            learner.haste = clip(learner.haste + (-0.175 if success else 0.7), 0.0, MOST_DOUBT)
        learner.haste *= 0.995
        if success:
            learner.pace += (0.1 if learner.pace else 1.0) * (time_used - learner.pace)


@formula
def calibrate(
    constants: Record, answer: Record, learner: Record, skill: Record, item: Record, level: float, success: bool
) -> float:
    """Moves an item by a clean answer, from a learner at this `level` in its skill. Returns the item's K."""
    item_variance = square_logits(item.error)
    if not answer.selection or item.error > YOUNG_ERROR:
        variance = learner.variance + skill.variance
        lead, guess = level - item.difficulty * LOGITS_PER_POINT, guess_rate(answer.option_count)
        if answer.selection:
            lead += CORRECTION_SHARE * learner.correction - OFFSET_SHRINKAGE * skill.offset
            doubt = doubt_of(learner) + (_sunk_doubt(constants, learner, skill) if item.error > UNKNOWN_ERROR else 0.0)
            # The better an item is known, the surer we must be of an answer before it may move it.
            trust, floor = item_variance / (item_variance + _square_bias(doubt, variance, lead, guess)), 0.0
            settling = math.sqrt(math.sqrt(trust))  # A doubtful answer leaves more room for later ones to undo it.
        else:
            trust, floor, settling = quick_logistic(12 - 3 * learner.haste), ASSIGNED_VARIANCE, 1.0
        score, information = evidence(lead, variance, guess, success)
        information, gain = information * settling, 1.0
    elif _is_telling_pair(learner, answer, success):
        score, information = _pair_evidence(learner, answer, item, success)
        trust, floor, gain = quick_logistic(-3 * learner.previous_doubt), SETTLED_VARIANCE, PAIR_GAIN
    else:
        return 0.0
    information *= trust * INDEPENDENCE
    item_variance = (item_variance + information * floor * floor) / (1 + information * item_variance)
    k_factor: float = constants.item_gain * gain * trust * item_variance * POINTS_PER_LOGIT
    item.difficulty -= k_factor * score
    item.error = single_precision(math.sqrt(item_variance) * POINTS_PER_LOGIT)
    return k_factor


@formula
def _sunk_doubt(constants: Record, learner: Record, skill: Record) -> float:
    """Among unknown items the signs of not trying cannot show, and a learner who is not trying merely sinks."""
    return 4 * clip(constants.start_rating * LOGITS_PER_POINT + 0.35 - learner.ability - skill.offset, 0.0, 1.0)


@formula
def _square_bias(doubt: float, variance: float, lead: float, guess: float) -> float:
    """How far such answers could mislead an item, however many there were: by an unsure level, or by slips.

    The rarer an honest miss, the more of the misses are slips. So an easy probe tests a doubted learner, not the item.
    """
    rarity = max((1 - TARGET) * (1 + quick_exp(lead)) / (1 - guess), 1.0)  # of a miss, against one at the target
    return 12 * variance * variance + 0.002 * quick_exp(3 * doubt) * (rarity * rarity) * (rarity * rarity)


@formula
def _is_telling_pair(learner: Record, answer: Record, success: bool) -> bool:
    probing = answer.selection == PROBE and continues(learner, answer.skill_tag)
    chosen_blind = probing or follows_probe(learner, answer.skill_tag)
    return chosen_blind and bool(learner.previous_outcome == (WRONG if success else RIGHT))


@formula
def _pair_evidence(learner: Record, answer: Record, item: Record, success: bool) -> tuple[float, float]:
    """The learner's level cancels out for typed items, and enters only through guessing for the others."""
    knew = quick_logistic(learner.previous_level - learner.previous_difficulty * LOGITS_PER_POINT)
    knows = quick_logistic(learner.previous_level - item.difficulty * LOGITS_PER_POINT)
    first = knew + guess_rate(learner.previous_option_count) * (1 - knew)
    second = knows + guess_rate(answer.option_count) * (1 - knows)
    expected = second * (1 - first) / max(second * (1 - first) + first * (1 - second), 1e-300)
    # The weight is the same in either order, so that the items' pushes on each other cancel and the bank stays put.
    square_weight = knew / first * (knows / second)
    return math.sqrt(square_weight) * (success - expected), square_weight * expected * (1 - expected)
