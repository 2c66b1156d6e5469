"""One interface to every mastery model: fit, predict, save, load. A saved model is data: loading it runs nothing."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eloledger.arguments import whole_number
from eloledger.mastering.results import shown
from eloledger.mastering.sources import practice_in
from eloledger.records import Location
from eloledger.writing import replacing
from eloledger_model import mastery as models
from eloledger_model.errors import InputError
from eloledger_model.mastery.base import RESTARTS, Effort, Model
from eloledger_model.mastery.practice import Practice

if TYPE_CHECKING:
    from eloledger.engine import Engine
    from eloledger_model.mastery.adaptive import AdaptiveTest
    from eloledger_model.mastery.factors import Factors
    from eloledger_model.mastery.irt import Irt

MOST_RESTARTS = 1000
MOST_RELATIVE_ERROR = 0.25
"""A discrimination is published only if its standard error is at most this share of it."""

_FORMAT = b"eloledger model 1"
_IRT = ("irt-1pl", "irt-2pl", "irt-3pl")


def fit(model: str, source: Any, *, seed: int = 0, restarts: int = RESTARTS, **reading: Any) -> FittedModel:
    """Fits a model to a ledger, to a file that `import` reads, or to a table, a DataFrame or dicts in their order.

    `restarts` is for BKT. Here and in the model's methods, `reading` is as for `import_file`.
    """
    models.kind_of(model)
    effort = effort_of(seed, restarts)
    return FittedModel(models.fit(model, practice_in(source, **reading), effort))


def load_model(path: Location) -> FittedModel:
    try:
        saved = pq.ParquetFile(Path(path).expanduser(), page_checksum_verification=True)
        stamp = saved.schema_arrow.metadata or {}
        if stamp.get(b"format") != _FORMAT:
            raise InputError(f"{path} is not a model that this version of eloledger saved.")
        lists = saved.read()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read a model from {path}: {error}") from None
    name = stamp[b"model"].decode()
    tables = {part: pa.Table.from_struct_array(pc.list_flatten(lists[part])) for part in lists.column_names}
    return FittedModel(models.kind_of(name)(name, tables))


def effort_of(seed: int, restarts: int) -> Effort:
    seed, restarts = whole_number("seed", seed, 0, 2**63 - 1), whole_number("restarts", restarts, 1, MOST_RESTARTS)
    return Effort(seed, restarts, _on_threads)


def _on_threads(function: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, jobs))


@dataclass(frozen=True, repr=False)
class FittedModel:
    """Use `eloledger.fit` or `eloledger.load_model`. A source given to a method holds learners' whole histories."""

    _model: Model

    def __repr__(self) -> str:
        return f"<{self.name} model: {', '.join(f'{len(it):,} {part}' for part, it in self.parameters.items())}>"

    @property
    def name(self) -> str:
        return self._model.name

    @property
    def parameters(self) -> dict[str, pa.Table]:
        return dict(self._model.tables)

    def predict(self, source: Any, **reading: Any) -> pa.Table:
        """The attempts in their order, each with the `p_correct` that its learner's earlier ones lead to."""
        practice = _some(source, reading)
        ids = [coded.ids.take(coded.codes) for coded in (practice.learner, practice.item)]
        columns = [*ids, practice.correct, self._model.predict(practice)]
        return pa.table(columns, ["learner_id", "item_id", "correct", "p_correct"])

    def mastery(self, source: Any, **reading: Any) -> pa.Table:
        """Where each learner stands in each skill that they have practised."""
        return pa.concat_tables(shown(self._model.mastery(_some(source, reading))))

    def save(self, path: Location) -> None:
        """As Parquet, with one row that holds each table of parameters as a list."""
        lists = {
            part: pa.LargeListArray.from_arrays([0, len(table)], table.to_struct_array().combine_chunks())
            for part, table in self._model.tables.items()
        }
        with replacing(Path(path).expanduser()) as draft:
            saved = pa.table(lists, metadata={"format": _FORMAT, "model": self.name})
            pq.write_table(saved, draft, compression="zstd", write_page_checksum=True)

    def update(self, source: Any, **reading: Any) -> FittedModel:
        """For `afm` and `pfa`: a model that has also seen these attempts, which must be new ones."""
        model, practice = cast("Factors", self._only("be updated", "afm", "pfa")), practice_in(source, **reading)
        with models.one_blas_thread():
            return FittedModel(model.updated(practice)) if len(practice) else self

    def abilities(self, source: Any, **reading: Any) -> pa.Table:
        """For IRT: each learner's `ability` and `standard_error`, in standard deviations of the population."""
        return cast("Irt", self._only("give abilities", *_IRT)).abilities(_some(source, reading))

    def adaptive_test(self, *, target_error: float = 0.3, most_items: int = 30) -> AdaptiveTest:
        """For IRT: a test that ends when the standard error is down to its target, or after `most_items`."""
        from eloledger_model.mastery.adaptive import AdaptiveTest

        items = self._only("set a test", *_IRT).tables["items"]
        if not (isinstance(target_error, Real) and 0 <= target_error < 1):
            raise InputError(f"target_error is {target_error!r}, but must be from 0 to below 1, where a test starts.")
        return AdaptiveTest(items, target_error, whole_number("most_items", most_items, 1, 10_000))

    def discriminations(self) -> pa.Table:
        """For the 2PL and 3PL: `item_id` and `a` of the well-measured items, scaled so that a typical item has 1."""
        tables = self._only("give discriminations", *_IRT[1:]).tables
        a, error = (tables["items"][name].to_numpy() for name in ("a", "a_error"))
        relative = pa.table({"item_id": tables["items"]["item_id"], "a": a / np.exp(np.log(a).mean())})
        return relative.filter(error <= MOST_RELATIVE_ERROR * a)

    def publish(self, engine: Engine) -> int:
        """Puts `discriminations` in the catalog, for the items that the ledger has. Returns how many changed."""
        found = self.discriminations()
        found = found.filter(pc.is_in(found["item_id"], engine.items()["item_id"]))
        return engine.register_items(found) if len(found) else 0

    def _only(self, action: str, *names: str) -> Model:
        if self.name not in names:
            raise InputError(f"{self.name} cannot {action}. These can: {', '.join(names)}.")
        return self._model


def _some(source: Any, reading: dict[str, Any]) -> Practice:
    if not len(practice := practice_in(source, **reading)):
        raise InputError("There are no attempts.")
    return practice
