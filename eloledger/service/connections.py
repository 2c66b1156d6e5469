"""uvicorn's HTTP connection, with the limits that it lacks: no client can hold memory or a socket without end."""

import asyncio
import functools
import socket
import struct
import sys
from http import HTTPStatus
from typing import Any

from httptools import HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from eloledger.service import limits
from eloledger.service.app import App
from eloledger.service.replies import Reply, problem

_GO_ON = b"HTTP/1.1 100 Continue\r\n\r\n"


class _WholeReplies:
    """uvicorn writes a reply's head and body apart, and each write costs more than rating an attempt does."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self.is_closing = transport, transport.is_closing
        self._held: list[bytes] = []

    def write(self, data: bytes) -> None:
        self._held.append(data)
        if data == _GO_ON:
            self.flush()

    def flush(self) -> None:
        held, self._held = self._held, []
        if held and not self.is_closing():
            self._transport.writelines(held)

    def close(self) -> None:
        self.flush()
        self._transport.close()


class Connection(HttpToolsProtocol):
    _head_bytes = 0
    """What has come since the last whole head or piece of a body."""
    _awaited: object = ()
    """The request that the client was slow about at the last look."""
    _overtaken: tuple[RequestResponseCycle, ...] = ()
    """Unanswered requests with another pipelined behind them. uvicorn tells only the last of a disconnection."""
    _offer_end = 0
    """Where the parser has stopped in its data, after a head that offered another protocol."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._replies: Any = _WholeReplies(transport)
        self._watch = self.loop.call_later(limits.PATIENCE_SECONDS, self._look)
        if len(self.connections) > limits.MOST_CONNECTIONS:
            self._refuse(503, f"The service is full: it holds at most {limits.MOST_CONNECTIONS:,} connections.")

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        for request in self._overtaken:
            request.disconnected = True
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        request = self.cycle
        self._head_bytes += len(data)
        super().data_received(data)
        while self._offer_end:
            data, self._offer_end = memoryview(data)[self._offer_end :], 0
            self._decline_offer()
            if not self.transport.is_closing():
                super().data_received(data)
        if self.cycle is not request:
            self._head_bytes = 0
            if len(self.pipeline) > limits.MOST_PIPELINED and not self.transport.is_closing():
                self._cut_off()
        elif self._head_bytes > limits.MOST_HEAD_BYTES:
            self._refuse(431, f"The request's head is above the limit of {limits.MOST_HEAD_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        """A flood is refused here, since a refusal through ASGI would cost half as much as an attempt."""
        app = self.config.app
        assert isinstance(app, App)
        if self._should_upgrade():
            return None
        if len(self.tasks) >= app.most_requests and self._is_plain_request():
            refusal = app.shed(self.parser.get_method().decode(), self.url, dict(self.headers))
            if refusal:
                self.transport.write(_message(refusal))
                self._head_bytes, self._awaited = 0, ()
                return self.on_response_complete()  # The last request stays the current one, so the body is dropped.
        if self.cycle is not None and not self.cycle.response_complete and len(self.pipeline) <= limits.MOST_PIPELINED:
            self._overtaken = (*(it for it in self._overtaken if not it.response_complete), self.cycle)
        super().on_headers_complete()
        self.cycle.transport = self._replies
        return None

    def on_response_complete(self) -> None:
        self._replies.flush()
        super().on_response_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "This is not a valid HTTP request. Send one Host header, and percent-encode a path's ids.")

    def handle_websocket_upgrade(self) -> None:
        stop = sys.exception()
        assert isinstance(stop, HttpParserUpgrade)
        self._offer_end = stop.args[0]

    def _should_upgrade(self) -> bool:
        """uvicorn passes over such a request, and calls `handle_websocket_upgrade`."""
        return self.parser.should_upgrade() and self.parser.get_method() != b"CONNECT"

    def _decline_offer(self) -> None:
        """Some clients offer HTTP/2 by default. The parser would drop their body, so it gets their head again."""
        start = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        fields = [b": ".join(field) for field in self.headers if field[0] != b"upgrade"]
        self.parser = HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        super().data_received(b"\r\n".join([start, *fields, b"", b""]))

    def _refuse(self, status: int, detail: str) -> None:
        if not self.transport.is_closing():
            self.transport.write(_message(problem(status, detail, ((b"connection", b"close"),))))
            self.transport.close()

    def _cut_off(self) -> None:
        """With a reset, or the kernel would go on holding what the client has not read."""
        self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()

    def _is_plain_request(self) -> bool:
        """Whether the last one is done, and nothing but an answer is due."""
        last_is_done = self.cycle is not None and self.cycle.response_complete and not self.flow.write_paused
        return last_is_done and not self.expect_100_continue and self.parser.should_keep_alive()

    def _look(self) -> None:
        if not self._waits_for_client():
            self._awaited = ()
        elif self._awaited is self.cycle:
            return self._cut_off()
        else:
            self._awaited = self.cycle
        self._watch = self.loop.call_later(limits.PATIENCE_SECONDS, self._look)
        return None

    def _waits_for_client(self) -> bool:
        if self.cycle is None or self.transport.get_write_buffer_size():
            return True
        if self.cycle.response_complete:
            return self.timeout_keep_alive_task is None  # It runs only while the connection is idle.
        return self.cycle.more_body


@functools.lru_cache(maxsize=8)
def _message(reply: Reply) -> bytes:
    head = [
        f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}\r\ncontent-type: {reply.content_type}".encode(),
        b"content-length: %d" % len(reply.body),
        *map(b": ".join, reply.headers),
    ]
    return b"\r\n".join([*head, b"", reply.body])
