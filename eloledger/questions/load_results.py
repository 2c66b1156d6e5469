"""What a load test found, and how it is shown."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from eloledger.questions.sheets import Drawing, Listing, Sheet
from eloledger_simulation.load.steps import Step

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = ("Goal", "Offered/s", "Answered/s", "p50 ms", "p99 ms", "Max ms", "Unanswered", "Sent late, p99 ms")


@dataclass(frozen=True)
class LoadAudit:
    ok: bool
    finding: str | None
    """What replay found wrong, in which case nothing was counted."""
    acknowledged: int
    stored: int | None
    """It may be more, since an attempt that timed out can still be stored."""
    missing: int | None
    doubled: int | None


@dataclass(frozen=True)
class LoadTest:
    scenario: str
    target: str
    ok: bool
    """The audit passed."""
    met: bool
    """Some step met the goal."""
    goal_p99_ms: float
    latency_ms: dict[str, float]
    """Of the fastest step that met the goal, or else of the slowest one."""
    highest_per_second: float | None
    """Only a ramp finds this."""
    generator_limited: bool
    """In the step that decided the result."""
    steps: list[Step]
    killed: list[str]
    audit: LoadAudit


def sheet_of(test: LoadTest) -> Sheet:
    steps = sorted(test.steps, key=lambda step: step.offered_per_second)
    shown = next(step for step in steps if step.latency_ms is test.latency_ms)
    rate, goal = f"{shown.offered_per_second:,.0f} attempts/s", f"p99 of {test.goal_p99_ms:g} ms"
    verdict = "meets" if test.met else "MISSES"
    answer = f"At {rate}, the engine {test.target} {verdict} the goal of answering everything with a {goal}."
    if test.highest_per_second:
        answer = f"The highest rate at which the engine {test.target} met a {goal} is {rate}."
    figures = {
        "Attempts/s": f"{shown.offered_per_second:,.0f}",
        **{f"Latency {name}": f"{shown.latency_ms[name]:,.1f} ms" for name in ("p50", "p99", "p99.9", "max")},
        "Audit": "passed" if test.ok else "FAILED",
    }
    drawings = [
        Drawing("Latency by percentile", f"At {rate}, from when each was due.", partial(_percentiles, test)),
        Drawing("The slowest request of each second", "The steps in the order that they ran.", partial(_slowest, test)),
    ]
    if len(steps) > 1:
        drawings.append(Drawing("Latency by rate", "A point for each step.", partial(_ramp, test, steps)))
        drawings.append(Drawing("Throughput", "Answered against offered.", partial(_throughput, steps)))
    tone = "bad" if not (test.ok and test.met) else "warning" if test.generator_limited else "good"
    listing = Listing("Steps", _COLUMNS, list(map(_row, steps)))
    return Sheet(f"Load test of {test.scenario}", tone, answer, _notes(test), figures, drawings, [listing])


def _notes(test: LoadTest) -> list[str]:
    audit, notes = test.audit, []
    if test.generator_limited:
        notes.append(
            "The generator itself was the limit: it could not keep to its schedule, so the engine may do better. "
            "Give it more cores (--generators), or a process of its own (--url)."
        )
    if test.killed:
        notes.append(f"Shards killed on the way: {', '.join(test.killed)}.")
    if audit.ok:
        return [*notes, f"Replay matches, and all {audit.acknowledged:,} acknowledged attempts are stored once."]
    wrong = audit.finding or f"{audit.missing:,} acknowledged attempts are missing, and {audit.doubled:,} are doubled."
    return [*notes, f"The audit FAILED. {wrong}"]


def _row(step: Step) -> list[str]:
    unanswered = [f"{count:,} {name}" for name, count in step.outcomes.items() if count and name != "answered"]
    return [
        ("met" if step.met else "missed") + ", generator late" * step.generator_limited,
        f"{step.offered_per_second:,.0f}",
        f"{step.answered_per_second:,.0f}",
        *(f"{step.latency_ms[name]:,.1f}" for name in ("p50", "p99", "max")),
        ", ".join(unanswered).replace("_", " ") or "0",
        f"{step.generator_lag_p99_ms:,.1f}",
    ]


def _with_goal(test: LoadTest, axes: Axes) -> None:
    axes.axhline(test.goal_p99_ms, color="C5", linestyle="--", label="goal for p99")
    axes.set(ylabel="ms", ylim=(0, None))


def _percentiles(test: LoadTest, axes: Axes) -> None:
    axes.plot(list(test.latency_ms), list(test.latency_ms.values()), "o-")
    _with_goal(test, axes)


def _slowest(test: LoadTest, axes: Axes) -> None:
    axes.plot([slowest or math.nan for step in test.steps for slowest in step.slowest_ms_by_second], ".-")
    axes.set_xlabel("second")
    _with_goal(test, axes)


def _ramp(test: LoadTest, steps: list[Step], axes: Axes) -> None:
    for name in ("p50", "p99"):
        axes.plot([it.offered_per_second for it in steps], [it.latency_ms[name] for it in steps], "o-", label=name)
    axes.set_xlabel("attempts offered a second")
    _with_goal(test, axes)


def _throughput(steps: list[Step], axes: Axes) -> None:
    offered = [step.offered_per_second for step in steps]
    axes.plot(offered, offered, "--", color="C5", label="offered")
    axes.plot(offered, [step.answered_per_second for step in steps], "o-", label="answered")
    axes.set(xlabel="attempts offered a second", ylim=(0, None))
