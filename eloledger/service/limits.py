"""What one front end accepts. Past any of these it refuses at once, so its memory has a ceiling."""

from collections.abc import Iterator
from contextlib import contextmanager

from eloledger_model.errors import OverloadedError

MOST_BODY_BYTES = 16 << 20
MOST_HEAD_BYTES = 64 << 10
MOST_ROWS = 65_536
MOST_DEPTH = 32
MOST_NEXT_ITEMS = 100
MOST_PAGE_ROWS = 1000

MOST_CONNECTIONS = 10_000
MOST_PIPELINED = 256
MOST_REQUESTS = 1024
"""In progress at once, unless `serve` is told otherwise."""
MOST_HISTORIES = 128
HELD_BYTES = 2 * MOST_BODY_BYTES
HELD_ROWS = 2 * MOST_ROWS

SMALL_BODY_BYTES = 16 << 10
"""Up to here a body is read on the event loop, and does not count towards `HELD_BYTES`."""

PATIENCE_SECONDS = 30.0
"""A client has at least this long to send a request or read an answer, and at most twice as long."""
IDLE_SECONDS = 75
"""Longer than load balancers usually keep an idle connection, so that they are the ones to close it."""
DRAIN_SECONDS = 25
RETRY_AFTER_SECONDS = 1


class Budget:
    """A fixed amount that the requests in progress share. It belongs to the event loop."""

    def __init__(self, size: int, unit: str) -> None:
        self.used = 0
        self.size, self._unit = size, unit

    def take(self, amount: int) -> None:
        if self.used + amount > self.size:
            raise self.error()
        self.used += amount

    def error(self) -> OverloadedError:
        return OverloadedError(f"The service is full: it works on at most {self.size:,} {self._unit} at once.")

    @contextmanager
    def held(self, amount: int) -> Iterator[None]:
        self.take(amount)
        try:
            yield
        finally:
            self.used -= amount
