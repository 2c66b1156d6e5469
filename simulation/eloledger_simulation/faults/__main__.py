import sys

import click

from eloledger_simulation.faults.scenario import run_seed


@click.command()
@click.option("--first", default=0, help="The first seed.")
@click.option("--seeds", default=1, help="How many seeds to run.")
@click.option("--story", is_flag=True, help="Print everything that happened.")
def main(first: int, seeds: int, story: bool) -> None:
    """Run the real engine through simulated faults, and check its promises."""
    failed = 0
    for seed in range(first, first + seeds):
        outcome = run_seed(seed)
        if story:
            click.echo("\n".join(outcome.story))
        if outcome.broken:
            failed += 1
            click.echo(f"seed {seed}: {outcome.broken}")
    click.echo(f"{seeds - failed} passed, {failed} failed")
    sys.exit(1 if failed else 0)


main()
