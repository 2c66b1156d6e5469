"""The two published rules: `classic`, the design as written, and `math-garden` (Klinkenberg et al. 2011).

They differ in one thing. `classic` compares a timed score with the chance of success, and `math-garden` compares it
with the expected score.
"""

import math

from eloledger_model.compiled import formula
from eloledger_model.elementary import clip, logistic
from eloledger_model.score import expected_score, is_timed, signed_time_left_ms
from eloledger_model.settings import MATH_GARDEN
from eloledger_model.state import LOGITS_PER_POINT, Record, single_precision


@formula
def k_factor(constants: Record, earlier_attempts: int) -> float:
    return clip(constants.k_scale / max(earlier_attempts, 1), constants.k_min, constants.k_max)


@formula
def error_after(error: float, k: float, information: float) -> float:
    """The standard error after an Elo step, which removes a share of the old error and adds the answer's noise."""
    kept = 1 - k * information * LOGITS_PER_POINT
    return single_precision(math.sqrt(kept * kept * error * error + k * k * information))


@formula
def update(constants: Record, answer: Record, learner: Record, item: Record) -> tuple[float, float, float]:
    """Moves both states. Returns the learner's K, the item's K and the chance of success before the answer."""
    lead = (learner.rating - item.difficulty) * LOGITS_PER_POINT
    p_correct = logistic(lead)
    actual, expected = 1.0 if answer.correct else 0.0, p_correct
    if is_timed(answer):
        actual = (signed_time_left_ms(answer) / answer.time_limit_ms + 1) / 2
        if constants.rule == MATH_GARDEN:
            expected = (expected_score(lead) + 1) / 2
    k_learner, k_item = k_factor(constants, learner.attempts), k_factor(constants, item.attempts)
    learner.rating += k_learner * (actual - expected)
    item.difficulty -= k_item * (actual - expected)
    learner.error = error_after(learner.error, k_learner, p_correct * (1 - p_correct))
    item.error = error_after(item.error, k_item, p_correct * (1 - p_correct))
    learner.variance = learner.previous_level = 0.0  # Should `steady` take over, it starts again from the rating.
    return k_learner, k_item, p_correct
