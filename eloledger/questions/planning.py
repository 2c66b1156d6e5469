"""`plan`: whether the design holds on Durable Objects and D1, what it needs, and what it costs."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from eloledger.questions.inputs import read_cast
from eloledger.questions.sheets import Drawing, Listing, Sheet, page_at
from eloledger.records import Location
from eloledger.writing import outside
from eloledger_simulation.planning.plans import Day, Plan, make_plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plan(
    scenario: Location | None = None, *, changes: Mapping[str, Any] | None = None, out: Location | None = None
) -> Plan:
    """Plays a scenario's day in virtual time. `changes` has keys like `platform.databases`, and `out` names a page."""
    cast = read_cast(scenario, changes)
    with page_at(None if out is None else outside(out, scenario)) as write:
        write(sheet_of(made := make_plan(cast)))
    return made


def sheet_of(plan: Plan) -> Sheet:
    given, needed = plan.configured, plan.needed
    figures = {
        "Attempts a day": f"{plan.attempts:,}",
        "Peak requests/s": f"{plan.peak_per_second:,.0f}",
        "First bottleneck": given.bottleneck,
        "Item shards needed": f"{needed.item_shards:,}",
        "Databases needed": f"{needed.databases:,}",
        "A month": f"${plan.monthly_dollars:,.2f}",
    }
    drawings = [
        Drawing("Requests a second", "The busiest ten seconds of each minute.", partial(_traffic, plan)),
        Drawing("Latency", "Each minute's p99, of the requests that were answered.", partial(_latency, plan)),
        Drawing("Load as configured", "What the busiest of each part is asked for.", partial(_load, plan, given)),
        Drawing("Load as needed", f"With {_size(needed)}.", partial(_load, plan, needed)),
    ]
    sides = _figures(given), _figures(needed)
    charges = [(it.name, f"{it.used:,.0f}", f"{it.included:,.0f}", f"${it.dollars:,.2f}") for it in plan.charges]
    assumed = [(name, _as_text(it)) for name, it in plan.assumptions.items() if name not in ("name", "description")]
    listings = [
        Listing(
            "The day", ("", "As configured", "As needed"), [(name, *(it[name] for it in sides)) for name in sides[0]]
        ),
        Listing("A month, without Workers or the plan's fee", ("", "Used", "Included", "Cost"), charges),
        Listing("Assumptions", ("Table", "Settings"), assumed, text_columns=2),
    ]
    roomy = given.databases >= plan.databases_for_size and not plan.obstacle
    tone = "bad" if not given.holds else "good" if roomy else "warning"
    answer = f"With {_size(given)}, {plan.learners:,} learners' day {'holds' if given.holds else 'does NOT hold'}."
    return Sheet(f"Plan for {plan.scenario}", tone, answer, _notes(plan), figures, drawings, listings)


def _notes(plan: Plan) -> list[str]:
    given, needed, months = plan.configured, plan.needed, plan.assumptions["goals"]["months_kept"]
    notes = [
        f"The first bottleneck is {given.bottleneck}, full at about {given.saturation_per_second:,.0f} requests/s.",
        f"The day {'holds' if needed.holds else 'still does not hold'} with {_size(needed)}.",
        f"D1 needs {plan.databases_for_rate:,} for the rate and {plan.databases_for_size:,} to keep {months:g} months.",
        plan.obstacle,
        "This is a model, and is only as good as its assumptions.",
    ]
    return [note for note in notes if note]


def _size(day: Day) -> str:
    counts = {"item shard": day.item_shards, "database": day.databases}
    return " and ".join(f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items())


def _figures(day: Day) -> dict[str, str]:
    return {
        "item shards": f"{day.item_shards:,}",
        "databases": f"{day.databases:,}",
        **{f"latency {name}": f"{value:,.0f} ms" for name, value in day.latency_ms.items()},
        "p99 in the busiest minute": f"{day.rush_p99_ms:,.0f} ms",
        "D1 lag p99": f"{day.d1_lag_p99_ms:,.0f} ms",
        "requests refused": f"{day.refused_requests:,}",
        "D1 inserts refused": f"{day.refused_inserts:,}",
        "cold starts": f"{day.cold_start_share:.0%}",
        **{f"peak load on {part}": f"{share:.0%}" for part, share in day.peak_utilisation.items()},
        "days of play until D1 is full": f"{day.days_until_full:,.0f}",
    }


def _as_text(value: object) -> str:
    if isinstance(value, dict):
        parts = {name: _as_text(it) for name, it in value.items() if it is not None}
        return ", ".join(
            f"{name}={{{it}}}" if isinstance(value[name], dict) else f"{name}={it}" for name, it in parts.items()
        )
    if isinstance(value, list | tuple):
        return f"[{'; '.join(map(_as_text, value))}]"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _over_the_day(plan: Plan, axes: Axes, values: list[float], **style: Any) -> None:
    traffic = plan.assumptions["traffic"]
    hours = traffic["opens_at_hour"] + np.arange(len(values)) / 60
    axes.plot(hours, np.where(values, values, np.nan), **style)
    axes.set_xlim(hours[0], max(hours[0] + traffic["hours"], hours[0] + max(traffic["lesson_minutes"]) / 60))
    axes.xaxis.set_major_formatter(lambda hour, _: f"{round(hour * 60) // 60 % 24}:{round(hour * 60) % 60:02}")


def _traffic(plan: Plan, axes: Axes) -> None:
    _over_the_day(plan, axes, plan.needed.by_minute["requests_per_second"])
    axes.set_ylim(bottom=0)


def _latency(plan: Plan, axes: Axes) -> None:
    _over_the_day(plan, axes, plan.configured.by_minute["p99_ms"], label="as configured", linewidth=3)
    _over_the_day(plan, axes, plan.needed.by_minute["p99_ms"], label="as needed", linewidth=1)
    axes.axhline(plan.assumptions["goals"]["p99_ms"], color="C5", linestyle="--", label="goal")
    axes.set(ylabel="ms", ylim=(0, None))


def _load(plan: Plan, day: Day, axes: Axes) -> None:
    for part in day.peak_utilisation:
        _over_the_day(plan, axes, day.by_minute[part], label=part)
    axes.axhline(1, color="C5", linestyle="--", label="full")
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:.0%}")
