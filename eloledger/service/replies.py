"""What goes back to a client. Every error is a problem document (RFC 9457) that names its cause."""

from http import HTTPStatus
from typing import NamedTuple

import msgspec

from eloledger.service.limits import RETRY_AFTER_SECONDS
from eloledger_model.errors import EloledgerError, InputError, LedgerInUseError

JSON, ARROW, PROBLEM = "application/json", "application/vnd.apache.arrow.stream", "application/problem+json"

type Headers = tuple[tuple[bytes, bytes], ...]

_RETRY_AFTER = ((b"retry-after", b"%d" % RETRY_AFTER_SECONDS),)
_HEADERS: dict[int, Headers] = {401: ((b"www-authenticate", b"Bearer"),), 429: _RETRY_AFTER, 503: _RETRY_AFTER}


class Reply(NamedTuple):
    body: bytes
    content_type: str = JSON
    status: int = 200
    headers: Headers = ()


class Problem(msgspec.Struct):
    title: str
    status: int
    detail: str


class RefusalError(Exception):
    """Ends a request with this status."""

    def __init__(self, status: int, detail: str, headers: Headers = ()) -> None:
        super().__init__(detail)
        self.status, self.headers = status, headers


def problem(status: int, detail: str, headers: Headers = ()) -> Reply:
    body = msgspec.json.encode(Problem(HTTPStatus(status).phrase, status, detail))
    return Reply(body, PROBLEM, status, headers + _HEADERS.get(status, ()))


def reply_to(error: Exception) -> Reply:
    if isinstance(error, RefusalError):
        return problem(error.status, str(error), error.headers)
    if isinstance(error, InputError):
        return problem(422, str(error))
    if not isinstance(error, EloledgerError):
        return problem(500, "This is a fault in eloledger, and its log says where. Repeating the request is safe.")
    if error.overloaded:
        return problem(429, str(error))
    return problem(503 if error.retryable or isinstance(error, LedgerInUseError) else 500, str(error))
