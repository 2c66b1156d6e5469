"""What the benchmarks share: options, a scratch ledger, clocks, and how a figure is printed."""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ELOLEDGER = (sys.executable, "-m", "eloledger")
_SAMPLE_SECONDS = 0.2


def parser_for(usage: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=usage, formatter_class=argparse.RawDescriptionHelpFormatter)


@contextmanager
def scratch() -> Iterator[Path]:
    """A free name in a new temporary folder, so TMPDIR chooses the disk."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / "ledger"


def seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


class Finished(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: bytes
    messages: bytes


def command(*arguments: object, **environment: str) -> Finished:
    """Runs `eloledger` in a cold process. Its memory includes that of the processes that it starts."""
    line, started = [*ELOLEDGER, *map(str, arguments)], time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = psutil.Popen(line, stdout=subprocess.PIPE, stderr=errors, env=os.environ | environment)
        with process, memory_samples(process) as samples:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            taken = time.perf_counter() - started
        errors.seek(0)
        messages = errors.read()
    if status:
        raise RuntimeError(f"{' '.join(line)} failed:\n{(messages + output).decode()}")
    return Finished(taken, usage.ru_utime + usage.ru_stime, max(samples, default=0) / 2**20, output, messages)


@contextmanager
def memory_samples(process: psutil.Process) -> Iterator[list[int]]:
    """The resident bytes of a process and its children, over time.

    `ru_maxrss` would not do: it starts at the parent's size, and takes the largest child in place of their sum.
    """
    samples, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(_SAMPLE_SECONDS):
            with suppress(psutil.NoSuchProcess):
                family = [member.memory_info() for member in (process, *process.children(recursive=True))]
                samples.append(sum(it.rss - it.shared for it in family) + max(it.shared for it in family))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


def show(name: str, figure: str, *notes: str) -> None:
    print(f"{name:<58}{figure:>16}  {'; '.join(filter(None, notes))}", flush=True)


def target(figure: float, *, at_least: float = 0, under: float = float("inf"), unit: str = "×") -> str:
    wanted = f"{at_least:g}{unit} or more" if at_least else f"under {under:g}{unit}"
    return f"target {wanted}: {'met' if at_least <= figure < under else 'MISSED'}"
