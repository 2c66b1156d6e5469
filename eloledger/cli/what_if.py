"""The command that rates the same answers under other settings."""

from typing import TYPE_CHECKING, Any

import click

import eloledger
from eloledger.cli import options
from eloledger.cli.output import progress_bar, show, show_json

if TYPE_CHECKING:
    from eloledger.imagining import Outcome
    from eloledger_replay.comparison import Shift


def _lists(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, list[float]]:
    texts = options.pairs(context, option, given)
    return {name: [click.FLOAT(part, option, context) for part in text.split(",")] for name, text in texts.items()}


@click.command("what-if")
@options.ledger
@options.rule_options
@click.option("--without-item", "without_items", metavar="ID", multiple=True, help="As if nobody had answered it.")
@click.option("--without-learner", "without_learners", metavar="ID", multiple=True, help="As if they had never played.")
@click.option("--sweep", metavar="NAME=A,B,...", multiple=True, callback=_lists, help="Try every combination.")
@click.option("--runtime", type=click.Choice(["local", "ray"]), default="local", help="On Ray, each is a task.")
@click.option("--out", metavar="FILE", help="Write every rating, both ways, as Parquet or, for a .csv name, as CSV.")
@options.as_json
def what_if(ledger: str, as_json: bool, **given: Any) -> None:
    """Rate the same answers under other settings, and compare with what happened.

    What you do not name stays as the ledger had it. The ledger is only read, and may be in use.
    """
    settings = options.take_settings(given)
    with progress_bar("Replaying") as progress:
        found = eloledger.what_if(ledger, progress=progress, **settings, **given)
    if as_json:
        return show_json(found)
    for outcome in found.outcomes:
        facts = {"attempts": f"{outcome.attempts:,} of {found.actual.attempts:,}", **_predictions(outcome)}
        facts |= _shift("ratings", outcome.learner_shift) | _shift("difficulties", outcome.item_shift)
        facts["digest"] = outcome.digest + " (the ledger's own)" * (outcome.digest == found.actual.digest)
        show(f"With {_changes(outcome)}:", facts)
    return click.echo(found.note)


def _changes(outcome: Outcome) -> str:
    scenario = outcome.scenario
    changes = [f"the rule {scenario.rule}"] * bool(scenario.rule)
    changes += [f"a rating per {scenario.rating_per}"] * bool(scenario.rating_per)
    changes += [f"{name}={value:g}" for name, value in scenario.constants.items()]
    for kind, ids in (("item", scenario.without_items), ("learner", scenario.without_learners)):
        changes += [f"no {kind} {text!r}" for text in ids]
    return ", ".join(changes) or "nothing changed"


def _predictions(outcome: Outcome) -> dict[str, str]:
    imagined, actual = outcome.predictions, outcome.actual_predictions
    scores = {"AUC": (imagined.auc, actual.auc), "log loss": (imagined.log_loss, actual.log_loss)}
    return {name: f"{new:.4f}, against {old:.4f}" for name, (new, old) in scores.items() if new is not None}


def _shift(name: str, shift: Shift | None) -> dict[str, str]:
    if shift is None:
        return {name: "none to compare"}
    moved = (
        f"{shift.compared:,} move by {shift.mean_absolute_change:.1f} points on average ({shift.mean_change:+.1f} net)"
    )
    facts = {name: moved + ("" if shift.correlation is None else f", with a correlation of {shift.correlation:.3f}")}
    if movers := [f"{mover.id!r} {mover.actual:.0f} → {mover.what_if:.0f}" for mover in shift.movers[:3]]:
        facts[f"{name}, most moved"] = ", ".join(movers)
    return facts
