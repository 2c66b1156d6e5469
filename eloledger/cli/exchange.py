"""The commands that hand attempts to other tools, and check theirs."""

from pathlib import Path
from typing import Any

import click

import eloledger
from eloledger.cli import options
from eloledger.cli.output import compiling_notice, counted, extent, printable, progress_bar, show, show_json

_FINDINGS_SHOWN = 20


@click.command()
@options.ledger
@click.argument("file")
@click.option(
    "--format", "form", type=click.Choice(["parquet", "csv", "sqlite", "sql"]), help="If FILE's name does not say."
)
@options.as_json
def export(ledger: str, file: str, form: str | None, as_json: bool) -> None:
    """Write every attempt to a file.

    FILE ends in .parquet, .csv, .sqlite or .sql, which is SQL text for Cloudflare D1. The ledger may be in use.
    """
    with progress_bar("Exporting") as progress:
        done = eloledger.export(ledger, file, format=form, progress=progress)
    if as_json:
        show_json(done)
    else:
        show(f"Exported {counted(done.attempts, 'attempt')} to {done.file}.", {"bytes": done.bytes, "head": done.head})


@click.command()
@click.argument("file", type=options.FILE)
@click.option(
    "--rule",
    metavar="NAME",
    help="classic, math-garden, or other to check only the chains. By default, the one that fits.",
)
@options.constants
@click.option("--rating-per", type=click.Choice(["learner", "domain", "skill"]), help="By default, the one that fits.")
@click.option("--tolerance", type=float, metavar="POINTS", help="By default, what the table's rounding accounts for.")
@options.table_options
@options.database_table
@click.option("--out", metavar="FILE", help="Write every finding here, as Parquet or, for a .csv name, as CSV.")
@options.as_json
def audit(file: Path, as_json: bool, **given: Any) -> int:
    """Check anyone's table of rated attempts.

    FILE is a D1 SQL dump, SQLite, CSV or Parquet, with each attempt's values before and after. The exit status is 1
    if it has lost updates, doubled or missing attempts, or wrong arithmetic. To check a ledger, use replay.
    """
    with compiling_notice():
        found = eloledger.audit(file, **given)
    if as_json:
        show_json(found)
        return int(not found.ok)
    facts = {
        "format": found.format,
        "table": extent(found.attempts, found.learners, found.items),
        "recomputed": f"{found.recomputed:,} rows under {', '.join(found.rules)}" if found.rules else "nothing",
        "tolerance": f"{found.tolerance:g} points" if found.rules else None,
        "a rating per": found.rating_per,
        "adjustments trusted": found.trusted or None,
        "lost updates": found.lost_updates,
        "doubled attempts": found.doubled_attempts,
        "missing attempts": found.missing_attempts,
        "wrong arithmetic": found.wrong_arithmetic,
    }
    show(f"The audit of {file.name} {'found nothing wrong' if found.ok else 'FAILED'}.", facts)
    more = ["There are more. --out FILE lists them all."] * (len(found.findings) > _FINDINGS_SHOWN and not given["out"])
    for line in (*found.notes, *found.findings[:_FINDINGS_SHOWN], *more):
        click.echo(printable(str(line)))
    return int(not found.ok)
