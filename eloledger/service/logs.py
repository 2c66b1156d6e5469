"""The log: one JSON object a line. It names routes and never paths, so it holds no id and no token."""

import json
import logging
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from eloledger.service.replies import RefusalError
from eloledger_model.errors import EloledgerError

_QUIET_SECONDS = 10

_log = logging.getLogger("eloledger.service")


def event(level: int, name: str, **facts: object) -> None:
    _log.log(level, name, extra={"facts": facts})


class Failures:
    """Logs overload and faults. A flood of one kind gives a line every few seconds, with a count."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, int, type]] = Counter()
        self._due: dict[tuple[str, int, type], float] = {}

    def note(self, route: str, status: int, error: Exception) -> None:
        if status < 500 and status != 429:
            return
        kind, now = (route, status, type(error)), time.monotonic()
        self._counts[kind] += 1
        if now >= self._due.get(kind, now):
            self._due[kind] = now + _QUIET_SECONDS
            facts = {"route": route, "status": status, "times": self._counts.pop(kind), **_described(error)}
            event(logging.ERROR if status == 500 else logging.WARNING, "request failed", **facts)


@contextmanager
def json_logs() -> Iterator[None]:
    """Sends our log, and the libraries' warnings, to standard error."""
    handler, ours = logging.StreamHandler(), logging.getLogger("eloledger")
    handler.setFormatter(_Formatter())
    level = ours.level
    logging.root.addHandler(handler)
    ours.setLevel(logging.INFO)
    try:
        yield
    finally:
        ours.setLevel(level)
        logging.root.removeHandler(handler)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            # The event loop adds lines that quote the values it was holding.
            "event": record.getMessage().partition("\n")[0],
            **getattr(record, "facts", {}),
        }
        error = record.exc_info[1] if record.exc_info else None
        return json.dumps(line | (_described(error) if error else {}))


def _described(error: BaseException) -> dict[str, object]:
    if isinstance(error, EloledgerError | RefusalError) and not isinstance(error, ValueError):
        return {"error": type(error).__name__, "detail": str(error)}
    # Any other message may quote a caller's data.
    frames = traceback.extract_tb(error.__traceback__, -20)
    return {"error": type(error).__name__, "where": [f"{it.filename}:{it.lineno} {it.name}" for it in frames]}
