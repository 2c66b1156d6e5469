"""A disk that keeps only the promises that POSIX makes, and sometimes fails or fills up.

After a power cut, a file has the bytes that were synced and any part of the rest. A name has either its synced or
its latest meaning. As on Linux, bytes whose sync failed stay readable, but no later sync saves them.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from eloledger_ledger.disk import Bytes
from eloledger_simulation.faults.world import World


@dataclass(eq=False)
class _Content:
    data: bytes = b""
    synced: bytes = b""
    doomed: bool = False


@dataclass
class _Folder:
    names: dict[str, _Content] = field(default_factory=dict)
    synced: dict[str, _Content] = field(default_factory=dict)


def _error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


@dataclass
class _OpenFile:
    disk: SimulatedDisk
    path: Path
    content: _Content
    offset: int

    def write(self, data: Bytes, *, cached: bool) -> None:
        world = self.disk.world
        world.step(f"write {self.path}")
        if self.disk.full or world.strikes(self.disk.failure_rate, f"tears a write to {self.path}"):
            self._put(data[: world.random.randrange(len(data) + 1)])
            raise _error(errno.ENOSPC)
        self._put(data)

    def _put(self, data: Bytes) -> None:
        start, old = self.offset, self.content.data
        self.offset += len(data)
        self.content.data = b"".join((old[:start].ljust(start, b"\0"), data, old[self.offset :]))

    def sync(self) -> None:
        self.disk.world.step(f"sync {self.path}", delicate=True)
        if self.disk.world.strikes(self.disk.failure_rate, f"fails to sync {self.path}"):
            self.content.doomed = True
            raise _error(errno.EIO)
        _sync(self.content)


def _changed(content: _Content) -> tuple[int, int]:
    """The start and the end of what differs from the synced bytes."""
    data, synced = (
        np.frombuffer(it.ljust(len(content.data), b"\0"), np.uint8) for it in (content.data, content.synced)
    )
    unlike = np.flatnonzero(data != synced)
    return (int(unlike[0]), int(unlike[-1]) + 1) if len(unlike) else (0, 0)


def _sync(content: _Content) -> None:
    if not content.doomed:
        content.synced = content.data


class SimulatedDisk:
    def __init__(self, world: World) -> None:
        self.world = world
        self.full = False
        self.failure_rate = world.rate(0.03)
        self.folders: dict[Path, _Folder] = {}

    def lose_power(self) -> None:
        random = self.world.random
        for folder in self.folders.values():
            for name in folder.synced | folder.names:
                survivor = random.choice([folder.synced, folder.names]).get(name)
                folder.names.pop(name, None)
                if survivor:
                    folder.names[name] = survivor
            folder.synced = dict(folder.names)
            for content in folder.names.values():
                if content.data != content.synced:
                    kept = random.randint(*_changed(content))
                    size = random.choice([0, len(content.data)])
                    content.data = (content.data[:kept] + content.synced[kept:]).ljust(size, b"\0")
                content.synced, content.doomed = content.data, False

    @contextmanager
    def open(self, path: Path, offset: int | None) -> Iterator[_OpenFile]:
        self.world.step(f"open {path}")
        if offset is None:
            self._name(path, _Content())
        yield _OpenFile(self, path, self._content(path), offset or 0)

    def read(self, path: Path, *, immutable: bool) -> memoryview:
        self.world.step(f"read {path}")
        return memoryview(self._content(path).data)

    def exists(self, path: Path) -> bool:
        self.world.step(f"look for {path}")
        return path.name in self._folder(path.parent).names

    def names(self, folder: Path) -> list[str]:
        self.world.step(f"list {folder}")
        return list(self._folder(folder).names)

    def link(self, path: Path, new_path: Path) -> None:
        self.world.step(f"link {new_path}", delicate="cache" not in path.parts)
        self._name(new_path, self._content(path))

    def remove(self, path: Path) -> None:
        self.world.step(f"remove {path}", delicate="cache" not in path.parts)
        self._folder(path.parent).names.pop(path.name, None)

    def make_folder(self, folder: Path) -> None:
        """Folders are always there."""

    def sync(self, path: Path) -> None:
        self.world.step(f"sync {path}", delicate=True)
        if path.suffix:
            _sync(self._content(path))
        elif self.world.strikes(self.failure_rate / 4, f"fails to sync {path}"):
            raise _error(errno.EIO)
        else:
            self._folder(path).synced = dict(self._folder(path).names)

    @contextmanager
    def lock(self, path: Path) -> Iterator[None]:
        """Never refuses, like a lease that has run out, so that only the fence stands between two writers."""
        yield

    def _folder(self, path: Path) -> _Folder:
        return self.folders.get(path) or self.folders.setdefault(path, _Folder())

    def _content(self, path: Path) -> _Content:
        if (content := self._folder(path.parent).names.get(path.name)) is None:
            raise _error(errno.ENOENT)
        return content

    def _name(self, path: Path, content: _Content) -> None:
        if self._folder(path.parent).names.setdefault(path.name, content) is not content:
            raise _error(errno.EEXIST)
