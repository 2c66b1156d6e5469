"""The table of routes. One entry decides a route's path, its token and its place in the OpenAPI document.

Paths are matched before they are decoded, so an id may hold any character, a slash included.
"""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec

from eloledger.service.replies import JSON, RefusalError


class Access(IntEnum):
    """Each token may do all that the one before it may."""

    OPEN = 0
    GAME = 1
    ADMIN = 2


class Request(msgspec.Struct):
    headers: dict[bytes, bytes]
    query: Any
    """An instance of the route's `query`."""
    body: bytearray = msgspec.field(default_factory=bytearray)
    held_bytes: int = 0
    """What the body has taken from the service's budget. A small one takes nothing."""


@dataclass(frozen=True, eq=False)
class Route:
    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    """Takes the `Service`, the `Request` and the path's ids. Returns a `Reply`, or anything to send as JSON."""
    returns: Any
    access: Access = Access.GAME
    query: type[msgspec.Struct] | None = None
    body: Any = None
    content_types: tuple[str, ...] = (JSON,)
    always_admitted: bool = False
    """For what operators need most when the service is full."""

    @cached_property
    def name(self) -> str:
        """For logs and metrics, which must hold no id."""
        return f"{self.method} {self.path}"

    @cached_property
    def pattern(self) -> re.Pattern[bytes]:
        return re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(self.path)).encode())

    def read_query(self, text: bytes) -> Any:
        if self.query is None:
            return None
        try:
            given = dict(parse_qsl(text.decode(), errors="strict", max_num_fields=64)) if text else {}
            return msgspec.convert(given, self.query, strict=False)
        except (ValueError, msgspec.ValidationError) as error:
            raise RefusalError(400, f"The query is wrong: {error}") from None


ROUTES: list[Route] = []


def route[Handler: Callable[..., Awaitable[Any]]](
    method: str, path: str, **details: Any
) -> Callable[[Handler], Handler]:
    """Adds a route, with the fields of `Route`. The handler's docstring is its public description."""

    def add(handler: Handler) -> Handler:
        ROUTES.append(Route(method, path, handler, **details))
        return handler

    return add


class Router:
    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes = routes
        self._fixed = {(it.method, it.path.encode()): it for it in routes if not it.pattern.groups}

    def find(self, method: str, raw_path: bytes) -> tuple[Route, Sequence[str]]:
        """The route, and the ids in its path."""
        if fixed := self._fixed.get((method, raw_path)):
            return fixed, ()
        matches = {it.method: (it, match) for it in self._routes if (match := it.pattern.fullmatch(raw_path))}
        if not matches:
            raise RefusalError(404, "There is no such route. In a path, write an id's slashes as %2F.")
        if method not in matches:
            allowed = ", ".join(matches)
            raise RefusalError(405, f"This path takes {allowed}.", ((b"allow", allowed.encode()),))
        found, match = matches[method]
        try:
            return found, [unquote(part, errors="strict") for part in match.groups()]
        except UnicodeDecodeError:
            raise RefusalError(400, "An id in the path is not percent-encoded UTF-8.") from None
