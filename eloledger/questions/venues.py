"""Where a load test writes. Synthetic learners go into a ledger that already exists only when that is asked for."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

import eloledger
from eloledger.engine import Engine
from eloledger.records import Location
from eloledger.service import presence, tokens
from eloledger.service.routing import Access
from eloledger.service.status import instance_at
from eloledger_actors.on_ray.embedded import embedded_ray
from eloledger_ledger.chain import entry_name
from eloledger_ledger.store import store_at
from eloledger_model.errors import InputError
from eloledger_model.state import Array
from eloledger_simulation.load.pacing import Sent
from eloledger_simulation.load.targets import InProcess, OverHttp


class Venue(NamedTuple):
    name: str
    offer: Callable[[Array, pa.Table], Sent]
    engine: Engine | None


@contextmanager
def ledger_for(ledger: Location | None, url: str | None, write_synthetic_learners: bool) -> Iterator[Location]:
    if ledger is None:
        if url is not None:
            raise InputError("Name the server's ledger too (--ledger): every run ends with an audit of it.")
        with tempfile.TemporaryDirectory(prefix="eloledger-load-") as folder:
            yield Path(folder, "ledger")
        return
    exists = store_at(ledger).exists(entry_name(0))
    if url is not None and not exists:
        raise InputError(f"There is no ledger at {ledger}.")
    if exists and write_synthetic_learners is not True:
        raise InputError(
            f"A load test would leave synthetic learners and items in {ledger} for good, and real learners could be "
            "served those items. Test a scratch ledger, or if this is one, say --write-synthetic-learners."
        )
    yield ledger


@contextmanager
def venue(ledger: Location, url: str | None, http: bool, generators: int, options: dict[str, Any]) -> Iterator[Venue]:
    with ExitStack() as held:
        engine = None if url else held.enter_context(eloledger.open(ledger, **options))
        if engine and not (http or generators):
            submit_later = engine.submit_later
            yield Venue("in this process", InProcess(lambda rows: submit_later(rows, ordered=False)).offer, engine)
            return
        address = held.enter_context(serving(engine)) if engine else str(url).rstrip("/")
        target = OverHttp(address, _token(ledger, address), generators)
        if generators:
            held.enter_context(embedded_ray())
        yield Venue("over HTTP" if engine else f"at {address}", target.offer, engine)


def _token(ledger: Location, url: str) -> str:
    """It is sent only to a front end that has announced itself in this ledger."""
    store = store_at(ledger)
    if instance_at(url) not in {note.instance for note in presence.notes(store).values()}:
        raise InputError(f"{url} does not serve {ledger}.")
    if not (token := tokens.find(store, Access.GAME)):
        raise InputError("Set ELOLEDGER_TOKEN to the server's token.")
    return token


@contextmanager
def serving(engine: Engine) -> Iterator[str]:
    from eloledger.service.server import Server, listen

    with listen("127.0.0.1", 0) as listener:
        server = Server(engine, listener)
        thread = threading.Thread(target=server.run_until_drained, name="eloledger-serve")
        thread.start()
        try:
            yield server.url
        finally:
            server.should_exit = True
            thread.join()
