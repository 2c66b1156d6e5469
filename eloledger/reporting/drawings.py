"""The report's charts."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from eloledger.pages import number, percent
from eloledger.pages.charts import BLUE, GREEN, GREY, ORANGE, PURPLE, as_counts, as_percent, chart
from eloledger.reporting.bank import BAND, suited_ratings
from eloledger.reporting.survey import Survey

_NAME_CHARACTERS = 14
_FIFTHS = ("Fastest", "Faster", "Middle", "Slower", "Slowest")


def draw(survey: Survey) -> dict[str, str]:
    drawings = {
        "trajectories": (_trajectories, "Learners' ratings by their number of attempts"),
        "calibration": (_calibration, "Observed against predicted success"),
        "speeds": (_speeds, "Success rate of learners, from the fastest to the slowest"),
        "drift": (_drift, "The mean and spread of difficulties, and the mean rating, over the ledger's life"),
        "exposure": (_exposure, "Attempts on each item, from the most used to the least"),
        "gaps": (_supply, "Shares of the learners at each rating, and of the items that suit it"),
    }
    if not len(survey.speeds["pace"]):
        del drawings["speeds"]
    return {name: chart(description, partial(drawing, survey)) for name, (drawing, description) in drawings.items()}


def _trajectories(survey: Survey, axes: Axes) -> None:
    spread = survey.spread
    axes.fill_between(spread["step"], spread["low"], spread["high"], color=BLUE, alpha=0.13, linewidth=0)
    for (name, steps, ratings), colour in zip(survey.examples, (GREEN, PURPLE, ORANGE), strict=False):
        short = name if len(name) <= _NAME_CHARACTERS else f"{name[:6]}…{name[-7:]}"
        # matplotlib leaves a label out if it starts with an underscore.
        axes.plot(steps, ratings, color=colour, linewidth=1, label=" " + " ".join(short.split()))
    axes.plot(spread["step"], spread["middle"], color=BLUE, marker="o" * (len(spread["step"]) < 10), label="Median")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.set(xlabel="The learner's attempts", ylabel="Rating", xmargin=0.01)


def _calibration(survey: Survey, axes: Axes) -> None:
    bands = survey.calibration
    shares, observed, attempts = bands["attempts"] / survey.attempts, bands["observed"], bands["attempts"]
    centres = (np.minimum(np.floor(20 * bands["predicted"]), 19) + 0.5) / 20
    axes.bar(centres, shares, 0.045, color=GREY, alpha=0.35, label="Share of attempts")
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1.2, label="Perfect")
    middle = (observed * attempts + 2) / (attempts + 4)  # Agresti and Coull's interval holds for thin bands too.
    margin = 1.96 * np.sqrt(middle * (1 - middle) / (attempts + 4))
    axes.vlines(bands["predicted"], middle - margin, middle + margin, color=BLUE, alpha=0.45, linewidth=1.2)
    axes.plot(bands["predicted"], observed, "o", color=BLUE, label="Observed")
    axes.set(xlabel="Predicted success", ylabel="Observed success", xlim=(0, 1.01), ylim=(0, 1.02))
    as_percent(axes.xaxis)
    as_percent(axes.yaxis)


def _speeds(survey: Survey, axes: Axes) -> None:
    speeds, places = survey.speeds, np.arange(len(survey.speeds["pace"]))
    axes.axhspan(*BAND, color=GREEN, alpha=0.12, linewidth=0, label="Target")
    axes.plot(places, speeds["predicted"], "_", color=ORANGE, markersize=18, markeredgewidth=2, label="Predicted")
    axes.plot(places, speeds["observed"], "o", color=BLUE, markersize=7, label="Observed")
    for place, observed in zip(places, speeds["observed"], strict=True):
        axes.annotate(percent(observed, 1), (place, observed), (0, 9), textcoords="offset points", ha="center")
    paces = [percent(pace) if survey.paced_by_limit else f"{number(pace, 1)} s" for pace in speeds["pace"]]
    named = len(paces) == len(_FIFTHS)
    axes.set_xticks(places, [f"{name}\n{pace}" for name, pace in zip(_FIFTHS, paces, strict=True)] if named else paces)
    axes.set(
        xlabel="Share of the time limit used" if survey.paced_by_limit else "Typical response time", ylabel="Success"
    )
    shown = np.concatenate([speeds["observed"], speeds["predicted"], BAND])
    axes.set(xlim=(-0.5, len(places) - 0.5), ylim=(max(shown.min() - 0.1, -0.02), min(shown.max() + 0.1, 1.08)))
    as_percent(axes.yaxis)


def _drift(survey: Survey, axes: Axes) -> None:
    (mean, deviation), attempts = survey.bank_history(), np.append(0, survey.drift["attempts"].cumsum())
    axes.fill_between(attempts, mean - deviation, mean + deviation, color=ORANGE, alpha=0.15, linewidth=0)
    axes.plot(attempts, mean, color=ORANGE, label="Mean difficulty ± 1 SD")
    axes.plot(
        (attempts[1:] + attempts[:-1]) / 2, survey.drift["rating"], color=BLUE, label="Mean rating of those playing"
    )
    axes.set(xlabel="Attempts in the ledger", ylabel="Elo points", xmargin=0.01)
    as_counts(axes.xaxis)


def _exposure(survey: Survey, axes: Axes) -> None:
    exposure = survey.exposure
    if len(exposure):
        # Steps are finest among the busiest items, where the curve is steepest.
        edges = np.unique((np.linspace(0, 1, 400) ** 2 * len(exposure)).round().astype(np.int64))
        axes.stairs(exposure[edges[:-1]], edges, fill=True, color=BLUE, alpha=0.75, label="Attempts")
        axes.axhline(exposure.mean(), color=ORANGE, linewidth=1.4, label="If all were used alike")
    axes.set(xlabel="Items, from the most used to the least", ylabel="Attempts", xmargin=0.01)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    as_counts(axes.xaxis)
    as_counts(axes.yaxis)


def _supply(survey: Survey, axes: Axes) -> None:
    ratings, suited = survey.learners["rating"], suited_ratings(survey.items, survey.settings)[~survey.items["retired"]]
    edges = np.histogram_bin_edges(np.concatenate([ratings, suited]), 36)
    learners, items = (np.histogram(values, edges)[0] / max(len(values), 1) for values in (ratings, suited))
    axes.stairs(learners, edges, fill=True, color=BLUE, alpha=0.35, label="Learners")
    axes.stairs(items, edges, color=ORANGE, linewidth=1.8, label="Items that give them 75%")
    axes.set(xlabel="Rating", ylabel="Share", xmargin=0.01)
    as_percent(axes.yaxis)
