"""How far two sets of ratings are apart."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MOST_MOVERS = 5

_KEYS = ["kind", "id", "scope"]


@dataclass(frozen=True)
class Mover:
    id: str
    scope: str | None
    actual: float
    what_if: float


@dataclass(frozen=True)
class Shift:
    """Over the learners, or the items, that have a rating either way. Changes are in Elo points."""

    compared: int
    mean_change: float
    mean_absolute_change: float
    correlation: float | None
    movers: tuple[Mover, ...]
    """Those that changed most."""


def side_by_side(actual: pa.Table, imagined: pa.Table) -> pa.Table:
    """Takes two `Rebuild.table`s, and gives `kind`, `id`, `scope`, `actual`, `what_if` and `change`."""

    def keyed(ratings: pa.Table, name: str) -> pa.Table:
        scopes = ratings["scope"].fill_null("")  # A join would match no null.
        return pa.table([ratings["kind"], ratings["id"], scopes, ratings["rating"]], [*_KEYS, name])

    both = keyed(actual, "actual").join(keyed(imagined, "what_if"), _KEYS, join_type="full outer")
    both = both.sort_by([(name, "ascending") for name in _KEYS])
    both = both.set_column(_KEYS.index("scope"), "scope", pc.if_else(pc.equal(both["scope"], ""), None, both["scope"]))
    return both.append_column("change", pc.subtract(both["what_if"], both["actual"]))


def shift_of(both: pa.Table, kind: str) -> Shift | None:
    rows = both.filter((pc.field("kind") == kind) & pc.field("change").is_valid())
    if not len(rows):
        return None
    actual, what_if, change = (rows[name].to_numpy() for name in ("actual", "what_if", "change"))
    largest = np.argsort(-np.abs(change), kind="stable")[: min(MOST_MOVERS, np.count_nonzero(change))]
    movers = tuple(Mover(**row) for row in rows.take(largest).drop(["kind", "change"]).to_pylist())
    correlation = float(np.corrcoef(actual, what_if)[0, 1]) if np.ptp(actual) and np.ptp(what_if) else None
    return Shift(len(rows), float(change.mean()), float(np.abs(change).mean()), correlation, movers)
