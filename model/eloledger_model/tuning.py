"""Fits a rule's constants to a log, by the log loss of the forecast that the rule makes before each answer."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_model.answers import first_skills
from eloledger_model.columns import column, columns_of
from eloledger_model.keys import keys_of
from eloledger_model.metrics import log_loss
from eloledger_model.rating import rate
from eloledger_model.ratings import Ratings
from eloledger_model.settings import CONSTANTS, IN_ONE_SKILL, MOST_SKILLS, Settings, rulebook
from eloledger_model.state import POINTS_PER_LOGIT, Array, Step

P_CORRECT = Step._fields.index("p_correct")
MOST_ROWS = 500_000
"""A longer log is tuned on a sample of its learners."""

_ELO = ("start_rating", "k_scale", "k_min", "k_max")
_FORECAST = ("ability_error", "ability_drift", "skill_error", "form_gain", "form_decay", "item_error")
TUNED = {"classic": _ELO, "math-garden": _ELO, "steady": ("start_rating", "novelty", "novelty_attempts", *_FORECAST)}
_FEWEST_IN_SKILL = 50
_LEAST_DRIFT = 3
"""A short log may show no growth, but a ledger that adopted that would stop following its learners."""


def chunks(answers: Array, size: int = 16_384) -> Iterator[Array]:
    return (answers[start : start + size] for start in range(0, len(answers), size))


class _Log:
    """Rows made ready once, to be rated under many settings."""

    def __init__(self, settings: Settings, rows: pa.RecordBatch) -> None:
        self._ratings = Ratings([settings])
        self.answers = self._ratings.answers(rows)
        self.correct = self.answers["correct"].copy()

    def forecasts(self, settings: Settings) -> Array:
        book, states = rulebook([settings]), [table.states for table in self._ratings.tables]
        for each in states:
            each.view(np.uint8)[:] = 0
        return np.concatenate([rate(book, answers, *states)[P_CORRECT].copy() for answers in chunks(self.answers)])

    def loss(self, settings: Settings) -> float:
        return log_loss(self.correct, self.forecasts(settings))


def tuned(settings: Settings, rows: pa.RecordBatch) -> Settings:
    """The settings with the constants that bear on forecasts fitted, and for `steady` each common skill's too."""
    if len(rows) > MOST_ROWS:
        lots = keys_of(rows["learner_id"])["hash"]
        rows = rows.filter(lots <= np.partition(lots, MOST_ROWS)[MOST_ROWS])
    log, skill_ids = _Log(settings, rows), column(columns_of(rows), "skill_ids")
    if settings.rule != "steady" or skill_ids is None:
        return _fit_constants(settings, log)
    skills = first_skills(skill_ids).cast(pa.string())
    return _fit_skills(_fit_constants(_fit_skills(settings, log, skills), log), log, skills)


def _with(settings: Settings, changes: Mapping[str, float]) -> Settings:
    constants = {**settings.constants, **changes}
    return replace(settings, constants=constants | {"k_min": min(constants["k_min"], constants["k_max"])})


def _fit_constants(settings: Settings, log: _Log) -> Settings:
    from scipy.optimize import minimize

    names = TUNED[settings.rule]
    defaults, lowest, highest = np.transpose([CONSTANTS[settings.rule][name] for name in names])
    lowest = np.where(np.array(names) == "ability_drift", _LEAST_DRIFT, lowest)
    units = np.where(np.array(names) == "start_rating", POINTS_PER_LOGIT, defaults)

    def at(position: Array) -> Settings:
        return _with(settings, dict(zip(names, np.clip(position * units, lowest, highest).tolist(), strict=True)))

    start, bounds = [settings.constants[name] for name in names] / units, np.transpose([lowest, highest] / units)
    # Errors are kept in single precision, so a smaller step would measure their rounding.
    options = {"eps": 1e-3, "ftol": 1e-5, "maxiter": 25}
    return at(minimize(lambda x: 100 * log.loss(at(x)), start, method="L-BFGS-B", bounds=bounds, options=options).x)


def _fit_skills(settings: Settings, log: _Log, skills: pa.StringArray) -> Settings:
    """Nudges each skill's offset and novelty towards what its first and later answers show, while that helps."""
    counts = pc.value_counts(skills.drop_null()).sort("descending", by="counts")[:MOST_SKILLS]
    common = counts.field("values").filter(pc.greater_equal(counts.field("counts"), _FEWEST_IN_SKILL))
    codes = pc.index_in(skills, common).fill_null(len(common)).to_numpy()
    halfway = settings.constants["novelty_attempts"]
    still_new = halfway / (halfway + _earlier_attempts(log.answers["skill_slot"]))
    forecasts = log.forecasts(settings)
    for _ in range(5):
        when_new, when_practised = (
            _nudge(codes, share, log.correct, forecasts) for share in (still_new, 1 - still_new)
        )
        changes = {
            f"{kind}:{skill}": settings.constants.get(f"{kind}:{skill}", 0.0) + float(step)
            for kind, steps in (("offset", when_practised), ("novelty", when_practised - when_new))
            for skill, step in zip(common.to_pylist(), steps, strict=False)
        }
        trial = _with(settings, {name: IN_ONE_SKILL.clipped(round(value, 1)) for name, value in changes.items()})
        before, forecasts = forecasts, log.forecasts(trial)
        if log_loss(log.correct, forecasts) >= log_loss(log.correct, before):
            break
        settings = trial
    return settings


def _nudge(codes: Array, share: Array, correct: Array, forecasts: Array) -> Array:
    """A Newton step in points, damped for rare skills, and lengthened because learners and items absorb some of it."""
    information = np.bincount(codes, share * share * forecasts * (1 - forecasts))
    return np.asarray(1.5 * POINTS_PER_LOGIT * np.bincount(codes, share * (correct - forecasts)) / (information + 20))


def _earlier_attempts(slots: Array) -> Array:
    order, earlier = np.argsort(slots, kind="stable"), np.empty(len(slots))
    earlier[order] = np.arange(len(slots)) - slots[order].searchsorted(slots[order])
    return earlier
