"""A program that outlives Ray's owner just long enough to clear up after it, even after `kill -9`.

Left alone, Ray's agents run on when their node is gone, and its folder stays. The reaper waits until its standard
input has a byte or ends, then kills the Ray processes whose HOME is the folder that it was given, and removes that.
"""

import shutil
import sys
from contextlib import suppress

import psutil


def _processes_of(home: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if "ray" in " ".join(process.cmdline()) and process.environ().get("HOME") == home:
                found.append(process)
    return found


def reap(home: str) -> None:
    while processes := _processes_of(home):
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(processes, timeout=0.1)
    shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.buffer.read(1)
    reap(sys.argv[1])
