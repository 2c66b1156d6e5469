"""`report`: one page that says whether a ledger is intact, and how well its ratings and its bank of items work."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from eloledger.pages import render, write_page
from eloledger.records import Location, Progress, quiet
from eloledger.replaying import Replayed, replay
from eloledger.reporting import drawings
from eloledger.reporting.bank import Gap, Suspect
from eloledger.reporting.survey import Survey, survey
from eloledger.trials import Arms, compare_arms
from eloledger.writing import outside
from eloledger_ledger.store import store_at
from eloledger_model.errors import DamagedLedgerError
from eloledger_replay.reading import on_cut


@dataclass(frozen=True)
class Reported:
    """The page's main figures. A damaged ledger has none but its audit."""

    file: str
    ok: bool
    audit: Replayed
    success_rate: float | None = None
    calibration_error: float | None = None
    """The mean distance between predicted and observed success, over twenty bands of prediction."""
    suspects: list[Suspect] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    trial: Arms | None = None
    """The arms of the latest staircase trial, if there has been one."""


def report(
    path: Location, file: Location = "report.html", *, expect: str | None = None, progress: Progress = quiet
) -> Reported:
    """Replays the ledger and writes the page, which works offline. `expect` is a head, as for `replay`."""
    target = outside(file, path)
    with ThreadPoolExecutor(1) as pool:
        surveying = pool.submit(_surveyed, path)
        audit = replay(path, expect=expect, progress=progress)
        found, charts = surveying.result()
    arms = compare_arms(path) if found else None
    title = f"Report on {Path(path).resolve().name}"
    write_page(
        target, render(__name__, "report.html", title=title, audit=audit, survey=found, charts=charts, arms=arms)
    )
    if found is None:
        return Reported(str(target), audit.ok, audit)
    return Reported(
        str(target), audit.ok, audit, found.success_rate, found.calibration_error, found.suspects, found.gaps, arms
    )


def _surveyed(path: Location) -> tuple[Survey | None, dict[str, str]]:
    try:
        found = on_cut(store_at(path), survey)
    except DamagedLedgerError:  # The audit says what is wrong.
        return None, {}
    return found, drawings.draw(found) if found else {}
