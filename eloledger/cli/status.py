"""The command that shows how a ledger and its servers are. It takes no lock."""

from typing import TYPE_CHECKING

import click

import eloledger
from eloledger.cli import options
from eloledger.cli.cluster import show_engine
from eloledger.cli.output import shard_facts, show, show_json

if TYPE_CHECKING:
    from eloledger.service.status import FrontEnd


@click.command()
@options.ledger
@click.option("--address", metavar="HOST:PORT", help="Also ask this Ray cluster about the ledger's engine.")
@options.as_json
def status(ledger: str, address: str | None, as_json: bool) -> None:
    """Show a ledger's size and, if it is being served, its shards, nodes, queues and lag."""
    found = eloledger.status(ledger)
    engine = eloledger.cluster.status(ledger, address) if address else None
    if as_json:
        return show_json({**vars(found), "cluster": engine} if engine else found)
    facts = {
        "rule": found.rule,
        "segments": found.segments,
        "not yet sealed": f"{found.unsealed_rows:,} rows",
        "last row": found.last_recorded_at,
        "head": found.head,
    }
    show(f"The ledger has {found.rows:,} rows.", facts)
    if engine:
        show_engine(engine)
    for server in found.servers:
        _show_server(server)
    return None if found.servers else show("No server is running.", {})


def _show_server(server: FrontEnd) -> None:
    name = f"The server at {server.url} (process {server.pid} on {server.host})"
    if server.status is None:
        return show(f"{name} cannot be asked: {server.error}.", {})
    found, engine = server.status, server.status["engine"]
    facts = {
        "trouble": engine["trouble"],
        "up for": f"{found['uptime_seconds']:,.0f} s",
        "requests": f"{found['requests_in_progress']:,} in progress",
        "queued": f"{engine['queued_rows']:,} attempts in {engine['queued_calls']:,} calls",
        "lag": f"{engine['unsealed_rows']:,} rows await Parquet, the oldest for {engine['unsealed_seconds']:,.0f} s",
        "nodes": ", ".join(engine["nodes"]),
    }
    state = "ready" if found["ready"] else "draining" if found["draining"] else "NOT ready"
    return show(f"{name} is {state}.", facts | shard_facts(engine["shards"]))
