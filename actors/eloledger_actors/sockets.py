"""A line to a shard on this machine: a Unix socket in a private folder, at a fraction of the cost of a Ray call.

Each message is its length and then its bytes. The shard answers every message, in order.
"""

import asyncio
import pickle
import shutil
import socket
import struct
import tempfile
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from eloledger_actors.packing import pieces_of, unpack
from eloledger_ledger.disk import Bytes

_LENGTH = struct.Struct("<Q")
_LONGEST_TEMP_PATH = 24
"""A socket's path has a limit, and Ray's are long."""
_BUFFER_BYTES = 4 << 20


def private_folder() -> Path:
    """A new one, with a path short enough for sockets."""
    short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH
    return Path(tempfile.mkdtemp(prefix="elo-", dir=None if short else "/tmp"))


def serve(path: str, answer: Callable[[Any], Any]) -> None:
    """The shard's end. Returns when the other end has closed."""
    with socket.socket(socket.AF_UNIX) as line, line.makefile("rwb", 1 << 16) as file:
        line.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        line.connect(path)
        while file.read(_LENGTH.size):
            file.writelines(_framed(answer(pickle.load(file))))
            file.flush()


def _framed(message: object) -> list[Bytes]:
    pieces = pieces_of(message)
    return [_LENGTH.pack(sum(piece.nbytes for piece in pieces)), *pieces]


class Line(asyncio.Protocol):
    """The coordinator's end. Messages wait in it until the shard has connected to `path`."""

    def __init__(self, on_loss: Callable[[], None]) -> None:
        self._folder, self._on_loss = private_folder(), on_loss
        self.path = str(self._folder / "line")
        self._listener = socket.create_server(self.path, family=socket.AF_UNIX)
        self._listener.setblocking(False)
        self._connecting = asyncio.create_task(self._accept())
        self._connecting.add_done_callback(self._stop_listening)
        self._transport: asyncio.Transport | None = None
        self._unsent: list[Bytes] = []
        self._replies: deque[Callable[[Any], None]] = deque()
        self._received = bytearray()

    def send(self, message: object, reply: Callable[[Any], None]) -> None:
        self._unsent += _framed(message)
        self._replies.append(reply)
        self._flush()

    def close(self) -> None:
        self._connecting.cancel()
        shutil.rmtree(self._folder, ignore_errors=True)
        if self._transport:
            self._transport.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._transport = transport
        self._flush()

    def connection_lost(self, _: Exception | None) -> None:
        self._on_loss()

    def data_received(self, data: bytes) -> None:
        self._received += data
        while len(self._received) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._received)[0]
            if len(self._received) < end:
                break
            whole, self._received = self._received, self._received[end:]
            self._replies.popleft()(unpack(memoryview(whole)[_LENGTH.size : end]))

    def _flush(self) -> None:
        if self._transport and not self._transport.is_closing():
            unsent, self._unsent = self._unsent, []
            self._transport.writelines(unsent)

    async def _accept(self) -> None:
        loop = asyncio.get_running_loop()
        line, _ = await loop.sock_accept(self._listener)
        line.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        await loop.connect_accepted_socket(lambda: self, line)

    def _stop_listening(self, connecting: asyncio.Task[None]) -> None:
        self._listener.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        if connecting.cancelled() or connecting.exception():
            self._on_loss()
