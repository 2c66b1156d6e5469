"""An evaluation as a page: the scores with their intervals, and a calibration plot for each model."""

import functools
from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from eloledger.pages import render
from eloledger.pages.charts import BLUE, GREY, as_percent, chart
from eloledger_model.metrics import Bin

if TYPE_CHECKING:
    from eloledger.evaluation import Evaluation


def evaluation_page(done: Evaluation) -> str:
    charts = [
        chart(f"Calibration of {score.model}", functools.partial(_calibration, score.calibration))
        for score in done.models
    ]
    return render(__package__, "evaluation.html", title="Forecasts of held-out answers", done=done, charts=charts)


def _calibration(bins: list[Bin], axes: Axes) -> None:
    attempts, predicted, observed = zip(*bins, strict=True)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
    axes.plot(predicted, observed, color=BLUE)
    axes.scatter(predicted, observed, [8 + 160 * count / max(attempts) for count in attempts], BLUE, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Forecast", ylabel="Answered right")
    as_percent(axes.xaxis)
    as_percent(axes.yaxis)
