"""The commands of the mastery layer."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import eloledger
from eloledger.cli import options
from eloledger.cli.opening import open_existing, require
from eloledger.cli.output import counted, printable, progress_bar, show, show_json
from eloledger_model.mastery import MODELS

if TYPE_CHECKING:
    import pyarrow as pa

_SHOWN_ROWS = 20

fitting_options = options.together(
    click.option("--model", type=click.Choice(MODELS), default="bkt", help="What to fit."),
    click.option("--seed", type=int, default=0, metavar="N", help="The same seed gives the same fit."),
    click.option("--restarts", type=int, default=5, metavar="N", help="How many starting points BKT tries."),
)


@click.command()
@options.ledger
@fitting_options
@click.option("--runtime", type=click.Choice(["ray", "local"]), default="local", help="Where BKT's skills are fitted.")
@click.option("--out", metavar="FILE", help="Also write a copy here, as Parquet or, for a .csv name, as CSV.")
@options.as_json
def mastery(ledger: str, as_json: bool, **given: Any) -> None:
    """Work out each learner's mastery of each skill.

    The results replace the last ones in LEDGER/derived/, and show in the SQL view `mastery`, in `progress` and over
    HTTP. The ledger may be in use.
    """
    with progress_bar("Fitting"):
        done = eloledger.mastery(ledger, **given)
    if as_json:
        show_json(done)
    else:
        facts = {"rows": done.rows, "file": done.file, "head": done.head, "rows not yet sealed": done.unsealed or None}
        read = f"{counted(done.attempts, 'attempt')} by {counted(done.learners, 'learner')}"
        show(f"Fitted {done.model} to {read} in {counted(done.skills, 'skill')}.", facts)


@click.command()
@options.ledger
@click.argument("learner_id")
@click.option("--out", metavar="FILE", help="Write a page for a parent or teacher here, as HTML.")
@options.as_json
def progress(ledger: str, learner_id: str, out: str | None, as_json: bool) -> None:
    """Show a learner's skills, as `mastery` last found them."""
    from eloledger.mastering.progress import skills_in

    rows = eloledger.progress(ledger, learner_id, out=out)
    if as_json:
        show_json({"skills": rows.to_pylist()})
    elif out:
        show(f"Wrote {out}.", {})
    else:
        click.echo("mastery  stage           right lately  skill")
        for it in skills_in(rows):
            click.echo(printable(f"{it.mastery:7.0%}  {it.stage:<14}  {it.recent:<12}  {it.name}"))


@click.command()
@click.argument("source")
@fitting_options
@click.option("--out", metavar="FILE", help="Save the model here, for `eloledger.load_model`.")
@click.option("--publish", metavar="LEDGER", help="Put a 2PL's or 3PL's discriminations in this ledger's catalog.")
@options.attempt_file_options
@options.as_json
def fit(source: str, out: Path | None, publish: str | None, as_json: bool, **given: Any) -> None:
    """Fit a mastery model, and show its parameters.

    SOURCE is a ledger, or a file that `import` reads.
    """
    from eloledger.writing import outside

    out = out and outside(out, source, publish)
    if publish:
        if given["model"] not in ("irt-2pl", "irt-3pl"):
            raise click.UsageError("--publish needs --model irt-2pl or irt-3pl.")
        require(publish)
    with progress_bar("Fitting"):
        model = eloledger.fit(given.pop("model"), source, **options.stated(given))
    if out:
        model.save(out)
    published = None
    if publish:
        with open_existing(publish) as engine:
            published = model.publish(engine)
    readable = {
        part: table for part, table in model.parameters.items() if part not in ("network", "counts", "curvature")
    }
    if as_json:
        parameters = {part: table.to_pylist() for part, table in readable.items()}
        show_json({"model": model.name, "published": published, "parameters": parameters})
    else:
        show(f"Fitted {model.name}.", {"saved in": out, "discriminations published": published})
        for part, table in readable.items():
            _show_table(part, table)


def _show_table(part: str, table: pa.Table) -> None:
    from duckdb import SQLExpression

    from eloledger_ledger.views import offline_duckdb

    rows = offline_duckdb().from_arrow(table)
    rounded = (f"round(#{at}, 3)" if it.type == "double" else f"#{at}" for at, it in enumerate(table.schema, 1))
    click.echo(f"\n{part}")
    columns = (SQLExpression(text).alias(name) for text, name in zip(rounded, table.column_names, strict=True))
    rows.select(*columns).show(max_rows=_SHOWN_ROWS, max_width=160)
