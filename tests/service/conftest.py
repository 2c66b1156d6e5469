import threading
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import httpx
import pytest

from eloledger.service import tokens
from eloledger.service.routing import Access
from eloledger.service.server import Server, listen


class Served(NamedTuple):
    server: Server
    game: httpx.Client
    admin: httpx.Client
    stranger: httpx.Client


@pytest.fixture(autouse=True)
def _no_tokens_from_outside(monkeypatch):
    for variable in tokens.VARIABLES.values():
        monkeypatch.delenv(variable, raising=False)


@contextmanager
def _serving(engine, **options):
    with listen("127.0.0.1", 0) as listener, ExitStack() as clients:
        server = Server(engine, listener, **options)
        thread = threading.Thread(target=server.run_until_drained)
        thread.start()

        def client(access):
            token = access and tokens.find(engine.session.setup.store, access)
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            made = httpx.Client(base_url=server.url, headers=headers, trust_env=False, verify=False, timeout=120)
            return clients.enter_context(made)

        try:
            served = Served(server, client(Access.GAME), client(Access.ADMIN), client(Access.OPEN))
            served.stranger.get("/health").raise_for_status()
            yield served
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serving():
    """Runs a real server on a thread, for the length of a `with` block."""
    return _serving


@pytest.fixture
def served(engine):
    with _serving(engine) as running:
        yield running


@pytest.fixture
def game(served):
    return served.game


@pytest.fixture
def admin(served):
    return served.admin
