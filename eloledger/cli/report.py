"""The command that writes a ledger's health page."""

import click

import eloledger
from eloledger.cli import options
from eloledger.cli.output import progress_bar, show, show_json


@click.command()
@options.ledger
@click.argument("file", required=False)
@click.option("--out", metavar="FILE", help="Another way to give FILE.")
@click.option("--expect", metavar="HEAD", help="A head that you kept. The ledger must go on from it.")
@options.as_json
def report(ledger: str, file: str | None, out: str | None, expect: str | None, as_json: bool) -> int:
    """Write one HTML page on a ledger's health.

    It has the audit, trajectories, calibration, drift, exposure, gaps in the bank and suspect items, and works
    offline. FILE is report.html by default. The exit status is 1 if the audit fails. The ledger may be in use.
    """
    if file and out:
        raise click.UsageError("Give FILE or --out, not both.")
    with progress_bar("Replaying") as progress:
        done = eloledger.report(ledger, file or out or "report.html", expect=expect, progress=progress)
    if as_json:
        show_json(done)
    else:
        facts: dict[str, object] = {"audit": "passed" if done.ok else f"FAILED. {done.audit.finding}"}
        if done.success_rate is not None:
            facts |= {
                "success": f"{done.success_rate:.1%}",
                "suspect items": len(done.suspects),
                "gaps in the bank": len(done.gaps),
            }
        show(f"Wrote {done.file}.", facts)
    return int(not done.ok)
