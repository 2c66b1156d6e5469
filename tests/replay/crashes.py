"""Copies of a ledger as a crash would leave it, after each change to its files."""

import shutil
import threading
from contextlib import contextmanager

import pytest

from eloledger_ledger.disk import RealDisk, RealFile


@contextmanager
def crash_copies(ledger):
    copies, one_at_a_time = [], threading.RLock()

    def copying_after(change):
        def changed(*arguments, **keywords):
            with one_at_a_time:
                change(*arguments, **keywords)
                copies.append(shutil.copytree(ledger, ledger.with_name(f"crash-{len(copies)}")))

        return changed

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in ((RealDisk, "link"), (RealDisk, "remove"), (RealFile, "write")):
            patch.setattr(owner, name, copying_after(getattr(owner, name)))
        yield copies
