"""The command that scores forecasts on held-out learners."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

import eloledger
from eloledger.cli import options
from eloledger.cli.output import printable, progress_bar, show, show_json, show_skipped
from eloledger_model.mastery import MODELS


@click.command()
@click.argument("file", type=options.FILE)
@click.option("--test", type=options.FILE, help="The held-out learners. Without it, FILE's learners take turns.")
@click.option(
    "--model",
    "models",
    metavar="NAME",
    multiple=True,
    help=f"steady, classic, math-garden (by default these three), {', '.join(MODELS)}.",
)
@click.option("--folds", default=5, metavar="N", help="How many groups take turns, without --test.")
@click.option("--seed", default=0, metavar="N", help="Decides the groups, and the mastery models' fits.")
@click.option("--tune", is_flag=True, help="Fit each rule's constants, on the training learners alone.")
@click.option("--out", type=click.Path(path_type=Path), help="Write the first model's settings, for --settings.")
@click.option("--plot", type=click.Path(path_type=Path), help="Write an HTML page with calibration plots.")
@options.attempt_file_options
@options.rule_options
@options.as_json
def evaluate(file: Path, out: Path | None, plot: Path | None, as_json: bool, **given: Any) -> None:
    """Score the forecasts of rules and mastery models on held-out learners.

    Each answer is forecast before it is seen. FILE is anything that `import` reads. No ledger is touched.
    """
    from eloledger.writing import outside, replacing

    settings = options.take_settings(given)
    out, plot = (path and outside(path, file, given["test"]) for path in (out, plot))
    if out and given["models"] and given["models"][0] in MODELS:
        raise click.BadParameter("the first model must be a rule. `fit --out` saves the others.", param_hint="--out")
    with ExitStack() as stack:
        draft = stack.enter_context(replacing(out)) if out else None  # A bad path should fail before a long fit.
        page = stack.enter_context(replacing(plot)) if plot else None
        done = eloledger.evaluate(file, progress=stack.enter_context(progress_bar("Evaluating")), **settings, **given)
        if draft:
            draft.write_text(json.dumps(done.models[0].settings, indent=2) + "\n")
        if page:
            from eloledger.comparing.page import evaluation_page

            page.write_text(evaluation_page(done), "utf-8")
    show_skipped(done.skipped)
    for warning in done.warnings:
        click.echo(warning, err=True)
    if as_json:
        show_json(done)
        return
    lines: dict[str, object] = {"model": f"{'AUC (95% interval)':<22}{'log loss':<22}calibration error  fit"}
    for score in done.models:
        measures = _measure(score.auc, score.auc_interval) + _measure(score.log_loss, score.log_loss_interval)
        lines[score.model] = f"{measures}{score.calibration_error:<17.4f}  {score.fit_seconds:.1f} s"
    folds = f", in {done.folds} folds" if done.folds else ""
    show(f"Forecast {done.attempts:,} attempts by {done.learners:,} held-out learners{folds}.", lines)
    if out:
        click.echo(printable(f"Wrote the settings of {done.models[0].model} to {out}."))


def _measure(value: float | None, interval: tuple[float, float] | None) -> str:
    text = "none" if value is None else f"{value:.4f}" + (" ({:.3f}–{:.3f})".format(*interval) if interval else "")
    return f"{text:<22}"
