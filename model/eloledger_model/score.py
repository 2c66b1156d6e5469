"""The High Speed High Stakes score (Maris & van der Maas 2012), which every rule shares."""

import math

from eloledger_model.compiled import formula
from eloledger_model.elementary import exp
from eloledger_model.state import Record


@formula
def is_timed(answer: Record) -> bool:
    return not (math.isnan(answer.response_time_ms) or math.isnan(answer.time_limit_ms))


@formula
def is_answered(answer: Record) -> bool:
    """Whether the learner gave an answer of their own, in time."""
    return not (answer.hint_used or answer.gave_up or answer.response_time_ms >= answer.time_limit_ms)


@formula
def signed_time_left_ms(answer: Record) -> float:
    """The time that was left, counted against a wrong answer."""
    left_ms: float = max(answer.time_limit_ms - answer.response_time_ms, 0.0)
    return left_ms if answer.correct else 0.0 - left_ms


@formula
def raw_score(answer: Record) -> float:
    """a · (d − rt) · (2·correct − 1) in seconds, or NaN if untimed."""
    return answer.discrimination * signed_time_left_ms(answer) / 1000 if is_timed(answer) else math.nan


@formula
def expected_score(lead: float) -> float:
    """coth δ − 1/δ: the mean score, from −1 to 1, of a learner who is δ logits above the item."""
    if abs(lead) < 0.05:  # The two terms cancel here, so use the series.
        square = lead * lead
        return lead * (1 / 3 - square * (1 / 45 - square * (2 / 945)))
    return 1 + 2 / (exp(2 * lead) - 1) - 1 / lead
