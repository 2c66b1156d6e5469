"""Lets the stages of a job run side by side. Arrow, kernels and disks release the GIL, so each can have a core."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat

_AHEAD = 2


def map_ahead[T, U](make: Callable[[T], U], sources: Iterable[T], threads: int = 1) -> Generator[U]:
    """`map`, with a few results being made on other threads while the caller works on one."""
    with ThreadPoolExecutor(threads) as pool:
        coming: deque[Future[U]] = deque()
        for future in _submitted(pool, make, sources):
            coming.append(future)
            if len(coming) > _AHEAD:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


def _submitted[T, U](pool: ThreadPoolExecutor, make: Callable[[T], U], sources: Iterable[T]) -> Iterator[Future[U]]:
    """An error in getting a source waits its turn, like one in making a result."""
    try:
        yield from (pool.submit(make, source) for source in sources)
    except Exception as error:
        failed: Future[U] = Future()
        failed.set_exception(error)
        yield failed


def ahead[T](parts: Iterator[T]) -> Iterator[T]:
    """The same parts, made on another thread."""
    for part in map_ahead(lambda _: next(parts, None), repeat(None)):
        if part is None:
            return
        yield part
