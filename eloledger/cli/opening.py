"""How a command that changes a ledger opens it: on the local runtime, which starts at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import eloledger
from eloledger.cli.output import compiling_notice


@contextmanager
def open_or_create(ledger: str, **settings: Any) -> Iterator[eloledger.Engine]:
    with compiling_notice(), eloledger.open(ledger, runtime="local", **settings) as engine:
        yield engine


@contextmanager
def open_existing(ledger: str) -> Iterator[eloledger.Engine]:
    require(ledger)
    with open_or_create(ledger) as engine:
        yield engine


def require(ledger: str) -> None:
    """Opening would create a ledger at a mistyped path."""
    from eloledger_ledger.chain import entry_name
    from eloledger_ledger.store import store_at

    if not store_at(ledger).exists(entry_name(0)):
        raise eloledger.InputError(f"There is no ledger at {ledger}.")
