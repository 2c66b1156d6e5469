import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

import eloledger
from eloledger.cli import options
from eloledger.cli.output import printable, progress_bar, show, show_json


@click.command()
@click.argument("file", type=options.FILE)
@click.option("--test", type=options.FILE, help="The held-out learners. Without it, FILE's learners take turns.")
@click.option("--model", "models", metavar="NAME", multiple=True, help="By default steady, classic and math-garden.")
@click.option("--folds", default=5, metavar="N", help="How many groups take turns, without --test.")
@click.option("--seed", default=0, metavar="N", help="Decides the groups.")
@click.option("--tune", is_flag=True, help="Fit each rule's constants, on the training learners alone.")
@click.option("--out", type=click.Path(path_type=Path), help="Write the first model's settings, for --settings.")
@options.attempt_file_options
@options.rule_options
@options.as_json
def evaluate(file: Path, out: Path | None, as_json: bool, **given: Any) -> None:
    """Score the rules' forecasts on held-out learners.

    Each answer is forecast before it is seen. FILE is anything that `import` reads. No ledger is touched.
    """
    from eloledger.writing import replacing

    settings = options.take_settings(given)
    if out and out.exists() and any(out.samefile(log) for log in (file, given["test"]) if log):
        raise click.BadParameter(f"{out} is the log itself.", param_hint="--out")
    with ExitStack() as stack:
        draft = stack.enter_context(replacing(out)) if out else None  # A bad path should fail before a long fit.
        done = eloledger.evaluate(file, progress=stack.enter_context(progress_bar("Evaluating")), **settings, **given)
        if draft:
            draft.write_text(json.dumps(done.models[0].settings, indent=2) + "\n")
    for row in done.skipped:
        click.echo(printable(f"Skipped {row}"), err=True)
    if done.shared_learners:
        click.echo(f"{done.shared_learners:,} learner ids are in both files, which may flatter the scores.", err=True)
    if as_json:
        show_json(done)
        return
    lines: dict[str, object] = {"model": "AUC     log loss  calibration error  fit"}
    for score in done.models:
        auc = "none  " if score.auc is None else f"{score.auc:.4f}"
        lines[score.model] = (
            f"{auc}  {score.log_loss:<8.4f}  {score.calibration_error:<17.4f}  {score.fit_seconds:.1f} s"
        )
    folds = f", in {done.folds} folds" if done.folds else ""
    show(f"Forecast {done.attempts:,} attempts by {done.learners:,} held-out learners{folds}.", lines)
    if out:
        click.echo(printable(f"Wrote the settings of {done.models[0].model} to {out}."))
