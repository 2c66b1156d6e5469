"""A disk takes its requests in turn. A caller is waiting for a large commit, so a segment's pieces let it go first."""

import threading

PIECE_BYTES = 1 << 20
"""A large file is synced piece by piece, so that no commit waits behind much of it."""

_MOST_WAIT_SECONDS = 0.02


class _RightOfWay:
    """Held by any number of commits at once."""

    def __init__(self) -> None:
        self._holders = 0
        self._changed = threading.Condition()

    def __enter__(self) -> None:
        with self._changed:
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._holders -= 1
            self._changed.notify_all()

    def give_way(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._holders, _MOST_WAIT_SECONDS)


RIGHT_OF_WAY = _RightOfWay()
