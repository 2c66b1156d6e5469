"""How a ledger is, and the front ends that serve it. It changes nothing, and needs no server to be running."""

import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from http.client import HTTPException
from ipaddress import ip_address
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

import msgspec

from eloledger.records import Location
from eloledger.service import presence, tokens
from eloledger.service.routing import Access
from eloledger_ledger.cut import Cut
from eloledger_ledger.store import store_at
from eloledger_model.errors import InputError

_PATIENCE_SECONDS = 5
_LOOPBACK = {4: "127.0.0.1", 6: "[::1]"}


@dataclass(frozen=True)
class FrontEnd:
    url: str
    host: str
    pid: int
    status: dict[str, Any] | None
    """What `/v1/status` gave."""
    error: str | None


@dataclass(frozen=True)
class LedgerStatus:
    rule: str
    rows: int
    unsealed_rows: int
    segments: int
    last_recorded_at: str | None
    head: str
    """Of what is sealed."""
    servers: list[FrontEnd]


def status(path: Location) -> LedgerStatus:
    """Reads the ledger's end, and asks each front end that serves it for its shards, queues and lag."""
    store = store_at(path)
    cut = Cut.take(store)
    notes = [note for note in presence.notes(store).values() if not presence.is_dead(note)]
    token = (tokens.find(store, Access.GAME) or tokens.find(store, Access.ADMIN)) if notes else None
    with ThreadPoolExecutor() as pool:
        servers = list(pool.map(lambda note: FrontEnd(note.url, note.host, note.pid, *_ask(note, token)), notes))
    last = datetime.fromtimestamp(cut.last // 10**9, UTC).isoformat() if cut.last else None
    manifest, unsealed = cut.manifest, sum(map(len, cut.unsealed))
    rule = manifest.versions[-1].rule
    return LedgerStatus(rule, len(cut), unsealed, len(manifest.segments), last, manifest.head, servers)


def instance_at(url: str) -> str:
    """Which front end answers there. No token is sent."""
    try:
        return str(_get(f"{url}/health", {}).get("instance"))
    except (OSError, HTTPException, ValueError, msgspec.DecodeError) as error:
        raise InputError(f"No eloledger server answers at {url} ({getattr(error, 'reason', error)}).") from None


def _ask(note: presence.Note, token: str | None) -> tuple[dict[str, Any] | None, str | None]:
    if not (url := _reachable_url(note)):
        return None, f"it listens only to {note.host}"
    try:
        if _get(f"{url}/health", {}).get("instance") != note.instance:  # The token goes to nobody else.
            return None, "it has gone, and something else has its port"
        return _get(f"{url}/v1/status", {"Authorization": f"Bearer {token}"}), None
    except HTTPError as error:
        with error:
            return None, "set ELOLEDGER_TOKEN to its token" if error.code == 401 else f"it answered {error.code}"
    except (OSError, HTTPException, ValueError, msgspec.DecodeError) as error:
        return None, f"it does not answer ({getattr(error, 'reason', error)})"


def _reachable_url(note: presence.Note) -> str | None:
    parts, here = urlsplit(note.url), note.host == socket.gethostname()
    address = ip_address(parts.hostname or "")
    if address.is_unspecified:
        return f"http://{(_LOOPBACK[address.version] if here else note.host)}:{parts.port}"
    return note.url if here or not address.is_loopback else None


def _get(url: str, headers: dict[str, str]) -> dict[str, Any]:
    opener = urllib.request.OpenerDirector()  # Plain HTTP alone: no proxy and no redirect may see the token.
    for handler in (urllib.request.HTTPHandler, urllib.request.HTTPErrorProcessor, urllib.request.UnknownHandler):
        opener.add_handler(handler())
    opener.add_handler(urllib.request.HTTPDefaultErrorHandler())
    with opener.open(urllib.request.Request(url, headers=headers), timeout=_PATIENCE_SECONDS) as answer:
        return msgspec.json.decode(answer.read(), type=dict[str, Any])
