"""The default rule. It keeps a learner at 75% success whatever their speed, on a scale that holds still.

The rating is Elo with a decaying K, and with stakes that rise with speed. It decides nothing else: items are chosen
by `forecast` and learned by `calibration`.
"""

from eloledger_model import forecast
from eloledger_model.calibration import RIGHT, UNUSABLE, WRONG, calibrate, doubt_of, weigh_conduct
from eloledger_model.classic import error_after, k_factor
from eloledger_model.compiled import formula
from eloledger_model.elementary import quick_logistic
from eloledger_model.forecast import HOPELESS_LEAD
from eloledger_model.score import expected_score, is_answered, is_timed
from eloledger_model.state import LOGITS_PER_POINT, Record

LEAST_HASTE_COST = 0.125
"""How much of the stake on speed a wrong answer carries when guessing cannot pay. More would reward stalling."""


@formula
def stake(constants: Record, answer: Record, success: bool, guess: float) -> float:
    """What the answer wins or loses. A guess is worth the same at any speed, and not answering costs the most."""
    if not is_timed(answer):
        return 1.0
    time_left = 1 - answer.response_time_ms / answer.time_limit_ms if is_answered(answer) else 1.0
    share = 1.0 if success else max(guess / (1 - guess), LEAST_HASTE_COST)
    return float(1 + constants.speed_weight * share * (time_left - 0.5))


@formula
def move_rating(constants: Record, answer: Record, learner: Record, difficulty: float, success: bool) -> float:
    """Compares the signed stake with its mean under the signed residual time model. Returns the learner's K."""
    lead, guess = (learner.rating - difficulty) * LOGITS_PER_POINT, forecast.guess_rate(answer.option_count)
    knows = quick_logistic(lead)
    p_correct, weight = forecast.with_guessing(knows, guess)
    expected = 2 * p_correct - 1
    if is_timed(answer):
        # coth(lead / 2) is 1 / (2 · knows − 1), which saves an exponential wherever the two terms do not cancel.
        mean_score = expected_score(lead / 2) if abs(lead) < 0.1 else 1 / (2 * knows - 1) - 2 / lead
        expected += constants.speed_weight * knows * mean_score / 2
    surprise = (stake(constants, answer, success, guess) * (1.0 if success else -1.0) - expected) / 2
    k = k_factor(constants, learner.attempts)
    if success or lead > HOPELESS_LEAD:  # A child who mashed for a week must be able to climb back.
        learner.rating += k * weight * surprise
    learner.error = error_after(learner.error, k, weight * weight * p_correct * (1 - p_correct))
    return k


@formula
def update(
    constants: Record, answer: Record, learner: Record, skill: Record, item: Record
) -> tuple[float, float, float]:
    """Moves all three states. Returns the learner's K, the item's K and the chance of success before the answer.

    The steps are in an order that lets the CPU overlap them.
    """
    forecast.start(constants, learner, skill)
    success = is_answered(answer) and bool(answer.correct)
    clean = not answer.response_time_ms < constants.rushed_ms
    difficulty, guess = item.difficulty, forecast.guess_rate(answer.option_count)
    level, variance = forecast.level_in(constants, learner, skill, answer.skill_tag), learner.variance + skill.variance
    outlook = forecast.outlook_of(learner, skill, answer.skill_tag, level, guess)
    lead = level + learner.form - difficulty * LOGITS_PER_POINT
    score, information = forecast.evidence(lead, variance + forecast.square_logits(item.error), guess, success)

    k_item = calibrate(constants, answer, learner, skill, item, level, success) if clean else 0.0
    p_correct = forecast.chance(outlook, difficulty)
    k_learner = move_rating(constants, answer, learner, difficulty, success)

    learner.previous_level, learner.previous_doubt = level + learner.correction, doubt_of(learner)
    learner.previous_difficulty, learner.previous_option_count = difficulty, answer.option_count
    learner.previous_skill_tag, learner.previous_selection = answer.skill_tag, answer.selection
    learner.previous_outcome = (RIGHT if success else WRONG) if clean else UNUSABLE
    weigh_conduct(learner, answer, success, p_correct)
    score = score if success or lead > HOPELESS_LEAD else 0.0
    forecast.learn(constants, learner, skill, score, information, success - p_correct)
    return k_learner, k_item, p_correct
