"""Runs a front end until it is told to stop. It then takes no new work, and answers every request that it has."""

import gc
import logging
import os
import resource
import signal
import socket
import tempfile
from contextlib import closing, suppress
from dataclasses import asdict
from types import FrameType

import uvicorn

import eloledger
from eloledger.engine import Engine
from eloledger.service import limits
from eloledger.service.app import App
from eloledger.service.connections import Connection
from eloledger.service.logs import event
from eloledger.service.presence import Note, announced
from eloledger.service.service import Service
from eloledger.service.tokens import Tokens
from eloledger_model.errors import InputError
from eloledger_model.settings import Settings

_BACKLOG = 4096


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, socket.AF_INET6 if ":" in host else socket.AF_INET)[0]
        return socket.create_server(address[:2], family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}") from None


class Server(uvicorn.Server):
    """A front end for an open engine. On the main thread, SIGTERM and Ctrl-C drain it."""

    def __init__(
        self,
        engine: Engine,
        listener: socket.socket,
        *,
        max_requests: int = limits.MOST_REQUESTS,
        drain_delay_seconds: int = 0,
        log_requests: bool = False,
    ) -> None:
        self._store, self._listener = engine.session.setup.store, listener
        self.service, self.url = Service(engine, max_requests), _url(listener)
        config = uvicorn.Config(
            App(self.service, Tokens.of(self._store), log_requests=log_requests),
            loop="uvloop",
            http=Connection,
            ws="none",
            interface="asgi3",
            lifespan="off",
            log_config=None,
            log_level=logging.ERROR,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=limits.IDLE_SECONDS,
            timeout_lame_duck=drain_delay_seconds,
            timeout_graceful_shutdown=limits.DRAIN_SECONDS,
        )
        super().__init__(config)

    def run_until_drained(self) -> None:
        note = Note(self.service.instance, self.url, socket.gethostname(), os.getpid())
        with closing(self.service), announced(self._store, note):
            self.run([self._listener])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        event(logging.INFO, "listening", url=self.url, ledger=str(self._store))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.service.draining = True
        event(logging.INFO, "draining", requests=self.service.requests.used)
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn would raise the signal again after the drain, before the ledger is closed."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True


def prepare_process(engine: Engine) -> None:
    """For a process that does nothing but serve."""
    _rehearse(engine.settings())
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * limits.MOST_CONNECTIONS
    with suppress(ValueError, OSError):
        most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
    # Requests make no cycles, and the collector would only walk numba's and Ray's objects again and again.
    gc.collect()
    gc.freeze()


def _rehearse(settings: Settings) -> None:
    """Plays on a scratch ledger, so that no child waits while this process compiles or loads a kernel."""
    attempts = [{"attempt_id": "1", "learner_id": name, "item_id": name, "correct": True} for name in "abc"]
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):  # Repeats take another path, and so do states that were saved.
            with eloledger.open(folder, runtime="local", **asdict(settings)) as scratch:
                scratch.next_items("a")
                scratch.submit_independent(attempts)
                scratch.answer(attempts[0])
                scratch.answer(attempts[0] | {"attempt_id": "2"})


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
