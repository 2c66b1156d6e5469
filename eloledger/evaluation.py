"""`evaluate`: how well each model forecasts the answers of learners that it has not met, each before seeing it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from eloledger.arguments import whole_number
from eloledger.comparing.intervals import Interval, auc_interval, log_loss_interval
from eloledger.comparing.leaks import leaking_rows
from eloledger.comparing.predictor import MasteryPredictor
from eloledger.files import BadRow, read_attempts
from eloledger.mastering.sources import once_each
from eloledger.records import Location, Progress, quiet
from eloledger_model import mastery, metrics
from eloledger_model.answers import RULE_INPUTS
from eloledger_model.coding import distinct_ids
from eloledger_model.errors import InputError
from eloledger_model.keys import keys_of
from eloledger_model.predictors import Predictor, RulePredictor
from eloledger_model.settings import DEFAULT_RULE, RULES, Settings
from eloledger_model.state import Array

DEFAULT_MODELS = tuple(sorted(RULES, key=lambda rule: rule != DEFAULT_RULE))
MODELS = (*DEFAULT_MODELS, *mastery.MODELS)
MOST_FOLDS = 100
_NEEDED = (*RULE_INPUTS, "timestamp")


@dataclass(frozen=True)
class Score:
    model: str
    auc: float | None
    """None if the held-out answers are all right or all wrong."""
    auc_interval: Interval | None
    log_loss: float
    log_loss_interval: Interval | None
    """Both intervals are 95%, over learners. They are None if there is only one."""
    calibration_error: float
    calibration: list[metrics.Bin]
    fit_seconds: float
    settings: dict[str, Any]
    """A rule's keywords for `open`. Tuned ones are fitted on all of the first file, and never on the test file."""


@dataclass(frozen=True)
class Evaluation:
    models: list[Score]
    attempts: int
    learners: int
    """These two count what was forecast."""
    folds: int | None
    """None with a test file."""
    shared_learners: int
    """Ids that are in both files. In the test file they start afresh, but the fit has seen their other answers."""
    leaking_rows: int
    """Forecast rows that seem only to repeat their learner's previous answer."""
    warnings: list[str]
    """Those two, in words."""
    skipped: list[BadRow]


def evaluate(
    file: Location,
    *,
    test: Location | None = None,
    models: Sequence[str] = (),
    folds: int = 5,
    seed: int = 0,
    tune: bool = False,
    rule: str | None = None,
    constants: Mapping[str, float] | None = None,
    rating_per: str | None = None,
    progress: Progress = quiet,
    **reading: Any,
) -> Evaluation:
    """Fits each model on `file` and scores it on `test`, or else on each of `folds` seeded groups of its learners.

    `constants` are for `rule`, or else for the first rule. `reading` is as for `import_file`.
    """
    folds, seed = whole_number("folds", folds, 2, MOST_FOLDS), whole_number("seed", seed, 0, 2**63 - 1)
    predictors = _predictors([models] if isinstance(models, str) else models, seed, tune, rule, constants, rating_per)
    rows, skipped = _read(file, reading)
    held_out, also_skipped = (rows, []) if test is None else _read(test, reading)
    learners = np.unique(distinct_ids(held_out["learner_id"]).keys["hash"])
    if test is None and len(learners) < 2:
        raise InputError(f"{file} has one learner, so none can be held out. Give a test file.")
    folds = min(folds, len(learners)) if test is None else 1

    def splits() -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch]]:
        return _folds(rows, learners, folds, seed) if test is None else iter([(rows, held_out)])

    scores = []
    for name, predictor in predictors.items():
        outcomes, forecasts, whose, fit_seconds = [], [], [], 0.0
        for training, testing in splits():
            started = time.perf_counter()
            predictor.fit(training)
            fit_seconds += time.perf_counter() - started
            outcomes.append(testing["correct"].to_numpy(zero_copy_only=False))
            forecasts.append(predictor.predict(testing))
            whose.append(_places(testing, learners))
            progress(len(testing), len(held_out) * len(predictors))
        if tune and test is None and name in RULES:
            predictor.fit(rows)
        correct, chances, learner = map(np.concatenate, (outcomes, forecasts, whose))
        scores.append(_score(name, correct, chances, learner, fit_seconds, predictor))
    shared = 0 if test is None else int(np.isin(learners, keys_of(rows["learner_id"])["hash"]).sum())
    leaking = leaking_rows(held_out)
    counts = len(held_out), len(learners), folds if test is None else None, shared, leaking
    return Evaluation(scores, *counts, _warnings(shared, leaking, len(held_out)), skipped + also_skipped)


def _predictors(
    models: Sequence[str],
    seed: int,
    tune: bool,
    rule: str | None,
    constants: Mapping[str, float] | None,
    rating_per: str | None,
) -> dict[str, Predictor]:
    names = [*models, *([Settings(rule).rule] if rule else [])] or DEFAULT_MODELS
    for name in names:
        if name not in MODELS:
            raise InputError(f"There is no model {name!r}. The models are {', '.join(MODELS)}.")
    rules = [name for name in names if name in RULES]
    if not rules and (tune or constants or rating_per):
        raise InputError("Tuning, constants and rating_per are for a rule, and none is among the models.")
    given = {rule or rules[0]: constants or {}} if rules else {}
    return {
        name: RulePredictor(Settings(name, given.get(name, {}), rating_per or "learner"), tune)
        if name in RULES
        else MasteryPredictor(name, seed)
        for name in names
    }


def _warnings(shared: int, leaking: int, attempts: int) -> list[str]:
    both = f"{shared:,} learner ids are in both files, which may flatter the scores."
    leak = (
        f"At least {leaking:,} of the {attempts:,} rows seem to repeat the answer before them, as when a log has a "
        "row for each of an answer's skills. That leaks the answer, and flatters the models that look back the most."
    )
    return [warning for count, warning in ((shared, both), (leaking, leak)) if count]


def _read(file: Location, reading: dict[str, Any]) -> tuple[pa.RecordBatch, list[BadRow]]:
    """The rows that a ledger would rate: an attempt that is repeated would otherwise give away its own answer."""
    attempts = read_attempts(file, **reading)
    if not len(attempts):
        raise InputError(f"{file} has no attempts.")
    return once_each(attempts.drain(), _NEEDED), attempts.skipped


def _folds(
    rows: pa.RecordBatch, learners: Array, folds: int, seed: int
) -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch]]:
    fold_of = np.random.default_rng(seed).permutation(len(learners))[_places(rows, learners)] % folds
    return ((rows.filter(fold_of != fold), rows.filter(fold_of == fold)) for fold in range(folds))


def _places(rows: pa.RecordBatch, learners: Array) -> Array:
    whose = distinct_ids(rows["learner_id"])
    return whose.by_row(learners.searchsorted(whose.keys["hash"]))


def _score(
    name: str, correct: Array, forecasts: Array, learner: Array, fit_seconds: float, predictor: Predictor
) -> Score:
    bins = metrics.calibration(correct, forecasts)
    auc = metrics.auc(correct, forecasts), auc_interval(correct, forecasts, learner)
    log_loss = metrics.log_loss(correct, forecasts), log_loss_interval(correct, forecasts, learner)
    return Score(name, *auc, *log_loss, metrics.calibration_error(bins), bins, fit_seconds, predictor.settings())
