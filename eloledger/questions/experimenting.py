"""`experiment`, as users call it."""

from collections.abc import Mapping
from typing import Any

from eloledger.questions import lost_updates
from eloledger.questions.experiment_sheets import Result, sheet_of
from eloledger.questions.inputs import read_cast
from eloledger.questions.sheets import page_at
from eloledger.records import Location, Progress, quiet
from eloledger.writing import outside
from eloledger_model.errors import InputError
from eloledger_model.settings import DEFAULT_RULE, Settings
from eloledger_simulation.experiments import cold_start, guessing, staircase

FEWEST_ITEMS = 20

_TAKES = {"lost-updates": "runtime", "staircase": None, "guessing": "rule", "cold-start": "rule"}


def experiment(
    name: str,
    scenario: Location | None = None,
    *,
    changes: Mapping[str, Any] | None = None,
    rule: str | None = None,
    runtime: str | None = None,
    out: Location | None = None,
    progress: Progress = quiet,
) -> Result:
    """Runs `lost-updates` (which takes `runtime`), `staircase`, `guessing` or `cold-start` (which take `rule`)."""
    if name not in _TAKES:
        raise InputError(f"There is no experiment {name!r}. There are {', '.join(_TAKES)}.")
    for option, value in (("rule", rule), ("runtime", runtime)):
        if value is not None and _TAKES[name] != option:
            raise InputError(f"The experiment {name} takes no {option}.")
    cast, settings = read_cast(scenario, changes), Settings(rule or DEFAULT_RULE)
    if name != "lost-updates" and cast.items < FEWEST_ITEMS:
        raise InputError(f"The bank has {cast.items} items, and {name} needs at least {FEWEST_ITEMS} to choose from.")
    result: Result
    with page_at(None if out is None else outside(out, scenario)) as write:
        match name:
            case "lost-updates":
                result = lost_updates.compare(cast, runtime or "ray", progress)
            case "staircase":
                result = staircase.compare(cast, progress)
            case "guessing":
                result = guessing.compare(cast, settings, progress)
            case _:
                result = cold_start.compare(cast, settings, progress)
        write(sheet_of(result))
    return result
