"""How each experiment's result is shown. Every figure has its interval, and every sheet says what it cannot show."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from eloledger.questions.lost_updates import LostUpdatesResult
from eloledger.questions.sheets import Drawing, Listing, Sheet
from eloledger_simulation.experiments import Estimate
from eloledger_simulation.experiments.cold_start import ColdStartResult
from eloledger_simulation.experiments.guessing import GuessingResult
from eloledger_simulation.experiments.staircase import ARMS, EARLY_ATTEMPTS, StaircaseResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Result = LostUpdatesResult | StaircaseResult | GuessingResult | ColdStartResult
type Grid = Mapping[str, Mapping[str, Estimate]]
"""By row, and then by column."""

_SHARES = {
    "success_rate": "success",
    "early_success_rate": f"success in the first {EARLY_ATTEMPTS}",
    "well_suited_share": "well suited (65–85%)",
    "too_hard_share": "too hard (under 50%)",
    "too_easy_share": "too easy (over 90%)",
}


def sheet_of(result: Result) -> Sheet:
    match result:
        case LostUpdatesResult():
            return _lost_updates(result)
        case StaircaseResult():
            return _staircase(result)
        case GuessingResult():
            return _guessing(result)
        case ColdStartResult():
            return _cold_start(result)


def _lost_updates(result: LostUpdatesResult) -> Sheet:
    lost, shares = result.lost_updates, {"updates lost": result.lost_share}
    errors = {"rating error": result.rating_error, "difficulty error": result.difficulty_error}
    answer = (
        f"In {result.attempts['naive']:,} attempts, {result.workers} at a time, the naive design lost "
        f"{lost['naive']:,} updates and the actors lost {lost['actors']:,}."
    )
    drawings = [
        Drawing("Updates lost", "As the audit counts them in the stored rows.", partial(_bars, shares, ".1%")),
        Drawing("Error", "Root mean square, in points, against a serial run.", partial(_bars, errors, "g")),
    ]
    listing = Listing(_over(result), ("", *lost), _rows(shares, ".1%") + _rows(errors, ".1f", ", points"))
    tone = "bad" if lost["actors"] else "good"
    return Sheet(f"Lost updates in {result.scenario}", tone, answer, [result.cannot_show], {}, drawings, [listing])


def _staircase(result: StaircaseResult) -> Sheet:
    shares = {label: result.measures[name] for name, label in _SHARES.items()}
    suited, error = result.measures["well_suited_share"], {"rating error": result.measures["rating_error_points"]}
    answer = (
        f"Adaptive selection gave an item with a true chance of 65–85% on {suited['adaptive'].mean:.0%} of attempts, "
        f"and the staircase on {suited['staircase'].mean:.0%}."
    )
    arms = {label: {arm: measure[arm] for arm in ARMS} for label, measure in shares.items()}
    attempts = range(1, len(result.miss_by_attempt[ARMS[0]]) + 1)
    misses = partial(_curves, attempts, result.miss_by_attempt, "a learner's attempt", ".0%", None)
    drawings = [
        Drawing("What learners were served", "Shares of the honest learners' attempts.", partial(_bars, arms, ".0%")),
        Drawing("Distance from 75%", "Of the true chance of success, on average.", misses),
    ]
    listing = Listing(_over(result), ("", *suited), _rows(shares, ".1%") + _rows(error, ".1f", ", points"))
    tone = "good" if suited["difference"].low > 0 else "warning"
    title = f"Adaptive selection against a staircase, in {result.scenario}"
    return Sheet(title, tone, answer, [result.cannot_show], {}, drawings, [listing])


def _guessing(result: GuessingResult) -> Sheet:
    kinds = list(result.gains)
    gains = {name: {kind: result.gains[kind][name] for kind in kinds} for name in result.gains[kinds[0]]}
    best = {name: max(it.mean for it in of_kinds.values()) for name, of_kinds in gains.items()}
    paying = ", ".join(f"{name} ({best[name]:+.0f} points)" for name in result.pays)
    mashing = (
        f"Under {result.rule}, mashing every item moves a rating by {best['mash every item']:+,.0f} points at best."
    )
    answer = f"{mashing} {f'These beat honest play: {paying}.' if paying else 'No strategy clearly beats honest play.'}"
    drawings = [
        Drawing(
            f"On {kind}",
            "Points above an honest twin.",
            partial(_bars, {name: {"": it} for name, it in of.items()}, ",g"),
        )
        for kind, of in result.gains.items()
    ]
    listing = Listing(f"Points above an honest twin. {_over(result)}", ("", *kinds), _rows(gains, "+,.0f"))
    tone = "warning" if paying else "good"
    return Sheet(f"Guessing in {result.scenario}", tone, answer, [result.cannot_show], {}, drawings, [listing])


def _cold_start(result: ColdStartResult) -> Sheet:
    def count(responses: int | None) -> str:
        return f"over {result.responses[-1]}" if responses is None else str(responses)

    needs = [
        f"{count(it.responses_needed)} responses ({' to '.join(map(count, it.responses_needed_interval))}) if {name}"
        for name, it in result.starts.items()
    ]
    trusted = f"within {result.trusted_within_points:g} points"
    answer = f"Under {result.rule}, {result.trusted_share:.0%} of new items are {trusted} after {', and '.join(needs)}."
    notes = [
        f"Selection gave {it.starved_share:.0%} of the {name} items fewer than {result.responses[-1]} responses."
        for name, it in result.starts.items()
        if it.starved_share >= 0.005
    ]
    within = {name: it.within_share for name, it in result.starts.items()}
    errors = {name: it.error_points for name, it in result.starts.items()}
    curves = partial(_curves, result.responses)
    drawings = [
        Drawing(
            f"New items {trusted}", "Of the truth.", partial(curves, within, "responses", ".0%", result.trusted_share)
        ),
        Drawing("Median error", "In points.", partial(curves, errors, "responses", "g", None)),
    ]
    grid = {str(at): {name: it[row] for name, it in within.items()} for row, at in enumerate(result.responses)}
    listing = Listing(f"New items {trusted}. {_over(result)}", ("Responses", *within), _rows(grid, ".0%"))
    tone = "warning" if any(it.responses_needed is None for it in result.starts.values()) else "good"
    return Sheet(
        f"Cold start in {result.scenario}", tone, answer, [*notes, result.cannot_show], {}, drawings, [listing]
    )


def _over(result: Result) -> str:
    return f"Means of {result.seeds} seeds, with 95% intervals"


def _rows(grid: Grid, form: str, unit: str = "") -> list[list[str]]:
    return [[name + unit, *(it.as_text(form) for it in row.values())] for name, row in grid.items()]


def _bars(grid: Grid, form: str, axes: Axes) -> None:
    columns, places = list(next(iter(grid.values()))), np.arange(len(grid))
    for number, column in enumerate(columns):
        means, lows, _ = np.transpose([row[column] for row in grid.values()])
        height = 0.8 / len(columns)
        bars = axes.barh(places - 0.4 + (number + 0.5) * height, means, height, xerr=means - lows, label=column)
        axes.bar_label(bars, [f"{mean:z{'.1%' if '%' in form else ',.1f'}}" for mean in means], padding=3, fontsize=9)
    axes.set_yticks(places, list(grid))
    axes.invert_yaxis()
    axes.use_sticky_edges = all(it.low >= 0 for row in grid.values() for it in row.values())
    axes.margins(x=0.28)
    axes.grid(False)
    axes.locator_params("x", nbins=5)
    axes.axvline(0, color="C5", linewidth=0.8)
    axes.xaxis.set_major_formatter(f"{{x:{form}}}")


def _curves(
    along: Sequence[int], curves: Mapping[str, list[Estimate]], label: str, form: str, goal: float | None, axes: Axes
) -> None:
    for name, curve in curves.items():
        means, lows, highs = np.transpose(curve)
        axes.plot(along, means, label=name)
        axes.fill_between(along, lows, highs, alpha=0.2, linewidth=0)
    if goal:
        axes.axhline(goal, color="C5", linestyle="--", label="trusted")
    axes.set(xlabel=label, ylim=(0, 1 if goal else None))
    axes.yaxis.set_major_formatter(f"{{x:{form}}}")
