import click

import eloledger
from eloledger.cli import options
from eloledger.cli.output import ledger_facts, progress_bar, show, show_json


@click.command()
@options.ledger
@click.option("--out", metavar="FILE", help="Write the rebuilt ratings here, as Parquet or, for a .csv name, as CSV.")
@options.as_json
def replay(ledger: str, out: str | None, as_json: bool) -> int:
    """Recompute every rating, and compare it with the ledger bit for bit.

    The exit status is 1 if anything differs or is damaged. The ledger may be in use.
    """
    with progress_bar("Replaying") as progress:
        found = eloledger.replay(ledger, out=out, progress=progress)
    if as_json:
        show_json(found)
    elif found.difference:
        show(f"Replay FAILED. {found.difference}", {})
    else:
        notes = {"adjustments trusted": found.trusted or None, "rows not yet sealed": found.unsealed or None}
        show("Replay matches every stored number, bit for bit.", ledger_facts(found) | notes)
    return 0 if found.ok else 1
