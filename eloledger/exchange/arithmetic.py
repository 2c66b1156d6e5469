"""Recomputes each row of someone's table from its own values before, with the kernel that rates live attempts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from eloledger.exchange.chains import UNBOUNDED
from eloledger_ledger.rows import one_batch, picked
from eloledger_model.answers import STATES, Sides, answers_of
from eloledger_model.rating import rate
from eloledger_model.settings import Settings, rulebook
from eloledger_model.state import POINTS_PER_LOGIT, Array, Step

RECOMPUTABLE = ("classic", "math-garden")
"""The rules whose whole state is in the table."""

INPUTS = ("correct", "response_time_ms", "time_limit_ms", "discrimination", "untimed", "rule_version")
_EXACT = 1e-6
_SINGLE_PRECISION_POINTS = 5e-4
_SAMPLE_ROWS = 20_000
_BATCH_ROWS = 1 << 15


class Side(NamedTuple):
    name: str
    before: str
    after: str
    k: str
    sign: int


LEARNER = Side("learner", "learner_rating_before", "learner_rating_after", "k_factor_used", 1)
ITEM = Side("item", "item_difficulty_before", "item_difficulty_after", "k_factor_item", -1)
SIDES = (LEARNER, ITEM)

type Counts = Mapping[Side, tuple[Array, Array]]
"""The fewest and the most earlier attempts that each row's learner and item can have had."""


class Wrong(NamedTuple):
    """Rows that are wrong in one column."""

    column: str
    rows: Array
    stored: Array
    expected: Array


def filled(rows: pa.Table, name: str) -> pa.ChunkedArray | None:
    """The column, unless it is absent or all null."""
    return rows[name] if name in rows.schema.names and rows[name].null_count < len(rows) else None


def numbers(rows: pa.Table | pa.RecordBatch, name: str) -> Array:
    """A column with NaN for what is absent."""
    if name not in rows.schema.names:
        return np.broadcast_to(np.nan, len(rows))
    return np.asarray(rows[name].to_numpy(zero_copy_only=False), np.float64)


