"""Replay, as users call it."""

import re
from dataclasses import asdict, dataclass

from eloledger.moments import Moment, as_text, stamp_of
from eloledger.records import Location, Progress, Summary, quiet
from eloledger.writing import outside, write_table
from eloledger_ledger.cut import Cut
from eloledger_ledger.store import store_at
from eloledger_model.errors import DamagedLedgerError, InputError
from eloledger_replay.findings import Finding
from eloledger_replay.history import Coverage
from eloledger_replay.reading import on_cut
from eloledger_replay.rebuild import Rebuild
from eloledger_replay.verify import verify


@dataclass(frozen=True)
class Replayed(Summary):
    """Unless it is `ok`, the counts and the digest are of however far replay came."""

    ok: bool
    finding: Finding | None
    trusted: int = 0
    """Adjustments and erased rows, which set a state and are taken as given."""
    unsealed: int = 0
    """Rows that are still in logs, and that `head` does not cover yet."""
    until: str | None = None
    coverage: Coverage | None = None
    """What the expected head vouches for."""


def replay(
    path: Location,
    *,
    expect: str | None = None,
    until: Moment | None = None,
    out: Location | None = None,
    progress: Progress = quiet,
) -> Replayed:
    """Recomputes every rating from the attempts' inputs, without Ray, and compares it with each stored number.

    `expect` is a head that was kept elsewhere. `until` stops at a moment. `out` names a Parquet or CSV file for the
    rebuilt ratings. Whatever is wrong with the ledger comes back as the `finding`, and is not raised.
    """
    head, through = _head(expect), stamp_of(until)
    target = None if out is None else outside(out, path)

    def run(cut: Cut) -> Replayed:
        rebuild = Rebuild(cut.manifest.versions, keep_names=target is not None)
        finding, coverage = verify(cut, rebuild, lambda rows: progress(rows, len(cut)), head=head, through=through)
        if target is not None and finding is None:
            write_table(rebuild.table(), target)
        return Replayed(
            **asdict(rebuild.totals()),
            head=cut.manifest.head,
            ok=finding is None,
            finding=finding,
            trusted=rebuild.trusted,
            unsealed=sum(map(len, cut.unsealed)),
            until=None if until is None else as_text(through),
            coverage=coverage,
        )

    try:
        return on_cut(store_at(path), run)
    except DamagedLedgerError as error:
        return Replayed(attempts=0, learners=0, items=0, digest="", head="", ok=False, finding=Finding.of(error))


def _head(given: str | None) -> str | None:
    if given is not None and not (isinstance(given, str) and re.fullmatch(r"\s*[0-9a-fA-F]{64}\s*", given)):
        raise InputError(f"{given!r} is not a head, which has 64 hexadecimal digits.")
    return given and given.strip().lower()
