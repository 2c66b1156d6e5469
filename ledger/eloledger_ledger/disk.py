"""The few file operations that a ledger needs. The fault simulator hands in a disk of its own."""

import errno
import fcntl
import mmap
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol, Self

import pyarrow as pa

type Bytes = bytes | memoryview

LARGE_BYTES = 1 << 18
BLOCK_BYTES = 4096


class File(Protocol):
    def write(self, data: Bytes, *, cached: bool) -> None:
        """`cached` says that the bytes are worth keeping in memory."""

    def sync(self) -> None: ...


class Disk(Protocol):
    """Nothing is durable until it is synced: a file's bytes through the file, and its name through its folder."""

    def open(self, path: Path, offset: int | None) -> AbstractContextManager[File]:
        """For writing from `offset` on. With None the file is created, and must not exist."""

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
    def __init__(self, descriptor: int, offset: int) -> None:
        self._descriptor, self._offset = descriptor, offset

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def write(self, data: Bytes, *, cached: bool) -> None:
        rest = memoryview(data).cast("B")
        if not cached and len(rest) >= LARGE_BYTES and hasattr(os, "O_DIRECT"):
            to_a_boundary = -self._offset % BLOCK_BYTES
            self._write(rest[:to_a_boundary])
            rest = self._write_blocks(rest[to_a_boundary:])
        self._write(rest)

    def sync(self) -> None:
        _sync(self._descriptor, getattr(os, "fdatasync", os.fsync))

    def _write(self, rest: memoryview) -> None:
        while rest:
            rest = rest[self._write_some(rest) :]

    def _write_some(self, data: memoryview) -> int:
        written = os.pwrite(self._descriptor, data, self._offset)
        self._offset += written
        return written

    def _write_blocks(self, rest: memoryview) -> memoryview:
        """Writes whole blocks past the page cache, which would cost more than the disk does. Returns what is left."""
        flags = fcntl.fcntl(self._descriptor, fcntl.F_GETFL)
        try:
            fcntl.fcntl(self._descriptor, fcntl.F_SETFL, flags | os.O_DIRECT)
            while blocks := rest[: len(rest) // BLOCK_BYTES * BLOCK_BYTES]:
                rest = rest[self._write_some(_on_a_boundary(blocks)) :]
        except OSError as error:
            if error.errno != errno.EINVAL:  # Not every file system can.
                raise
        finally:
            fcntl.fcntl(self._descriptor, fcntl.F_SETFL, flags)
        return rest


def _on_a_boundary(blocks: memoryview) -> memoryview:
    """The blocks themselves if they are aligned, or else a copy of the first few."""
    if pa.py_buffer(blocks).address % BLOCK_BYTES == 0:
        return blocks
    copy = _scratch.aligned[: len(blocks)]
    copy[:] = blocks[: len(copy)]
    return copy


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.aligned = memoryview(mmap.mmap(-1, 4 << 20, mmap.MAP_PRIVATE))


_scratch = _Scratch()


class RealDisk:
    """Files and folders are private to their owner."""

    def open(self, path: Path, offset: int | None) -> RealFile:
        creating = os.O_CREAT | os.O_EXCL if offset is None else 0
        return RealFile(os.open(path, os.O_WRONLY | creating, 0o600), offset or 0)

    def read(self, path: Path, *, immutable: bool) -> memoryview:
        with path.open("rb") as file:
            if immutable and os.fstat(file.fileno()).st_size >= LARGE_BYTES:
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
            _sync(descriptor, os.fsync)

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


def _sync(descriptor: int, call: Callable[[int], None]) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, fsync stops at the drive's own cache.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        call(descriptor)
