"""The few file operations that a ledger needs. The fault simulator hands in a disk of its own."""

import errno
import fcntl
import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol, TypeAlias

Bytes: TypeAlias = bytes | memoryview

_LARGE_BYTES = 1 << 18
_BLOCK_BYTES = 4096


class File(Protocol):
    def append(self, data: Bytes, *, cached: bool) -> None:
        """`cached` says that the bytes are worth keeping in memory."""

    def sync(self) -> None: ...


class Disk(Protocol):
    """Nothing is durable until it is synced: a file's bytes through the file, and its name through its folder."""

    def open(self, path: Path, *, create: bool) -> AbstractContextManager[File]: ...

    def read(self, path: Path, *, immutable: bool) -> memoryview: ...

    def exists(self, path: Path) -> bool: ...

    def names(self, folder: Path) -> list[str]: ...

    def link(self, path: Path, new_path: Path) -> None: ...

    def remove(self, path: Path) -> None: ...

    def make_folder(self, folder: Path) -> None: ...

    def sync(self, path: Path) -> None: ...

    def lock(self, path: Path) -> AbstractContextManager[None]:
        """Raises `BlockingIOError` if a living process holds it."""


class RealFile:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def append(self, data: Bytes, *, cached: bool) -> None:
        rest = memoryview(data).cast("B")
        if not cached and len(rest) >= _LARGE_BYTES and hasattr(os, "O_DIRECT"):
            to_boundary = -os.fstat(self._descriptor).st_size % _BLOCK_BYTES
            self._write(rest[:to_boundary])
            rest = self._write_blocks(rest[to_boundary:])
        self._write(rest)

    def sync(self) -> None:
        _sync(self._descriptor)

    def _write(self, rest: memoryview) -> None:
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]

    def _write_blocks(self, rest: memoryview) -> memoryview:
        """Writes whole blocks past the page cache, which would cost more than the disk does. Returns what is left."""
        flags, aligned = fcntl.fcntl(self._descriptor, fcntl.F_GETFL), _scratch.aligned
        try:
            fcntl.fcntl(self._descriptor, fcntl.F_SETFL, flags | os.O_DIRECT)
            while size := min(len(rest) // _BLOCK_BYTES * _BLOCK_BYTES, len(aligned)):
                aligned[:size] = rest[:size]
                rest = rest[os.write(self._descriptor, aligned[:size]) :]
        except OSError as error:
            if error.errno != errno.EINVAL:  # Not every file system can.
                raise
        finally:
            fcntl.fcntl(self._descriptor, fcntl.F_SETFL, flags)
        return rest


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.aligned = memoryview(mmap.mmap(-1, 4 << 20, mmap.MAP_PRIVATE))


_scratch = _Scratch()


class RealDisk:
    """Files and folders are private to their owner."""

    @contextmanager
    def open(self, path: Path, *, create: bool) -> Iterator[RealFile]:
        with _opened(path, os.O_WRONLY | os.O_APPEND | (os.O_CREAT | os.O_EXCL if create else 0)) as descriptor:
            yield RealFile(descriptor)

    def read(self, path: Path, *, immutable: bool) -> memoryview:
        with path.open("rb") as file:
            if immutable and os.fstat(file.fileno()).st_size >= _LARGE_BYTES:
                return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
            return memoryview(file.read())

    def exists(self, path: Path) -> bool:
        return os.access(path, os.F_OK)

    def names(self, folder: Path) -> list[str]:
        return [path.name for path in folder.iterdir()] if folder.is_dir() else []

    def link(self, path: Path, new_path: Path) -> None:
        new_path.hardlink_to(path)

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def make_folder(self, folder: Path) -> None:
        if not folder.parent.exists():
            self.make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)

    def sync(self, path: Path) -> None:
        with _opened(path, os.O_RDONLY) as descriptor:
            _sync(descriptor)

    @contextmanager
    def lock(self, path: Path) -> Iterator[None]:
        with _opened(path, os.O_RDWR | os.O_CREAT) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield


def release(data: memoryview) -> None:
    """Lets the pages of a mapped file leave this process's memory. They come back when they are read."""
    if isinstance(data.obj, mmap.mmap):
        data.obj.madvise(mmap.MADV_DONTNEED)


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _sync(descriptor: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, fsync stops at the drive's own cache.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fsync(descriptor)
