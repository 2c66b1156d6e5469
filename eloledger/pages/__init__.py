"""Self-contained HTML pages. They fetch nothing, run nothing, and show whatever they are given as text.

A page is a Jinja template in its own package that extends `page.html` and may import `parts.html`. It is given plain
values, and charts from `eloledger.pages.charts`.
"""

import functools
import math
import re
from pathlib import Path
from typing import Any

import jinja2

from eloledger.records import Location
from eloledger.writing import replacing

_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def render(package: str, template: str, /, **values: Any) -> str:
    """`template` is a file beside the modules of `package`. `values` must include `title`."""
    return _environment(package).get_template(template).render(values)


def write_page(path: Location, page: str) -> None:
    with replacing(Path(path)) as draft:
        draft.write_text(page, "utf-8")


def visible(text: str) -> str:
    """Spells out the characters that would hide or reorder the text around them."""
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], text)


def number(value: float | None, places: int = 0, signed: bool = False) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:{'+' * signed}z,.{places}f}".replace("-", "−")


def percent(share: float | None, places: int = 0) -> str:
    return "–" if share is None or not math.isfinite(share) else number(100 * share, places) + "%"


@functools.cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name, "") for name in (package, __name__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, percent=percent)
    return environment
