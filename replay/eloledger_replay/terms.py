"""The terms of each stored step: under every rule, a rating's change is K × weight × (score − expected).

They are for people to read, and are worked out from the row alone. No rating depends on them, so they use numpy and
spare the reader the wait for a kernel.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from eloledger_model.forecast import HOPELESS_LEAD, LEAST_WEIGHT
from eloledger_model.settings import Settings
from eloledger_model.state import LOGITS_PER_POINT, Array
from eloledger_model.steady import LEAST_HASTE_COST


def terms_of(rows: pa.RecordBatch, versions: Sequence[Settings]) -> dict[str, Array]:
    """`score` and `expected` are on the scale on which an untimed answer scores 0 or 1."""
    version = rows["rule_version"].to_numpy()
    rule = np.array([settings.rule for settings in versions])[version]
    speed_weight = np.array([settings.constants.get("speed_weight", 0) for settings in versions])[version]
    lead = (_numbers(rows, "learner_rating_before") - _numbers(rows, "item_difficulty_before")) * LOGITS_PER_POINT
    time_left = np.maximum(1 - _numbers(rows, "response_time_ms") / _numbers(rows, "time_limit_ms"), 0)
    time_left[_flags(rows, "untimed")] = np.nan
    published = _published(rows, lead, time_left, rule == "math-garden")
    terms = np.where(rule == "steady", _steady(rows, lead, time_left, speed_weight), published)
    return dict(zip(("score", "expected", "weight"), np.where(np.isnan(lead), np.nan, terms), strict=True))


def _published(rows: pa.RecordBatch, lead: Array, time_left: Array, by_score: Array) -> tuple[Array, Array, Array]:
    timed, sign = ~np.isnan(time_left), np.where(_flags(rows, "correct"), 1, -1)
    expected = np.where(timed & by_score, (_mean_score(lead) + 1) / 2, _numbers(rows, "p_correct"))
    return (sign * np.where(timed, time_left, 1) + 1) / 2, expected, np.ones(len(rows))


def _steady(rows: pa.RecordBatch, lead: Array, time_left: Array, speed_weight: Array) -> tuple[Array, Array, Array]:
    answered = ~(_flags(rows, "hint_used") | _flags(rows, "gave_up") | (time_left == 0))
    success, options = answered & _flags(rows, "correct"), _numbers(rows, "option_count")
    guess, knows = 1 / np.where(options > 1, options, np.inf), (1 + np.tanh(lead / 2)) / 2
    chance, speed_weight = guess + (1 - guess) * knows, np.where(np.isnan(time_left), 0, speed_weight)
    share = np.where(success, 1, np.maximum(guess / (1 - guess), LEAST_HASTE_COST))
    stake = 1 + speed_weight * share * (np.where(answered, np.nan_to_num(time_left), 1) - 0.5)
    weight = np.maximum(knows / np.maximum(chance, 1e-300), LEAST_WEIGHT) * (success | (lead > HOPELESS_LEAD))
    expected = chance + speed_weight * knows * _mean_score(lead / 2) / 4
    return (np.where(success, stake, -stake) + 1) / 2, expected, weight


def _mean_score(lead: Array) -> Array:
    near_zero = np.abs(lead) < 1e-3
    far = np.where(near_zero, 1, lead)
    return np.where(near_zero, lead / 3, 1 / np.tanh(far) - 1 / far)


def _numbers(rows: pa.RecordBatch, name: str) -> Array:
    return np.array(rows[name].cast(pa.float64()))


def _flags(rows: pa.RecordBatch, name: str) -> Array:
    return np.array(rows[name].fill_null(False))
