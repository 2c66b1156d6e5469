"""Sums a ledger up in DuckDB. What reaches Python grows with the learners and items, not with the attempts."""

from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np

from eloledger.reporting import bank
from eloledger.reporting.bank import Columns, Gap, Suspect
from eloledger_ledger.cut import Cut
from eloledger_ledger.views import SCOPES, connect
from eloledger_model.settings import Settings
from eloledger_model.state import Array

PERIODS = 60
FEWEST_TIMED = 5
_SAMPLE_ROWS = 300_000
_STAMPS = 20_000
_EXAMPLES = 3

# Under `steady`, p_correct is the chance of a right answer that is unaided and in time.
_ANSWERS = """
CREATE VIEW answers AS
SELECT *, {scope} AS scope,
       (correct AND NOT (rule_version IN {steady} AND (
           hint_used IS TRUE OR gave_up IS TRUE OR (response_time_ms >= time_limit_ms AND untimed IS NOT TRUE) IS TRUE
       )))::INTEGER AS success
FROM ledger WHERE kind = 'attempt'
"""
_LEARNERS = """
CREATE TABLE by_learner AS
SELECT learner_id, scope, count(*) FILTER (kind = 'attempt') AS attempts, sum(success) AS successes,
       sum(p_correct) AS predicted, arg_max(learner_rating_after, recorded_at) AS rating,
       count(response_time_ms) AS timed, sum(ln(1 + response_time_ms)) AS log_ms,
       count(response_time_ms / time_limit_ms) AS limited,
       sum(if(response_time_ms > time_limit_ms, 1, response_time_ms / time_limit_ms)) AS time_used
FROM (FROM answers UNION ALL BY NAME SELECT *, {scope} AS scope FROM ledger WHERE kind = 'learner_adjustment')
GROUP BY ALL
"""
_TOTALS = "SELECT sum(attempts), count(DISTINCT learner_id), sum(timed), sum(limited) FROM by_learner"
_ITEMS = """
WITH used AS (
    SELECT item_id, count(*) FILTER (kind = 'attempt') AS attempts, sum(success) AS successes,
           sum(p_correct) AS predicted, sum(p_correct * (1 - p_correct)) AS variance,
           corr(success, learner_rating_before) AS correlation, max(option_count) AS option_count,
           min(scope) AS scope, arg_max(item_difficulty_after, recorded_at) AS difficulty,
           arg_max(item_error_after, recorded_at) AS error
    FROM (FROM answers UNION ALL BY NAME FROM ledger WHERE kind <> 'attempt' AND item_id IS NOT NULL) GROUP BY item_id
)
SELECT item_id, coalesce(attempts, 0) AS attempts, successes::DOUBLE AS successes, predicted, variance, correlation,
       coalesce(catalog.option_count, used.option_count, 0) AS option_count, coalesce(scope, {scope}, '') AS scope,
       coalesce(used.difficulty, {start!r}) AS difficulty, error::DOUBLE AS error, catalog.difficulty AS start,
       coalesce(scale, '') AS scale, coalesce(level, '') AS level, retired IS TRUE AS retired
FROM used FULL JOIN catalog USING (item_id) ORDER BY item_id
"""
_CELLS = """
CREATE TABLE cells AS
SELECT {period} AS period, least(19, floor(20 * p_correct)) AS band, count(success) AS attempts,
       sum(success) AS successes, sum(p_correct) AS predicted, sum(learner_rating_before) AS ratings,
       -sum(ln(greatest(1e-12, 1 - abs(success - p_correct)))) FILTER (success IS NOT NULL) AS loss,
       sum(item_difficulty_after - item_difficulty_before) AS moved,
       sum(item_difficulty_after * item_difficulty_after - item_difficulty_before * item_difficulty_before) AS squared
FROM (FROM answers UNION ALL BY NAME FROM ledger WHERE kind = 'erased') GROUP BY ALL
"""
_CALIBRATION = """
SELECT sum(attempts)::DOUBLE AS attempts, sum(predicted) / sum(attempts) AS predicted,
       sum(successes) / sum(attempts) AS observed, sum(loss) AS loss
FROM cells WHERE attempts > 0 GROUP BY band ORDER BY band
"""
_DRIFT = """
SELECT sum(attempts)::DOUBLE AS attempts, sum(ratings) / nullif(sum(attempts), 0) AS rating,
       coalesce(sum(moved), 0) AS moved, coalesce(sum(squared), 0) AS squared
FROM cells GROUP BY period ORDER BY period
"""
_SPEEDS = """
WITH totals AS (
    SELECT learner_id, sum(attempts) AS attempts, sum(successes) AS successes, sum(predicted) AS predicted,
           {pace} AS pace
    FROM by_learner GROUP BY learner_id HAVING sum({counted}) >= {fewest}
)
SELECT median(pace) AS pace, sum(successes) / sum(attempts) AS observed, sum(predicted) / sum(attempts) AS predicted
FROM (SELECT *, ntile(5) OVER (ORDER BY pace, learner_id) AS fifth FROM totals) GROUP BY fifth ORDER BY fifth
"""
_PATHS = """
CREATE TABLE paths AS
WITH sampled AS (
    SELECT learner_id, scope FROM by_learner
    QUALIFY sum(attempts) OVER (ORDER BY hash(learner_id, scope), learner_id, scope) - attempts < {rows}
)
SELECT learner_id, scope, learner_rating_after AS rating,
       row_number() OVER (PARTITION BY learner_id, scope ORDER BY recorded_at) AS step
FROM answers SEMI JOIN sampled
ON answers.learner_id = sampled.learner_id AND answers.scope IS NOT DISTINCT FROM sampled.scope
"""
_LONGEST = "SELECT quantile_disc(steps, 0.75) FROM (SELECT max(step) AS steps FROM paths GROUP BY learner_id, scope)"
_SPREAD = """
SELECT step, quantile_cont(rating, 0.1) AS low, median(rating) AS middle, quantile_cont(rating, 0.9) AS high
FROM paths WHERE {shown} GROUP BY step ORDER BY step
"""
_EXAMPLE_PATHS = """
WITH whole AS (
    SELECT concat_ws(' · ', learner_id, scope) AS name,
           list(step ORDER BY step) AS steps, list(rating ORDER BY step) AS ratings
    FROM paths WHERE {shown} GROUP BY learner_id, scope HAVING max(step) = {longest}
)
SELECT name, steps, ratings FROM (SELECT *, row_number() OVER (ORDER BY ratings[-1] DESC, name) AS place FROM whole)
WHERE place IN (SELECT ceil(count(*) * unnest({places})) FROM whole) ORDER BY place
"""


