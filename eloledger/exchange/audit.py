"""`audit`: checks anyone's table of rated attempts, trusting neither its order nor its arithmetic."""

import math
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger.exchange import arithmetic, rules
from eloledger.exchange.arithmetic import LEARNER, RECOMPUTABLE, SIDES, Side, filled, grid_of, numbers, tolerance_for
from eloledger.exchange.chains import LOST
from eloledger.exchange.findings import DOUBLED, LOST_UPDATE, MISSING, MOST_FINDINGS, WRONG, Audited, Finding, Findings
from eloledger.exchange.tracing import Tracing
from eloledger.files.histories import VALUES, is_exported, read_history
from eloledger.files.identity import hashes_of, repeats
from eloledger.records import Location
from eloledger.writing import outside, write_table
from eloledger_ledger.rows import picked
from eloledger_model.errors import InputError
from eloledger_model.settings import RATING_PER, Settings
from eloledger_model.state import POINTS_PER_LOGIT, Array

MOST_RULES = 1000

_NO_IDS = "Without attempt ids, doubled attempts cannot be found."
_LOGITS = "K was read in logits, as none is above 1."
_CHAINS_ONLY = (
    "{:,} rows follow a rule other than classic or math-garden, which these columns are not enough to recompute. "
    "For them, the audit checked only that each learner's and item's values chain up."
)
_EXCERPT = "Most learners do not begin at start_rating, so any number of earlier attempts was allowed for."
_OTHER_CONSTANTS = "Many rows are wrong. If the table was meant to have other constants, state them with --set."
_NO_CLOCK = (
    "Nothing gives the exact order of each {}'s rows. Where they end in a race the other branch may stand, and where "
    "rounded values repeat only the last update of a lost branch is listed."
)
_COARSE = "Values are rounded to {:g}, so a break may be put down to the wrong row or cause."


def audit(
    file: Location,
    *,
    rule: str | None = None,
    constants: Mapping[str, float] | None = None,
    rating_per: str | None = None,
    tolerance: float | None = None,
    columns: Mapping[str, str] | None = None,
    table: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    out: Location | None = None,
) -> Audited:
    """Finds lost updates, doubled and missing attempts and wrong arithmetic in CSV, Parquet, SQLite or a SQL dump.

    `rule`, `rating_per` and `tolerance` are worked out from the table unless they are given. `out` names a Parquet or
    CSV file for every finding.
    """
    if tolerance is not None and not (isinstance(tolerance, int | float) and 0 < tolerance < math.inf):
        raise InputError(f"tolerance is {tolerance!r}, but must be a positive number of Elo points.")
    if rating_per not in (None, *RATING_PER):
        raise InputError(f"rating_per is {rating_per!r}, but must be one of {', '.join(RATING_PER)}.")
    target = None if out is None else outside(out, file)
    names = RECOMPUTABLE if rule is None else () if rule == "other" else (rule,)
    candidates = [settings for name in names if (settings := Settings(name, constants or {})).rule in RECOMPUTABLE]
    history = read_history(file, columns or {}, encoding, decimal, table)
    work = _Audit(history.rows, tolerance)
    work.choose_rules(candidates, stated=bool(rule or constants))
    found = work.run(history.format, rating_per)
    if target is not None:
        write_table(work.findings.table(history.rows), target)
    return found


