"""A ledger at an `s3://` address. Every write is a conditional PUT, and a log is one object for each frame."""

import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from eloledger_ledger.bucket import Bucket, endpoint
from eloledger_ledger.disk import Bytes
from eloledger_ledger.lease import LEASE, leased
from eloledger_ledger.log import LOGS
from eloledger_ledger.store import FolderStore
from eloledger_model.errors import InputError

_FRAME = re.compile(r"\.frame-\d{15}$")
_REQUESTS_AT_ONCE = 32


class S3Store:
    def __init__(self, address: str) -> None:
        self._bucket = Bucket.at(address)

    def __str__(self) -> str:
        return str(self._bucket)

    def create(self, name: str, chunks: Iterable[Bytes]) -> None:
        self._bucket.put(name, b"".join(chunks))

    def append(self, log: str, offset: int, frame: Bytes, spent_log: str | None = None) -> None:
        self.create(f"{log}.frame-{offset:015}", [frame])

    def read(self, name: str) -> memoryview:
        return self._bucket.get(name).data

    def read_each(self, names: Sequence[str]) -> Iterator[memoryview]:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            for start in range(0, len(names), 1024):
                yield from pool.map(self.read, names[start : start + 1024])

    def read_log(self, name: str) -> memoryview:
        keys = self._bucket.keys(name.rpartition("/")[0], after=f"{name}.frame-")
        frames = list(itertools.takewhile(lambda key: _file_of(key) == name, keys))
        return memoryview(b"".join(self.read_each(frames))) if frames else self.read(name)

    def exists(self, name: str) -> bool:
        return self._bucket.exists(name)

    def names(self, folder: str) -> list[str]:
        files = {_file_of(key) for key in self._bucket.keys(folder)}
        return sorted(file for file in files if re.fullmatch(r"[^./][^/]*", file.removeprefix(f"{folder}/")))

    def delete(self, names: Iterable[str]) -> None:
        files = set(names)
        logs = {name for name in files if name.startswith(f"{LOGS}/")}
        frames = [key for key in self._bucket.keys(LOGS) if _file_of(key) in logs] if logs else []
        if keys := sorted(files - logs) + frames:
            self._bucket.delete(keys)

    @contextmanager
    def lock(self) -> Iterator[None]:
        visible = {name for name in self._bucket.top_level() if not name.startswith(".")}
        if visible and not visible & {LEASE, "chain"}:
            raise InputError(f"{self} holds other files, and is not a ledger. Name a new or empty prefix.")
        with leased(self._bucket):
            yield


class NodeCache(FolderStore):
    """A private folder for the snapshots of a ledger on S3. Sent to another machine, it becomes that machine's."""

    def __init__(self, address: str) -> None:
        self._address = address
        root = os.environ.get("ELOLEDGER_SNAPSHOT_DIR") or platformdirs.user_cache_dir("eloledger-snapshots")
        name = hashlib.sha256(f"{endpoint()} {address}".encode()).hexdigest()[:32]
        super().__init__(Path(root).absolute() / name, durable=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return NodeCache, (self._address,)


def _file_of(key: str) -> str:
    return _FRAME.sub("", key)
