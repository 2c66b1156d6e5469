"""Compares the arms of a ledger's latest trial. Learners count in the arm that they were given, whatever they did."""

import math
from dataclasses import dataclass

import numpy as np

from eloledger.records import Location
from eloledger_ledger.cut import Cut
from eloledger_ledger.manifest import Manifest
from eloledger_ledger.store import store_at
from eloledger_ledger.views import connect
from eloledger_model.keys import keys_of
from eloledger_model.state import Array
from eloledger_model.trial import Trial
from eloledger_replay.reading import on_cut
from eloledger_simulation.experiments import Estimate

MEASURES = {
    "attempts": ("attempts a learner", ",.1f"),
    "active_days": ("days played", ".2f"),
    "success_rate": ("success rate", ".1%"),
    "rating_gain": ("rating gain, points", ",.1f"),
    "from_staircase": ("items from the staircase", ".1%"),
}
"""Each with its label and its format."""

_BY_LEARNER = """
SELECT learner_id, count(*) AS attempts,
       count(DISTINCT coalesce(epoch_us("timestamp"), recorded_at // 1000) // 86400000000) AS active_days,
       avg(correct::INT) AS success_rate,
       arg_max(learner_rating_after, recorded_at) - arg_min(learner_rating_before, recorded_at) AS rating_gain,
       avg((selection IS NOT DISTINCT FROM 'staircase')::INT) AS from_staircase
FROM ledger WHERE kind = 'attempt' AND recorded_at > ? AND recorded_at <= ? GROUP BY learner_id ORDER BY learner_id
"""


@dataclass(frozen=True)
class Measure:
    """Means over learners. An arm with nobody has none, and the difference needs two learners in each."""

    adaptive: float | None
    staircase: float | None
    difference: Estimate | None
    """The first less the second, with Welch's 95% interval."""


@dataclass(frozen=True)
class Arms:
    staircase_share: float
    salt: str
    running: bool
    learners: dict[str, int]
    """In each arm, those who have played since the trial began."""
    measures: dict[str, Measure]

    def rows(self) -> list[list[str]]:
        """The comparison as text, under the headings adaptive, staircase and difference."""
        rows = [["learners", *(f"{count:,}" for count in self.learners.values()), ""]]
        for name, (label, form) in MEASURES.items():
            it = self.measures[name]
            means = ["–" if mean is None else format(mean, form) for mean in (it.adaptive, it.staircase)]
            rows.append([label, *means, it.difference.as_text(form) if it.difference else "–"])
        return rows


def compare_arms(path: Location) -> Arms | None:
    """None if the ledger has never had a trial. A change of share or salt starts a new one."""
    return on_cut(store_at(path), _compare)


def _compare(cut: Cut) -> Arms | None:
    if not (latest := _latest(cut.manifest)):
        return None
    trial, after, through = latest
    with connect(cut) as connection:
        learners = connection.sql(
            _BY_LEARNER, params=[after, cut.last if through is None else through]
        ).to_arrow_table()
    climbs = trial.on_staircase(keys_of(learners["learner_id"].combine_chunks()))
    columns = {name: learners[name].to_numpy() for name in MEASURES}
    measures = {name: _measure(values[~climbs], values[climbs]) for name, values in columns.items()}
    counts = {"adaptive": int((~climbs).sum()), "staircase": int(climbs.sum())}
    return Arms(trial.share, trial.salt, through is None, counts, measures)


def _latest(manifest: Manifest) -> tuple[Trial, int, int | None] | None:
    """With the stamps of the last rows before it began and before it ended."""
    through = None
    for _, _, body in reversed(manifest.events("trial")):
        if body["share"]:
            return Trial(body["share"], body["salt"]), body["after"], through
        through = body["after"]
    return None


def _measure(*arms: Array) -> Measure:
    from scipy.special import stdtrit

    adaptive, staircase = (float(arm.mean()) if len(arm) else None for arm in arms)
    sizes = np.array(list(map(len, arms)))
    if adaptive is None or staircase is None or sizes.min() < 2:
        return Measure(adaptive, staircase, None)
    variances, gap, margin = np.array([arm.var(ddof=1) for arm in arms]) / sizes, adaptive - staircase, 0.0
    if total := variances.sum():
        margin = float(stdtrit(total**2 / (variances**2 / (sizes - 1)).sum(), 0.975)) * math.sqrt(total)
    return Measure(adaptive, staircase, Estimate(gap, gap - margin, gap + margin))
