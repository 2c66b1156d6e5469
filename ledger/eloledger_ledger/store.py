"""Where a ledger's files live. When a write returns it is durable, and no file but a log ever changes."""

import errno
import functools
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from eloledger_ledger.disk import LARGE_BYTES, Bytes, Disk, RealDisk
from eloledger_model.errors import InputError, LedgerInUseError, StorageError

UNFINISHED = "unfinished"
"""The folder where a file waits until it is whole. Opening a ledger empties it."""

DERIVED = "derived"
"""The folder for what is computed from the rows, such as mastery. An erasure empties it."""

_RESERVED_BYTES = 1 << 17
"""A log of small frames grows by this much at a time: a sync takes half as long if the file's size stays the same."""


class Store(Protocol):
    """Names look like `folder/file`. A store can be pickled, and `str` gives its address."""

    def create(self, name: str, chunks: Iterable[Bytes]) -> None:
        """Writes a file whole or not at all. Raises `FileExistsError` if the name is taken."""

    def append(self, log: str, offset: int, frame: Bytes, spent_log: str | None = None) -> None:
        """Adds a frame to a log whose frames so far take `offset` bytes. A failure ends the log.

        A new log may take over the file of a `spent_log`, to which nobody can be writing any more.
        """

    def read(self, name: str) -> memoryview:
        """Raises `FileNotFoundError` if there is no such file."""

    def read_each(self, names: Sequence[str]) -> Iterator[memoryview]:
        """`read` for many small files, in order. A distant store fetches them side by side."""

    def read_log(self, name: str) -> memoryview:
        """Like `read`, for a file that may be growing. What it returns is durable, and may end in leftovers."""

    def exists(self, name: str) -> bool: ...

    def names(self, folder: str) -> list[str]:
        """The full names of a folder's files, sorted."""

    def delete(self, names: Iterable[str]) -> None:
        """Files that are already gone do not matter."""

    def lock(self) -> AbstractContextManager[None]:
        """Turns a second writer away. This is a courtesy: what keeps a ledger safe is the epoch in its chain."""


class FolderStore:
    """A ledger in a folder. A cache, whose files may be lost, passes `durable=False` and is spared the syncs."""

    def __init__(self, root: Path, disk: Disk | None = None, *, durable: bool = True) -> None:
        self.root = root
        self._disk = disk or RealDisk()
        self._durable = durable

    def __str__(self) -> str:
        return str(self.root)

    def create(self, name: str, chunks: Iterable[Bytes]) -> None:
        path, draft = self.root / name, self.root / UNFINISHED / uuid.uuid4().hex
        with _Writing(self):
            self._make_folder(path.parent)
            self._disk.make_folder(draft.parent)
            try:
                self._write(draft, None, chunks)
                self._sync(path.parent)  # A file must not outlive a power cut that takes the one before it.
                self._disk.link(draft, path)
            finally:
                self._disk.remove(draft)
            self._sync(path.parent)

    def append(self, log: str, offset: int, frame: Bytes, spent_log: str | None = None) -> None:
        path, end = _joined(self.root, log), offset + len(frame)
        outgrows = len(frame) < LARGE_BYTES and len(frame) > -offset % _RESERVED_BYTES
        chunks, new = (frame, bytes(-end % _RESERVED_BYTES)) if outgrows else (frame,), not (offset or spent_log)
        with _Writing(self):
            if spent_log:
                self._disk.link(self.root / spent_log, path)
                self.delete([spent_log])  # For good, or a crash would leave a log that looks damaged.
            elif new:
                self._make_folder(path.parent)
            self._write(path, None if new else offset, chunks)
            if new:
                self._sync(path.parent)

    def read(self, name: str) -> memoryview:
        return self._disk.read(self.root / name, immutable=True)

    def read_each(self, names: Sequence[str]) -> Iterator[memoryview]:
        return map(self.read, names)

    def read_log(self, name: str) -> memoryview:
        path = self.root / name
        data = self._disk.read(path, immutable=False)
        try:
            self._disk.sync(path)
        except OSError as error:
            if error.errno not in (errno.EROFS, errno.EINVAL):  # Read-only media have nothing to sync.
                raise
        return data

    def exists(self, name: str) -> bool:
        return self._disk.exists(_joined(self.root, name))

    def names(self, folder: str) -> list[str]:
        return sorted(f"{folder}/{name}" for name in self._disk.names(self.root / folder) if not name.startswith("."))

    def delete(self, names: Iterable[str]) -> None:
        paths = [self.root / name for name in names]
        with _Writing(self):
            for path in paths:
                self._disk.remove(path)
            for folder in sorted({path.parent for path in paths}):
                self._sync(folder)

    @contextmanager
    def lock(self) -> Iterator[None]:
        visible = {name for name in self._disk.names(self.root) if not name.startswith(".")} - {"lost+found"}
        if visible and not visible & {"lock", "chain"}:
            raise InputError(f"{self} holds other files, and is not a ledger. Name a new or empty folder.")
        with ExitStack() as held:
            try:
                self._make_folder(self.root)
                held.enter_context(self._disk.lock(self.root / "lock"))
            except BlockingIOError:
                raise LedgerInUseError(f"{self} is open in another writer. A ledger has one at a time.") from None
            except (FileExistsError, NotADirectoryError, PermissionError) as error:
                raise InputError(f"{self} cannot be a ledger's folder: {error.strerror}.") from None
            except OSError as error:
                raise StorageError(f"Cannot open {self}: {error.strerror}.") from error
            yield

    def _write(self, path: Path, offset: int | None, chunks: Iterable[Bytes]) -> None:
        with self._disk.open(path, offset) as file:
            for chunk in chunks:
                file.write(chunk, cached=not self._durable)
            if self._durable:
                file.sync()

    def _make_folder(self, folder: Path) -> None:
        self._disk.make_folder(folder)
        self._sync(folder.parent)

    def _sync(self, folder: Path) -> None:
        if self._durable:
            self._disk.sync(folder)


class _Writing(NamedTuple):
    """Says what a failed write means for the caller."""

    store: Store

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, OSError) and not isinstance(error, FileExistsError):
            raise StorageError(
                f"Cannot write to {self.store}: {error.strerror}. Every acknowledged attempt is safe. "
                "Repeat the call once the disk has room and works."
            ) from error


@functools.lru_cache(maxsize=64)
def _joined(root: Path, name: str) -> Path:
    """Every commit and every read asks for the same few paths, and making one takes longer than using it."""
    return root / name


def store_at(address: str | os.PathLike[str]) -> Store:
    text = os.fspath(address)
    if text.lower().startswith("s3://"):
        from eloledger_ledger.s3 import S3Store

        return S3Store(text)
    if "://" in text or text.lower().startswith("s3:/"):  # The second is what `Path` makes of an S3 address.
        raise InputError(f"{address} is neither a folder's path nor an address of the form s3://BUCKET/PREFIX.")
    return FolderStore(Path(address).expanduser().absolute())


def cache_of(store: Store) -> Store:
    """Where this machine keeps a ledger's snapshots and indexes, which can be deleted at any time."""
    if isinstance(store, FolderStore):
        return FolderStore(store.root / "cache", durable=False)
    from eloledger_ledger.s3 import NodeCache

    return NodeCache(str(store))
