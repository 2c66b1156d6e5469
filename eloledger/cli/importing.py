"""The command that rates a file of attempts."""

from pathlib import Path
from typing import Any

import click

import eloledger
from eloledger.cli import options
from eloledger.cli.output import counted, ledger_facts, progress_bar, show, show_json, show_skipped


@click.command("import")
@options.ledger
@click.argument("file", type=options.FILE)
@options.attempt_file_options
@options.rule_options
@options.as_json
def import_(ledger: str, file: Path, as_json: bool, **given: Any) -> int:
    """Rate the attempts in a file.

    FILE is CSV, TSV, Parquet, JSON Lines or knowledge tracing's three lines to a learner, and may be gzipped.
    ASSISTments and DataShop exports are recognised. Importing a file twice adds nothing. A missing LEDGER is created.
    """
    settings = options.take_settings(given)
    with progress_bar("Importing") as progress:
        done = eloledger.import_file(ledger, file, progress=progress, **settings, **given)
    show_skipped(done.skipped)
    for refused in done.rejections:
        click.echo("Refused attempt {attempt_id!r} of learner {learner_id!r}: {reason}".format(**refused), err=True)
    if as_json:
        show_json(done)
    else:
        counts = {
            "already there": done.duplicates,
            "not answers": done.not_answers,
            "merged repeats": done.merged,
            "skipped": len(done.skipped),
            "refused": done.rejected,
            "columns not read": ", ".join(done.ignored_columns),
        }
        facts: dict[str, object] = {name: count for name, count in counts.items() if count}
        show(
            f"Imported {counted(done.applied, 'attempt')} from {file.name} ({done.format}).", facts | ledger_facts(done)
        )
    return 2 if done.rejected and not given["skip_invalid"] else 0
