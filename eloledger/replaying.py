"""Replay, as users call it."""

from dataclasses import asdict, dataclass
from pathlib import Path

from eloledger.records import Location, Progress, Summary, quiet
from eloledger.writing import write_table
from eloledger_ledger.cut import Cut
from eloledger_ledger.store import store_at
from eloledger_replay.rebuild import Rebuild
from eloledger_replay.verify import Difference, verify


@dataclass(frozen=True)
class Replayed(Summary):
    ok: bool
    difference: Difference | None
    trusted: int
    """Adjustments, which set a state and are taken as given."""
    unsealed: int
    """Rows that are still in logs, and that `head` does not cover yet."""


def replay(path: Location, *, out: Location | None = None, progress: Progress = quiet) -> Replayed:
    """Recomputes every rating from the attempts' inputs, without Ray, and compares it with each stored number.

    `out` names a Parquet or CSV file for the rebuilt ratings. A damaged file raises `DamagedLedgerError`.
    """
    cut = Cut.take(store_at(path))
    rebuild = Rebuild(cut.manifest.versions, keep_names=out is not None)
    difference = verify(cut, rebuild, lambda rows: progress(rows, len(cut)))
    if out is not None and difference is None:
        write_table(rebuild.table(), Path(out))
    return Replayed(
        **asdict(rebuild.totals()),
        head=cut.manifest.head,
        ok=difference is None,
        difference=difference,
        trusted=rebuild.trusted,
        unsealed=sum(map(len, cut.unsealed)),
    )