@dataclass(frozen=True)
class Survey:
    settings: Settings
    attempts: int
    learner_count: int
    learners: Columns
    """A row for each rating that a learner has."""
    items: Columns
    calibration: Columns
    drift: Columns
    speeds: Columns
    paced_by_limit: bool
    """Whether a learner's pace is a share of the time limit, or else in seconds."""
    spread: Columns
    examples: list[tuple[str, list[int], list[float]]]
    suspects: list[Suspect]
    gaps: list[Gap]

    @property
    def success_rate(self) -> float:
        return self._mean(self.calibration["observed"])

    @property
    def calibration_error(self) -> float:
        return self._mean(abs(self.calibration["observed"] - self.calibration["predicted"]))

    @property
    def log_loss(self) -> float:
        return float(self.calibration["loss"].sum() / self.attempts)

    @property
    def exposure(self) -> Array:
        """The attempts on each item that is in play, most first."""
        return np.sort(self.items["attempts"][~self.items["retired"]])[::-1]

    @property
    def busiest_tenth_share(self) -> float:
        return float(self.exposure[: -(-len(self.exposure) // 10)].sum() / max(self.exposure.sum(), 1))

    def busiest_items(self, count: int) -> list[tuple[str, int]]:
        busiest = np.argsort(-self.items["attempts"], kind="stable")[:count]
        return [(self.items["item_id"][at], int(self.items["attempts"][at])) for at in busiest]

    def bank_history(self) -> tuple[Array, Array]:
        """The mean and standard deviation of the difficulties, at the start and after each period."""
        now = self.items["difficulty"]
        later = {name: np.append(self.drift[name][::-1].cumsum()[::-1], 0) for name in ("moved", "squared")}
        mean, square = (now.sum() - later["moved"]) / len(now), ((now * now).sum() - later["squared"]) / len(now)
        return mean, np.sqrt(np.maximum(square - mean * mean, 0))

    def _mean(self, by_band: Array) -> float:
        return float(np.average(by_band, weights=self.calibration["attempts"]))


def survey(cut: Cut) -> Survey | None:
    """None if the ledger has no attempts."""
    versions = cut.manifest.versions
    scope, steady = SCOPES[versions[0].rating_per], [at for at, each in enumerate(versions) if each.rule == "steady"]
    with connect(cut) as connection:
        connection.execute(_ANSWERS.format(scope=scope, steady=(-1, -1, *steady)))
        connection.execute(_LEARNERS.format(scope=scope))
        [(attempts, learner_count, timed, limited)] = connection.sql(_TOTALS).fetchall()
        if not attempts:
            return None
        learners = _columns(connection, "SELECT coalesce(scope, '') AS scope, rating FROM by_learner")
        items = _columns(connection, _ITEMS.format(scope=scope, start=versions[-1].constants["start_difficulty"]))
        connection.execute(_CELLS.format(period=_which(_period_starts(connection, len(cut)))))
        by_limit = limited > timed / 2
        pace, counted = (
            ("sum(time_used) / sum(limited)", "limited")
            if by_limit
            else ("(exp(sum(log_ms) / sum(timed)) - 1) / 1000", "timed")
        )
        spread, examples = _trajectories(connection)
        return Survey(
            settings=versions[-1],
            attempts=attempts,
            learner_count=learner_count,
            learners=learners,
            items=items,
            calibration=_columns(connection, _CALIBRATION),
            drift=_columns(connection, _DRIFT),
            speeds=_columns(connection, _SPEEDS.format(pace=pace, counted=counted, fewest=FEWEST_TIMED)),
            paced_by_limit=by_limit,
            spread=spread,
            examples=examples,
            suspects=bank.suspects(items),
            gaps=bank.gaps(learners, items, versions[-1]),
        )


def _columns(connection: duckdb.DuckDBPyConnection, query: str) -> Columns:
    table = connection.sql(query).to_arrow_table()
    return {name: table[name].to_numpy() for name in table.schema.names}


def _period_starts(connection: duckdb.DuckDBPyConnection, rows: int) -> list[int]:
    """Stamps that cut the ledger into periods of about as many attempts each, however unevenly they came."""
    sample = f"SELECT recorded_at FROM answers WHERE hash(recorded_at) % {1 + rows // _STAMPS} = 0 ORDER BY ALL"
    stamps = _columns(connection, sample)["recorded_at"]
    step = 1 + len(stamps) // PERIODS
    return [int(stamp) for stamp in stamps[step::step]]


def _which(starts: list[int], first: int = 0) -> str:
    """SQL for the period of a row, by halving."""
    if not starts:
        return f"{first}::INTEGER"
    half = len(starts) // 2
    earlier, later = _which(starts[:half], first), _which(starts[half + 1 :], first + half + 1)
    return f"if(recorded_at < {starts[half]}, {earlier}, {later})"


def _trajectories(connection: duckdb.DuckDBPyConnection) -> tuple[Columns, list[Any]]:
    """From a fixed sample of the learners, for as long as a quarter of them kept playing."""
    connection.execute(_PATHS.format(rows=_SAMPLE_ROWS))
    [(longest,)] = connection.sql(_LONGEST).fetchall()
    shown = f"step <= {longest} AND (step = 1 OR ({longest} - step) % {1 + longest // 200} = 0)"
    places = np.linspace(0.05, 0.95, _EXAMPLES).tolist()
    examples = connection.sql(_EXAMPLE_PATHS.format(shown=shown, longest=longest, places=places)).fetchall()
    return _columns(connection, _SPREAD.format(shown=shown)), examples
