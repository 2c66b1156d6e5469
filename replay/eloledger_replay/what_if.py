"""One scenario: a ledger's answers rated under other settings or without some of them, beside what really happened."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_ledger.cut import Cut
from eloledger_model.digest import Totals
from eloledger_model.errors import InputError
from eloledger_model.metrics import auc, log_loss
from eloledger_model.settings import CONSTANTS, Settings
from eloledger_model.state import Array, Step
from eloledger_replay.advance import ATTEMPT, kinds_of
from eloledger_replay.counterfactual import Counterfactual, Omission
from eloledger_replay.reading import rated_rows

_P_CORRECT = Step._fields.index("p_correct")


@dataclass(frozen=True)
class Scenario:
    """What is not named stays as it was at each point of the ledger's history."""

    rule: str | None = None
    constants: Mapping[str, float] = field(default_factory=dict)
    rating_per: str | None = None
    without_items: tuple[str, ...] = ()
    without_learners: tuple[str, ...] = ()

    def versions(self, real: list[Settings]) -> list[Settings]:
        """A constant is set wherever the rule has it, and must be one of some rule's."""
        rules = [Settings(self.rule or settings.rule).rule for settings in real]
        fullest = max(rules, key=lambda rule: len(CONSTANTS[rule]))
        changed = []
        for rule, settings in zip(rules, real, strict=True):
            kept = settings.constants if rule == settings.rule else {}
            given = {name: it for name, it in self.constants.items() if rule == fullest or name in CONSTANTS[rule]}
            rating_per = self.rating_per or settings.rating_per
            changed.append(replace(settings, rule=rule, constants={**kept, **given}, rating_per=rating_per))
        return changed


@dataclass(frozen=True)
class Predictions:
    """How well each answer was foreseen. None where there are too few answers to say."""

    auc: float | None
    log_loss: float | None

    @classmethod
    def of(cls, correct: Array, p_correct: Array) -> Predictions:
        return cls(auc(correct, p_correct), log_loss(correct, p_correct) if len(correct) else None)


class Played(NamedTuple):
    totals: Totals
    ratings: pa.Table
    predictions: Predictions
    actual_predictions: Predictions
    """The stored ones, for the same answers."""


def play(cut: Cut, scenario: Scenario, progress: Callable[[int], None] = lambda rows: None) -> Played:
    versions = scenario.versions(cut.manifest.versions)
    rebuild, omission = Counterfactual(versions, keep_names=True), _omission(cut, scenario, versions)
    correct, (imagined, actual), count = np.empty(len(cut), np.bool_), np.empty((2, len(cut))), 0
    for given in rated_rows(cut):
        left_out = omission.covers(given)
        if len(rows := given.filter(~left_out) if left_out.any() else given):
            forecasts, attempts = rebuild.advance(rows)[_P_CORRECT], np.flatnonzero(kinds_of(rows) == ATTEMPT)
            place, count = slice(count, count + len(attempts)), count + len(attempts)
            correct[place] = rows["correct"].fill_null(False).to_numpy(zero_copy_only=False)[attempts]
            imagined[place], actual[place] = forecasts[attempts], np.asarray(rows["p_correct"])[attempts]
        progress(len(given))
    predictions = (Predictions.of(correct[:count], forecasts[:count]) for forecasts in (imagined, actual))
    return Played(rebuild.totals(), rebuild.table(), *predictions)


def _omission(cut: Cut, scenario: Scenario, versions: list[Settings]) -> Omission:
    """In any history but the real one, a voided item was never answered."""
    if versions == cut.manifest.versions and not (scenario.without_items or scenario.without_learners):
        return Omission(keep_voids=True)
    voided = [entry.body["item"] for entry in cut.manifest.events("void")]
    return Omission([*scenario.without_items, *voided], scenario.without_learners)


def check_names(scenario: Scenario, ratings: pa.Table) -> None:
    """A misspelt id would leave nothing out, and seem to show that it made no difference."""
    for kind, ids in (("item", scenario.without_items), ("learner", scenario.without_learners)):
        known = ratings.filter((pc.field("kind") == kind) & pc.field("id").isin(pa.array(ids, pa.string())))
        if unknown := set(ids) - set(known["id"].to_pylist()):
            raise InputError(f"There is no {kind} {min(unknown)!r}.")
