"""The commands that run the HTTP API and hand out its tokens."""

import logging
from datetime import datetime
from typing import Any

import click

import eloledger
from eloledger.cli import options
from eloledger.service.limits import MOST_REQUESTS
from eloledger_model.mastery import MODELS, kind_of


@click.command()
@options.ledger
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen. Beyond loopback, add TLS.")
@click.option("--port", default=8000, type=click.IntRange(0, 65_535), metavar="N", help="0 takes any free port.")
@click.option(
    "--max-requests", default=MOST_REQUESTS, type=click.IntRange(1), metavar="N", help="More at once get 429."
)
@click.option(
    "--drain-delay-seconds",
    default=0,
    type=click.IntRange(0),
    metavar="N",
    help="After SIGTERM, fail readiness but keep serving this long.",
)
@click.option("--log-requests", is_flag=True, help="Log each request's route, status and time.")
@click.option(
    "--mastery-at", type=click.DateTime(["%H:%M"]), metavar="HH:MM", help="Run `mastery` daily, at this local time."
)
@click.option("--mastery-model", type=click.Choice(MODELS), default="bkt", help="The model for --mastery-at.")
@options.runtime_options
@options.rule_options
def serve(ledger: str, host: str, port: int, mastery_at: datetime | None, mastery_model: str, **given: Any) -> None:
    """Serve a game over HTTP.

    Requests need a bearer token: ELOLEDGER_TOKEN, or else the one that `eloledger token LEDGER` prints. A missing
    LEDGER is created. SIGTERM or Ctrl-C finishes the requests in progress and closes the ledger.
    """
    from eloledger.service import tokens
    from eloledger.service.logs import event, json_logs
    from eloledger.service.server import Server, listen, prepare_process
    from eloledger_model.compiled import when_compiling

    settings = options.take_settings(given)
    serving = {name: given.pop(name) for name in ("max_requests", "drain_delay_seconds", "log_requests")}
    tokens.check_environment()
    if mastery_at:
        kind_of(mastery_model)  # So that a missing library is named now, and not in the night.
    with listen(host, port) as listener, json_logs(), when_compiling(lambda: event(logging.INFO, "compiling")):
        event(logging.INFO, "starting", runtime=given["runtime"])
        with eloledger.open(ledger, **settings, **given) as engine:
            server = Server(engine, listener, **serving)
            prepare_process(engine)
            if mastery_at:
                from eloledger.mastering.nightly import run_nightly

                run_nightly(engine, mastery_at.time(), mastery_model, on_ray=given["runtime"] == "ray")
            server.run_until_drained()
        event(logging.INFO, "stopped")


@click.command()
@options.ledger
@click.option("--admin", is_flag=True, help="The token that may change the catalog and erase learners.")
def token(ledger: str, admin: bool) -> None:
    """Print the bearer token that `serve` expects."""
    from eloledger.service.routing import Access
    from eloledger.service.tokens import find
    from eloledger_ledger.store import store_at

    if not (found := find(store_at(ledger), Access.ADMIN if admin else Access.GAME)):
        raise eloledger.InputError(f"{ledger} has no such token. `serve` makes one unless the environment gives it.")
    click.echo(found)
