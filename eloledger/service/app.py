"""The ASGI application. A request shows its token and finds room before a byte of its body is kept."""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgspec

from eloledger.service import limits
from eloledger.service.logs import Failures, event
from eloledger.service.replies import RefusalError, Reply, reply_to
from eloledger.service.routes import ROUTES
from eloledger.service.routing import Access, Request, Route, Router
from eloledger.service.service import Service
from eloledger.service.tokens import Tokens

type Message = dict[str, Any]
type Receive = Callable[[], Awaitable[Message]]

_NO_ROUTE = "none"


class App:
    def __init__(self, service: Service, tokens: Tokens, *, log_requests: bool = False) -> None:
        self._service, self._tokens, self._log_requests = service, tokens, log_requests
        self._router = Router(ROUTES)
        self._failures = Failures()
        self.most_requests = service.requests.size
        self._overload = service.requests.error()
        self._full = reply_to(self._overload)

    def shed(self, method: str, url: bytes, headers: dict[bytes, bytes]) -> Reply | None:
        """For when the service is full: the answer to a request that would be refused for that, or else None."""
        try:
            route, _ = self._router.find(method, url.partition(b"?")[0])
        except RefusalError:
            return None
        if route.always_admitted or self._tokens.access(headers.get(b"authorization", b"")) < route.access:
            return None
        self._service.give_way()
        self._failures.note(route.name, self._full.status, self._overload)
        self._service.metrics.observe(route.name, self._full.status, 0.0)
        return self._full

    async def __call__(self, scope: Message, receive: Receive, send: Callable[[Message], Awaitable[None]]) -> None:
        started, name, headers = time.perf_counter(), _NO_ROUTE, dict(scope["headers"])
        access = self._tokens.access(headers.get(b"authorization", b""))
        try:
            route, ids = self._find(scope, access)
            name = route.name
            if access < route.access:
                raise _denied(access)
            result = await self._run(route, ids, Request(headers, route.read_query(scope["query_string"])), receive)
            reply = result if type(result) is Reply else Reply(msgspec.json.encode(result))
        except Exception as error:
            reply = reply_to(error)
            self._failures.note(name, reply.status, error)
            error.__traceback__ = error.__context__ = None  # Their frames hold the body, in a cycle with a future.
        body, content_type, status, others = reply
        head = [(b"content-type", content_type.encode()), (b"content-length", b"%d" % len(body)), *others]
        await send({"type": "http.response.start", "status": status, "headers": head})
        await send({"type": "http.response.body", "body": body})
        seconds = time.perf_counter() - started
        self._service.metrics.observe(name, status, seconds)
        if self._log_requests:
            event(logging.INFO, "request", route=name, status=status, seconds=round(seconds, 6))

    def _find(self, scope: Message, access: Access) -> tuple[Route, Sequence[str]]:
        try:
            return self._router.find(scope["method"], scope["raw_path"])
        except RefusalError:
            if access:
                raise
            raise _denied(access) from None  # A stranger does not even learn which routes there are.

    async def _run(self, route: Route, ids: Sequence[str], request: Request, receive: Receive) -> Any:
        service = self._service
        if route.always_admitted:
            return await route.handler(service, request, *ids)
        service.requests.take(1)
        try:
            if route.body is not None:
                await self._read_body(request, receive)
            return await route.handler(service, request, *ids)
        finally:
            service.requests.used -= 1
            service.body_bytes.used -= request.held_bytes

    async def _read_body(self, request: Request, receive: Receive) -> None:
        # Room is taken for the whole body if its size is known, so that the upload is not refused half way.
        if (size := int(request.headers.get(b"content-length", 0))) > limits.SMALL_BODY_BYTES:
            self._make_room(request, size)
        while (message := await receive())["type"] == "http.request":
            request.body += message["body"]
            if (size := len(request.body)) > limits.SMALL_BODY_BYTES and size > request.held_bytes:
                self._make_room(request, size)
            if not message["more_body"]:
                return
        raise RefusalError(400, "The client left before it had sent its body.")

    def _make_room(self, request: Request, size: int) -> None:
        if size > limits.MOST_BODY_BYTES:
            raise RefusalError(413, f"The body is above the limit of {limits.MOST_BODY_BYTES:,} bytes. Split it.")
        self._service.body_bytes.take(size - request.held_bytes)
        request.held_bytes = size


def _denied(access: Access) -> RefusalError:
    if access:
        return RefusalError(403, "This needs the admin token.")
    return RefusalError(401, "The token is missing or wrong. Send the header `Authorization: Bearer TOKEN`.")