def grid_of(*columns: Array) -> float:
    """The step that these numbers were rounded to, or 0."""
    values = np.unique(np.concatenate([values[:: 1 + len(values) // _SAMPLE_ROWS] for values in columns]))
    values = values[~np.isnan(values)]
    for places in range(8 if len(values) else 0):
        scaled = values * 10**places
        if np.mean(abs(scaled - np.round(scaled)) < 1e-4) > 2 / 3:
            return float(10.0**-places)
    single = len(values) and (values.astype(np.float32) == values).all()
    return float(np.spacing(np.float32(abs(values).max()))) if single else 0.0


def tolerance_for(grid: float, versions: Sequence[Settings]) -> float:
    """What rounding can account for: half a step in the value before and in the one after, and K times their effect."""
    k_max = max((settings.constants["k_max"] for settings in versions), default=0.0)
    rounding = grid * (1.05 + k_max / (4 * POINTS_PER_LOGIT))
    return float(f"{max(rounding, _SINGLE_PRECISION_POINTS if grid >= 1e-5 else _EXACT):.3g}")


def recognise(rows: pa.Table, candidates: Sequence[Settings], tolerance: float) -> Settings | None:
    """The rule whose formula gives most rows' changes, if there is one."""
    sample = one_batch(picked(rows, np.arange(0, len(rows), 1 + len(rows) // _SAMPLE_ROWS)))
    stated, k_grid = numbers(sample, LEARNER.k), _k_grid(numbers(sample, LEARNER.k))

    def fit(settings: Settings) -> float:
        surprise, constants = _surprise(sample, [settings]), settings.constants

        def fits(side: Side, k_low: Array, k_high: Array) -> Array:
            nearest = _nearest_after(sample, side, surprise, k_low, k_high)
            return np.asarray(abs(numbers(sample, side.after) - nearest) <= tolerance)

        low, high = (
            np.nan_to_num(stated - k_grid, nan=constants["k_min"]),
            np.nan_to_num(stated + k_grid, nan=constants["k_max"]),
        )
        # The item's K must be the learner's, or one that the schedule gives after some number of attempts.
        with np.errstate(all="ignore"):
            attempts = constants["k_scale"] * surprise / (numbers(sample, ITEM.before) - numbers(sample, ITEM.after))
        scheduled = _rated(sample, [settings], 0, np.nan_to_num(attempts).clip(0, UNBOUNDED).round())[ITEM.k]
        item_fits = fits(ITEM, scheduled, scheduled) | fits(ITEM, stated - k_grid, stated + k_grid)
        return float(np.mean(fits(LEARNER, low, high) & item_fits))

    best = max(candidates, key=fit)
    return best if fit(best) >= 0.5 else None


def check(rows: pa.Table, versions: Sequence[Settings], counts: Counts, tolerance: float) -> Iterator[Wrong]:
    """Rows name their rule in `rule_version`. One with a null there is not checked."""
    grids = {"raw_score": max(grid_of(numbers(rows, "raw_score")), _EXACT)}
    grids |= {side.k: _k_grid(numbers(rows, side.k)) for side in SIDES}
    ruled = np.flatnonzero(rows["rule_version"].is_valid())
    for start in range(0, len(ruled), _BATCH_ROWS):
        part = ruled[start : start + _BATCH_ROWS]
        batch = one_batch(rows.slice(part[0], part[-1] - part[0] + 1).take(part - part[0]))
        young, old = (_rated(batch, versions, *(counts[side][end][part] for side in SIDES)) for end in (0, 1))
        surprise = _surprise(batch, versions)
        expected = {"raw_score": young["raw_score"]}
        for side in SIDES:
            stated, k_low, k_high = numbers(batch, side.k), old[side.k], young[side.k]
            expected[side.k] = np.clip(stated, k_low, k_high)
            # A stated K that is right narrows the range that the chain leaves open.
            agrees = abs(stated - expected[side.k]) <= grids[side.k]
            k_low = np.where(agrees, np.maximum(k_low, stated - grids[side.k]), k_low)
            k_high = np.where(agrees, np.minimum(k_high, stated + grids[side.k]), k_high)
            expected[side.after] = _nearest_after(batch, side, surprise, k_low, k_high)
        for name, values in expected.items():
            stored = numbers(batch, name)
            if len(wrong := np.flatnonzero(abs(stored - values) > grids.get(name, tolerance))):
                yield Wrong(name, part[wrong], stored[wrong], values[wrong])


def _k_grid(k_factors: Array) -> float:
    """K may have been rounded in logits, before it was turned into points."""
    return max(grid_of(k_factors) or grid_of(k_factors / POINTS_PER_LOGIT) * POINTS_PER_LOGIT / 2, _EXACT)


def _nearest_after(rows: pa.RecordBatch, side: Side, surprise: Array, k_low: Array, k_high: Array) -> Array:
    """Of the values after that a K in this range gives, the nearest to the stored one."""
    ends = [numbers(rows, side.before) + side.sign * k * surprise for k in (k_low, k_high)]
    return np.asarray(np.clip(numbers(rows, side.after), np.minimum(*ends), np.maximum(*ends)))


def _surprise(rows: pa.RecordBatch, versions: Sequence[Settings]) -> Array:
    """Actual less expected, which is how far a K of 1 moves the learner."""
    unit = [Settings(settings.rule, {"k_min": 1, "k_max": 1}) for settings in versions]
    return _rated(rows, unit, UNBOUNDED, UNBOUNDED)[LEARNER.after] - numbers(rows, LEARNER.before)


def _rated(
    rows: pa.RecordBatch, versions: Sequence[Settings], learner_attempts: Array | int, item_attempts: Array | int
) -> dict[str, Array]:
    """Rates each row apart from the others, on states of its own."""
    slots, states = np.arange(len(rows)), Sides(*(np.zeros(len(rows), kind) for kind in STATES))
    inputs = {name: rows[name] for name in INPUTS if name in rows.schema.names}
    answers = answers_of(inputs, Sides(slots, slots, slots))
    states.learner["rating"], states.learner["attempts"] = numbers(rows, LEARNER.before), learner_attempts
    states.item["difficulty"], states.item["attempts"] = numbers(rows, ITEM.before), item_attempts
    states.learner["error"] = states.item["error"] = POINTS_PER_LOGIT
    return dict(zip(Step._fields, rate(rulebook(versions), answers, *states), strict=True))
