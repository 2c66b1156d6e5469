"""The commands that check a ledger's past, and bring it back."""

from typing import TYPE_CHECKING, Any

import click

import eloledger
from eloledger.cli import options
from eloledger.cli.output import ledger_facts, progress_bar, show, show_json

if TYPE_CHECKING:
    from eloledger.replaying import Replayed

_until = click.option("--until", metavar="TIME", help="An ISO time, in UTC unless it has a zone, or a recorded_at.")

_VERDICTS = {"damage": "damage", "tampering": "tampering", "computation": "a wrong computation"}


@click.command()
@options.ledger
@click.option("--expect", metavar="HEAD", help="A head that you kept. The ledger must go on from it.")
@_until
@click.option("--out", metavar="FILE", help="Write the rebuilt ratings here, as Parquet or, for a .csv name, as CSV.")
@options.as_json
def replay(ledger: str, as_json: bool, **given: Any) -> int:
    """Recompute every rating, and compare it with the ledger bit for bit.

    The exit status is 1 if anything is damaged, tampered with or wrongly computed. The ledger may be in use.
    """
    with progress_bar("Replaying") as progress:
        found = eloledger.replay(ledger, progress=progress, **given)
    if as_json:
        show_json(found)
    elif found.finding:
        place = {name: getattr(found.finding, name) for name in ("file", "row", "column", "stored", "expected")}
        facts = {name: str(value) for name, value in place.items() if value is not None}
        show(f"Replay FAILED, and found {_VERDICTS[found.finding.kind]}. {found.finding}", facts)
    else:
        _show_success(found)
    return 0 if found.ok else 1


@click.command()
@options.ledger
@click.argument("new_ledger")
@_until
@options.as_json
def restore(ledger: str, new_ledger: str, until: str | None, as_json: bool) -> None:
    """Build a new ledger that is what LEDGER was at a moment.

    LEDGER is verified up to that moment, is left as it is, and may be in use. Without --until this is a backup.
    """
    with progress_bar("Restoring") as progress:
        restored = eloledger.restore(ledger, new_ledger, until=until, progress=progress)
    return show_json(restored) if as_json else show(f"Restored into {new_ledger}.", ledger_facts(restored))


def _show_success(found: Replayed) -> None:
    notes = {"until": found.until, "adjustments trusted": found.trusted or None}
    notes["rows not yet sealed"] = found.unsealed or None
    show("Replay matches every stored number, bit for bit.", ledger_facts(found) | notes)
    if not (coverage := found.coverage):
        return
    rows = {"rows that it vouches for": coverage.vouched_rows, "rows since": coverage.newer_rows}
    if coverage.erasures:
        rows["rows that it no longer vouches for"] = coverage.rewritten_rows
    show(f"The ledger goes on from the expected head{', BUT ONLY THROUGH AN ERASURE' * bool(coverage.erasures)}.", rows)
    for receipt in coverage.erasures:
        heads = {"old head": receipt.old_head, "new head": receipt.new_head}
        show(f"An erasure of {receipt.rows:,} rows is recorded. Trust it only if you hold this receipt:", heads)
