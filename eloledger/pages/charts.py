"""Charts as inline SVG, in the pages' style. Labels stay text, whatever they hold."""

import io
import re
import threading
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from eloledger.pages import visible

BLUE, ORANGE, GREEN, RED, PURPLE, GREY = "#2563a8", "#d9822b", "#2a8a68", "#c23b3b", "#8059a8", "#8a94a1"
HALF, WHOLE = (5.6, 3.1), (11.6, 3.1)
"""Sizes that give the same type in one column of a page and across both."""

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10,
    "axes.prop_cycle": f"cycler(color={[BLUE, ORANGE, GREEN, RED, PURPLE, GREY]})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c5ccd6",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8ebf0",
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), "#4a5563"),
    **dict.fromkeys(("xtick.color", "ytick.color"), "#c5ccd6"),
}
_STYLING = threading.Lock()
"""matplotlib keeps its style in one place for all threads."""


def chart(description: str, draw: Callable[[Axes], object], size: tuple[float, float] = HALF) -> Markup:
    """`description` is what a screen reader says. A legend goes above the chart if anything drawn has a label."""
    style = {**matplotlib.rcParamsDefault, **_STYLE, "svg.hashsalt": visible(description)}
    del style["backend"]
    with _STYLING, matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts draw the text.
        figure, text = Figure(size, layout="constrained"), io.StringIO()
        draw(axes := figure.add_subplot())
        if labels := axes.get_legend_handles_labels()[1]:
            axes.legend(
                loc="lower left",
                bbox_to_anchor=(0, 1),
                ncols=min(len(labels), 4),
                borderpad=0,
                handlelength=1.4,
                columnspacing=1.4,
            )
        figure.savefig(
            text, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    [(box, body)] = re.findall(r'(?s)<svg [^>]*viewBox="([^"]*)"[^>]*>(.*)</svg>', text.getvalue())
    # Every chart numbers its groups alike and names its fonts at each label. The page needs neither.
    body = re.sub(r'(?<=<g) id="[^"]*"|\n *(?=<)', "", body)
    body = re.sub(r'(<text style="[^"]*?)font-family: [^;"]*;?', r"\1", body)
    opening = Markup('<svg class="chart" role="img" aria-label="{}" viewBox="{}">').format(visible(description), box)
    return opening + Markup(visible(body) + "</svg>")


def as_percent(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:zg}%"))


def as_counts(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(_count))


def _count(value: float, _: object) -> str:
    scale, unit = next(
        pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")) if abs(value) >= pair[0] or not pair[1]
    )
    return f"{value / scale:g}{unit}"
