"""What commands print. Results go to standard output, and progress to standard error."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, is_dataclass
from typing import Any

import click

from eloledger.records import Progress, Summary

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def show_json(result: Any) -> None:
    click.echo(json.dumps(_plain(result), allow_nan=False))


def show(headline: str, facts: Mapping[str, object]) -> None:
    """A sentence, and under it a fact to a line. Facts that are None are left out."""
    click.echo(printable(headline))
    width = max(map(len, facts), default=0)
    for name, value in facts.items():
        if value is not None:
            click.echo(printable(f"  {name:<{width}}  {f'{value:,}' if type(value) is int else value}"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def extent(attempts: int, learners: int, items: int) -> str:
    return f"{counted(attempts, 'attempt')} by {counted(learners, 'learner')} on {counted(items, 'item')}"


def ledger_facts(summary: Summary) -> dict[str, object]:
    held = extent(summary.attempts, summary.learners, summary.items)
    return {"ledger": held, "digest": summary.digest, "head": summary.head}


def show_skipped(rows: Iterable[object]) -> None:
    for row in rows:
        click.echo(printable(f"Skipped {row}"), err=True)


def shard_facts(shards: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    def whereabouts(shard: Mapping[str, Any]) -> str:
        return f"process {shard['pid']} on {shard['node']}" if shard["pid"] else "starting"

    return {f"{it['kind']} shard {it['number']}": f"{whereabouts(it)}, {it['restarts']} restarts" for it in shards}


def compiling_notice() -> AbstractContextManager[object]:
    """Has a first run say that it has compiling to do."""
    from eloledger_model.compiled import when_compiling

    notice = "Compiling the kernels as they are needed. Later runs will start sooner."
    return when_compiling(lambda: click.echo(notice, err=True))


@contextmanager
def progress_bar(doing: str) -> Iterator[Progress]:
    """A bar on a terminal, and nothing in a pipe. Either way, it gives the `compiling_notice`."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = *bars.Progress.get_default_columns(), bars.MofNCompleteColumn()
    with (
        compiling_notice(),
        bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        task = bar.add_task(doing, total=None)
        yield lambda done, total: bar.update(task, advance=done, total=total)


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, str | int | None) else str(value)
