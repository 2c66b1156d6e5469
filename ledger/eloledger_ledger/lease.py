"""A lock on S3: an object that its holder keeps rewriting. One that stays unchanged for long enough is free.

No two clocks are compared. A lease only turns a second writer away politely: the chain's fence keeps the ledger safe.
"""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from eloledger_ledger.bucket import Bucket
from eloledger_model.errors import InputError, LedgerInUseError, StorageError

LEASE = "lock"

RENEW_SECONDS = 3.0
EXPIRY_SECONDS = 10.0


@contextmanager
def leased(bucket: Bucket) -> Iterator[None]:
    lease, released = _Lease(bucket), threading.Event()
    lease.take()
    renewer = threading.Thread(target=lease.renew_until, args=(released,), name="eloledger-lease", daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        with suppress(StorageError, FileNotFoundError):  # It will expire.
            if lease.own_version():
                bucket.delete([LEASE])


class _Lease:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket, self._holder = bucket, uuid.uuid4().hex

    def take(self) -> None:
        try:
            self._write(self._abandoned_version())
        except FileExistsError:
            raise self._in_use() from None
        self._check_conditions()

    def renew_until(self, released: threading.Event) -> None:
        while not released.wait(RENEW_SECONDS):
            with suppress(StorageError, FileExistsError, FileNotFoundError):
                if version := self.own_version():
                    self._write(version)

    def own_version(self) -> str | None:
        data, version = self._bucket.get(LEASE)
        return version if self._holder.encode() in bytes(data) else None

    def _abandoned_version(self) -> str | None:
        """Watches the lease until its holder shows itself alive or dead. None if there is no lease."""
        with suppress(FileNotFoundError):
            data, version = self._bucket.get(LEASE)
            deadline = time.monotonic() + EXPIRY_SECONDS
            while not _has_ended(bytes(data)) and time.monotonic() < deadline:
                time.sleep(RENEW_SECONDS / 10)
                if self._bucket.get(LEASE).version != version:
                    raise self._in_use()
            return version
        return None

    def _check_conditions(self) -> None:
        """Some servers take a condition and ignore it. On those, two writers could both extend the chain."""
        for header, version in (("If-None-Match", None), ("If-Match", f'"{uuid.uuid4().hex}"')):
            with suppress(FileExistsError):
                self._write(version)
                self._bucket.delete([LEASE])
                raise InputError(f"The server of {self._bucket} ignores {header} on a PUT, so it cannot hold a ledger.")

    def _write(self, replacing: str | None) -> None:
        note = {"holder": self._holder, "host": socket.gethostname(), "pid": os.getpid(), "time": time.time_ns()}
        self._bucket.put(LEASE, json.dumps(note).encode(), replacing=replacing)

    def _in_use(self) -> LedgerInUseError:
        return LedgerInUseError(f"{self._bucket} is open in another writer. A ledger has one at a time.")


def _has_ended(note: bytes) -> bool:
    """Whether the holder was a process on this machine, and is gone."""
    with suppress(ValueError, KeyError, TypeError):
        holder = json.loads(note)
        return holder["host"] == socket.gethostname() and not psutil.pid_exists(holder["pid"])
    return False
