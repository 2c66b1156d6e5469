"""What-if, as users call it: one scenario, or a sweep over constants."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial

import pyarrow as pa

from eloledger import arguments
from eloledger.records import Location, Progress, quiet
from eloledger.writing import outside, write_table
from eloledger_actors.on_ray.tasks import map_on_ray
from eloledger_ledger.cut import Cut
from eloledger_ledger.store import store_at
from eloledger_model.digest import Totals
from eloledger_model.errors import DamagedLedgerError, InputError
from eloledger_replay.comparison import Shift, shift_of, side_by_side
from eloledger_replay.reading import on_cut
from eloledger_replay.rebuild import Rebuild
from eloledger_replay.verify import verify
from eloledger_replay.what_if import Played, Predictions, Scenario, check_names, play

MOST_SCENARIOS = 1000

NOTE = "The items that were served, and the answers to them, stay as they were. Other ratings would have served others."


@dataclass(frozen=True)
class Outcome(Totals):
    scenario: Scenario
    predictions: Predictions
    actual_predictions: Predictions
    """The ledger's own, for the same answers."""
    learner_shift: Shift | None
    item_shift: Shift | None


@dataclass(frozen=True)
class WhatIf:
    actual: Totals
    outcomes: list[Outcome]
    note: str = NOTE


def what_if(
    path: Location,
    *,
    rule: str | None = None,
    constants: Mapping[str, float] | None = None,
    rating_per: str | None = None,
    without_items: Iterable[str] = (),
    without_learners: Iterable[str] = (),
    sweep: Mapping[str, Iterable[float]] | None = None,
    runtime: str = "local",
    out: Location | None = None,
    progress: Progress = quiet,
) -> WhatIf:
    """Rates the ledger's answers again with these changes, and compares ratings and predictions with what happened.

    `sweep` gives an outcome for each combination of its constants' values, as Ray tasks if `runtime` is "ray".
    `out` names a Parquet or CSV file for every rating, both ways. The ledger is only read, and may be in use.
    """
    arguments.runtime(runtime)
    target = None if out is None else outside(out, path)
    items, learners = arguments.ids("item_id", without_items), arguments.ids("learner_id", without_learners)
    base = Scenario(rule, dict(constants or {}), rating_per, tuple(items.to_pylist()), tuple(learners.to_pylist()))
    scenarios = _swept(base, {name: list(values) for name, values in (sweep or {}).items()})

    def run(cut: Cut) -> WhatIf:
        def advance(rows: int) -> None:
            progress(rows, len(cut) * (1 + len(scenarios)))

        for scenario in scenarios:
            scenario.versions(cut.manifest.versions)  # A bad setting is refused before any work.
        actual = Rebuild(cut.manifest.versions, keep_names=True)
        if finding := verify(cut, actual, advance)[0]:
            raise DamagedLedgerError(finding.message, finding.file)
        check_names(base, ratings := actual.table())
        outcomes, tables = [], []
        for scenario, played in zip(scenarios, _play_all(cut, scenarios, runtime, advance), strict=True):
            both = side_by_side(ratings, played.ratings)
            outcomes.append(_outcome(scenario, played, both))
            if target is not None:
                for name in sweep or ():
                    both = both.append_column(name, pa.repeat(float(scenario.constants[name]), len(both)))
                tables.append(both)
        if target is not None:
            write_table(pa.concat_tables(tables), target)
        return WhatIf(actual.totals(), outcomes)

    return on_cut(store_at(path), run)


def _outcome(scenario: Scenario, played: Played, both: pa.Table) -> Outcome:
    return Outcome(
        **asdict(played.totals),
        scenario=scenario,
        predictions=played.predictions,
        actual_predictions=played.actual_predictions,
        learner_shift=shift_of(both, "learner"),
        item_shift=shift_of(both, "item"),
    )


def _swept(base: Scenario, sweep: dict[str, list[float]]) -> list[Scenario]:
    if not 0 < (count := math.prod(map(len, sweep.values()))) <= MOST_SCENARIOS:
        raise InputError(f"This sweep has {count:,} combinations, but must have from 1 to {MOST_SCENARIOS:,}.")
    combinations = (dict(zip(sweep, values, strict=True)) for values in itertools.product(*sweep.values()))
    return [replace(base, constants={**base.constants, **constants}) for constants in combinations]


def _play_all(cut: Cut, scenarios: list[Scenario], runtime: str, advance: Callable[[int], None]) -> Iterator[Played]:
    if runtime == "local":
        yield from (play(cut, scenario, advance) for scenario in scenarios)
        return
    # Every task gets this very cut, so that all rate the same rows however the ledger grows meanwhile.
    portable = replace(cut, pinned={file: pa.py_buffer(data) for file, data in cut.pinned.items()})
    for played in map_on_ray(partial(play, portable), scenarios):
        advance(len(cut))
        yield played
