"""The commands that run a ledger's engine on a Ray cluster."""

from typing import TYPE_CHECKING, Any

import click

from eloledger.cli import options
from eloledger.cli.output import shard_facts, show, show_json

if TYPE_CHECKING:
    from eloledger.cluster import ClusterStatus

_common = options.together(
    options.ledger,
    click.option("--address", default="auto", metavar="HOST:PORT", help="The Ray head. auto is this machine's Ray."),
    options.as_json,
)
_counts = options.together(
    click.option("--learner-shards", type=int, metavar="N"),
    click.option("--item-shards", type=int, metavar="N"),
)


@click.group()
def cluster() -> None:
    """Run a ledger's engine on a Ray cluster.

    Run these on one of the cluster's nodes, with its RAY_AUTH_TOKEN. LEDGER is an s3:// address, or a folder that
    every node shares.
    """


@cluster.command(context_settings={"ignore_unknown_options": True})
@click.argument("ray_options", nargs=-1, required=True, type=click.UNPROCESSED)
def node(ray_options: tuple[str, ...]) -> None:
    """Run a Ray node that sends no reports.

    RAY_OPTIONS go to `ray start`: --head on the first machine, and --address HOST:PORT on the others.
    """
    from eloledger_actors.on_ray.node import become_node

    become_node(ray_options)


@cluster.command()
@_common
@_counts
@click.option("--memory-budget-mb", type=float, metavar="N", help="Idle learners hibernate to stay within this.")
@options.rule_options
def start(ledger: str, address: str, as_json: bool, **given: Any) -> None:
    """Start the engine, unless it is running. It has 2 shards of each kind by default."""
    from eloledger.cluster import start

    settings = options.take_settings(given)
    show_engine(start(ledger, address, **settings, **given), as_json)


@cluster.command()
@_common
def stop(ledger: str, address: str, as_json: bool) -> None:
    """Seal the ledger and end its actors."""
    from eloledger.cluster import stop

    stopped = stop(ledger, address)
    if as_json:
        return show_json({"stopped": stopped})
    return show("The engine has stopped." if stopped else "The engine was not running.", {})


@cluster.command()
@_common
@_counts
def reshard(ledger: str, address: str, as_json: bool, **counts: int | None) -> None:
    """Change the shard counts. Clients' calls wait meanwhile."""
    from eloledger.cluster import reshard

    if set(counts.values()) == {None}:
        raise click.UsageError("Give --learner-shards, --item-shards or both.")
    show_engine(reshard(ledger, address, **counts), as_json)


@cluster.command("roll-over")
@_common
def roll_over(ledger: str, address: str, as_json: bool) -> None:
    """Restart the engine as the version now installed, spread over the nodes now present."""
    from eloledger.cluster import roll_over

    show_engine(roll_over(ledger, address), as_json)


@cluster.command()
@_common
def status(ledger: str, address: str, as_json: bool) -> None:
    """Show the engine's state and where its shards are."""
    from eloledger.cluster import status

    show_engine(status(ledger, address), as_json)


def show_engine(engine: ClusterStatus, as_json: bool = False) -> None:
    if as_json:
        return show_json(engine)
    coordinator = engine.pid and f"process {engine.pid} on {engine.node}"
    facts = {"trouble": engine.trouble, "build": engine.build, "coordinator": coordinator}
    shards = shard_facts(shard._asdict() for shard in engine.shards)
    unfit = {f"without {name}": why for name, why in engine.unfit_nodes.items()}
    return show(f"The engine is {engine.state}.", facts | shards | unfit)