class _Audit:
    def __init__(self, given: pa.Table, tolerance: float | None) -> None:
        self.findings = Findings()
        self._given, self._stated_tolerance = given, tolerance
        self._notes, self._versions = list[str](), list[Settings]()
        self._counts = dict.fromkeys((LOST_UPDATE, DOUBLED, MISSING, WRONG), 0)
        self._kept = np.delete(np.arange(len(given)), self._find_doubles())
        self._rows = given if len(self._kept) == len(given) else given.take(self._kept)
        self._grid = grid_of(*(numbers(self._rows, side.after) for side in SIDES))
        if (raw_scores := filled(self._rows, "raw_score")) and not filled(self._rows, "untimed"):
            self._set("untimed", raw_scores.is_null())

    def choose_rules(self, candidates: list[Settings], *, stated: bool) -> None:
        """The user's word comes first, then the table's, and then whichever rule fits."""
        if candidates and candidates[0].constants["k_min"] > 1 and not is_exported(self._rows):
            self._k_into_points()
        if not stated and (names := filled(self._rows, "rule")):
            spellings = names.unique().drop_null()
            if len(spellings) > MOST_RULES:
                raise InputError(f"The table names {len(spellings):,} rules, and the limit is {MOST_RULES:,}.")
            known = {text: settings for text in spellings.to_pylist() if (settings := rules.parsed(text))}
            self._versions, version = list(known.values()), pc.index_in(names, pa.array(known, pa.string()))
        else:
            if len(candidates) > 1 and len(self._rows):
                tolerance = self._stated_tolerance or tolerance_for(self._grid, candidates)
                fitting = arithmetic.recognise(self._numeric(), candidates, tolerance)
                candidates = [fitting] if fitting else candidates[:stated]
            self._versions = candidates[:1]
            version = pa.repeat(pa.scalar(0 if candidates else None, pa.int32()), len(self._rows))
        self._set("rule_version", version)
        if version.null_count:
            self._notes.append(_CHAINS_ONLY.format(version.null_count))

    def run(self, form: str, rating_per: str | None) -> Audited:
        tolerance = self._stated_tolerance or tolerance_for(self._grid, self._versions)
        tracing = Tracing(self._rows, self._versions, rating_per, self._grid, self._stated_tolerance or 0)
        if tracing.check_starts(tolerance):
            self._notes.append(_EXCERPT)
        wrong = self._find_wrong(tracing, tolerance)
        for side in SIDES:
            self._find_breaks(tracing, side, wrong)
        if self._grid >= 0.1 and self._counts[LOST_UPDATE] + self._counts[MISSING]:
            self._notes.append(_COARSE.format(self._grid))
        return Audited(
            ok=not any(self._counts.values()),
            format=form,
            attempts=len(self._given),
            learners=tracing.learners,
            items=tracing.items,
            rules=list(map(rules.spelled, self._versions)),
            recomputed=len(self._rows) - self._rows["rule_version"].null_count,
            rating_per=tracing.rating_per,
            tolerance=tolerance,
            lost_updates=self._counts[LOST_UPDATE],
            doubled_attempts=self._counts[DOUBLED],
            missing_attempts=self._counts[MISSING],
            wrong_arithmetic=self._counts[WRONG],
            trusted=sum(int(tracing.adjusted(side).sum()) for side in SIDES),
            notes=self._notes,
            findings=[Finding(**found) for found in self.findings.table(self._given, MOST_FINDINGS).to_pylist()],
        )

    def _find_doubles(self) -> Array:
        """Returns the rows that only copy another. A retry that was rated again stays in the chains."""
        given = self._given
        if "attempt_id" not in given.schema.names:
            self._notes.append(_NO_IDS)
            return np.zeros(0, np.int64)
        again, first, _ = repeats(_hashes(given, ("learner_id", "attempt_id")))
        self.findings.add(DOUBLED, again, first_line=given["line"].to_numpy()[first])
        self._counts[DOUBLED] = len(again)
        suspects = np.union1d(again, first)
        copies, _, _ = repeats(_hashes(picked(given, suspects), ("learner_id", "attempt_id", "item_id", *VALUES)))
        return np.asarray(suspects[copies])

    def _find_wrong(self, tracing: Tracing, tolerance: float) -> dict[Side, Array]:
        """Returns, for each side, which rows have a wrong value after."""
        counts = {side: (chains.fewest, chains.most) for side, chains in tracing.chains.items()}
        anywhere = np.zeros(len(self._rows), np.bool_)
        afterwards = {side: anywhere.copy() for side in SIDES}
        for column, rows, stored, expected in arithmetic.check(self._numeric(), self._versions, counts, tolerance):
            side = next((side for side in SIDES if column in side), None)
            name = side.name if side else None
            self.findings.add(WRONG, self._kept[rows], side=name, column=column, stored=stored, expected=expected)
            anywhere[rows] = True
            if side and column == side.after:
                afterwards[side][rows] = True
        self._counts[WRONG] = int(anywhere.sum())
        if self._counts[WRONG] > len(self._rows) / 4:
            self._notes.append(_OTHER_CONSTANTS)
        return afterwards

    def _find_breaks(self, tracing: Tracing, side: Side, wrong: dict[Side, Array]) -> None:
        updates, chains = tracing.updates[side], tracing.chains[side]
        lost, gaps = chains.rows(LOST), tracing.gaps(side, wrong)
        self.findings.add(LOST_UPDATE, self._kept[lost], side=side.name, column=side.after, stored=updates.after[lost])
        self.findings.add(MISSING, self._kept[gaps], side=side.name, column=side.before, stored=updates.before[gaps])
        self._counts[LOST_UPDATE] += len(lost)
        self._counts[MISSING] = max(self._counts[MISSING], len(gaps))
        if len(lost) and not chains.exactly_ordered:
            self._notes.append(_NO_CLOCK.format(side.name))

    def _k_into_points(self) -> None:
        if 0 < np.nanmax(numbers(self._rows, LEARNER.k), initial=0) <= 1:
            self._notes.append(_LOGITS)
            for side in (side for side in SIDES if filled(self._rows, side.k)):
                self._set(side.k, pc.multiply(self._rows[side.k], POINTS_PER_LOGIT))

    def _numeric(self) -> pa.Table:
        return self._rows.select([field.name for field in self._rows.schema if pa.types.is_primitive(field.type)])

    def _set(self, name: str, values: pa.Array) -> None:
        others = [other for other in self._rows.schema.names if other != name]
        self._rows = self._rows.select(others).append_column(name, values)


def _hashes(rows: pa.Table, fields: tuple[str, ...]) -> Array:
    return np.concatenate([np.zeros(0, np.uint64), *(hashes_of(batch, fields) for batch in rows.to_batches())])
