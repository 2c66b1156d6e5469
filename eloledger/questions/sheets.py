"""An answer laid out once, for both the terminal and the page."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from eloledger.records import Location
from eloledger.writing import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Listing(NamedTuple):
    heading: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1


class Drawing(NamedTuple):
    heading: str
    lead: str
    draw: Callable[[Axes], object]


@dataclass(frozen=True)
class Sheet:
    title: str
    tone: str
    """`good`, `warning` or `bad`."""
    answer: str
    notes: list[str]
    figures: dict[str, str]
    drawings: list[Drawing]
    listings: list[Listing]


@contextmanager
def page_at(out: Location | None) -> Iterator[Callable[[Sheet], object]]:
    """Gives what writes the page, if one is wanted. A bad path is refused now, and not after a long run."""
    if out is None:
        yield lambda sheet: None
    else:
        with replacing(Path(out)) as draft:
            yield lambda sheet: draft.write_text(_page(sheet), "utf-8")


def _page(sheet: Sheet) -> str:
    from eloledger.pages import render
    from eloledger.pages.charts import chart

    charts = [(drawing, chart(drawing.heading, drawing.draw)) for drawing in sheet.drawings]
    return render("eloledger.questions", "sheet.html", title=sheet.title, sheet=sheet, charts=charts)
