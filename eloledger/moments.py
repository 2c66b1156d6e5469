"""A moment in a ledger's life, as people name it and as the ledger does: nanoseconds since 1970."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from numbers import Integral

import numpy as np
import pyarrow as pa

from eloledger_ledger.cut import END_OF_TIME
from eloledger_model.errors import InputError

type Moment = datetime | str | int
"""An ISO 8601 time, a `datetime` or a `recorded_at`. Text with no zone is UTC, and a `datetime` with none is local."""

_EPOCH = datetime.fromtimestamp(0, UTC)
_FEWEST_DIGITS = 18  # Seconds, milliseconds and microseconds all have fewer, and would silently mean 1970.


def stamp_of(moment: Moment | None) -> int:
    """None means for ever."""
    if moment is None:
        return END_OF_TIME
    if isinstance(moment, datetime):
        return _nanoseconds(moment) + int(getattr(moment, "nanosecond", 0))
    text = str(moment).strip().upper()
    if isinstance(moment, Integral | str):
        if text.isdecimal() and _FEWEST_DIGITS <= len(text) <= len(str(END_OF_TIME)):
            return min(int(text), END_OF_TIME)
        for zone in ("UTC", None):  # `datetime` would drop the nanoseconds of a `recorded_at` that SQL has shown.
            with suppress(pa.ArrowInvalid):
                return int(pa.scalar(text).cast(pa.timestamp("ns", zone)).value)
        with suppress(ValueError):
            parsed = datetime.fromisoformat(text)
            return _nanoseconds(parsed.replace(tzinfo=parsed.tzinfo or UTC))
    raise InputError(f"{moment!r} is not a time such as 2026-03-01T10:00Z, nor a recorded_at in nanoseconds.")


def as_text(stamp: int) -> str:
    return f"{np.datetime64(stamp, 'ns')}Z"


def _nanoseconds(time: datetime) -> int:
    since = (time if time.tzinfo else time.astimezone()) - _EPOCH
    return max(0, min(since // timedelta(microseconds=1) * 1000, END_OF_TIME))
