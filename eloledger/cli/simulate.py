"""The command that fills a ledger with synthetic learners' answers."""

from typing import Any

import click

import eloledger
from eloledger.cli import options
from eloledger.cli.output import ledger_facts, progress_bar, show, show_json


@click.command()
@options.ledger
@click.option("--learners", default=1000, metavar="N", help="How many learners play.")
@click.option("--items", default=500, metavar="N", help="How many items the bank has.")
@click.option("--attempts", default=100_000, metavar="N", help="How many answers they give in all.")
@click.option("--seed", default=0, metavar="N", help="One seed gives one digest, on any runtime and shards.")
@options.runtime_options
@options.rule_options
@options.as_json
def simulate(ledger: str, as_json: bool, **given: Any) -> None:
    """Have synthetic learners play against the engine.

    Their true abilities are known, so the ratings can be checked against them. A missing LEDGER is created.
    """
    settings = options.take_settings(given)
    with progress_bar("Simulating") as progress:
        run = eloledger.simulate(ledger, progress=progress, **settings, **given)
    if as_json:
        return show_json(run)
    recovery = run.ability_error and f"correlation {run.ability_correlation:.3f}, error {run.ability_error:.0f} points"
    facts = {
        "throughput": f"{run.attempts_per_second:,.0f} attempts/s, each chosen, rated and synced",
        "success rate": None if run.success_rate is None else f"{run.success_rate:.1%}",
        "true abilities": recovery,
    }
    return show(f"Simulated {run.simulated_attempts:,} attempts in {run.seconds:.1f} s.", facts | ledger_facts(run))
