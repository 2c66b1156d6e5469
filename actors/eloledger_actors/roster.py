"""What the chain says of learners and items: who plays untimed, who has been erased, and what is void."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from eloledger_ledger.manifest import Manifest
from eloledger_model.columns import Columns, column
from eloledger_model.keys import KEY, keys_of
from eloledger_model.state import Array
from eloledger_model.table import Distinct, Table

_FLAG = np.dtype(np.bool_)


def to_hex(keys: Array) -> list[str]:
    return [key.tobytes().hex() for key in keys]


def from_hex(keys: Iterable[str]) -> Array:
    return np.frombuffer(bytearray.fromhex("".join(keys)), KEY)


class Flags:
    def __init__(self, raised: Iterable[str]) -> None:
        self._table = Table(_FLAG)
        self.set(from_hex(raised), True)

    def __bool__(self) -> bool:
        return bool(len(self._table))

    def set(self, learners: Array, value: bool) -> None:
        self._table.set(learners, np.full(len(learners), value))

    def of(self, learners: Array) -> Array:
        return self._table.get(learners) if self else np.zeros(len(learners), _FLAG)

    def by_row(self, rows: Distinct) -> Array:
        return rows.by_row(self._table.get(rows.keys)) if self else np.zeros(len(rows.slots), _FLAG)


class Roster:
    def __init__(self, manifest: Manifest) -> None:
        self.untimed, self.erased = Flags(sorted(manifest.untimed)), Flags(manifest.erased)
        voided = pa.array([entry.body["item"] for entry in manifest.events("void")], pa.string())
        self.voided = Flags(to_hex(keys_of(voided)))

    def refusals(self, learners: Distinct, items: Distinct) -> tuple[Array, Array]:
        """For each row, whether its learner is erased, and whether its item is void."""
        return self.erased.by_row(learners), self.voided.by_row(items)

    def additions(self, rows: Columns, learners: Distinct) -> Columns:
        if not (self.untimed and (untimed := self.untimed.by_row(learners)).any()):
            return {}
        if (by_item := column(rows, "untimed")) is not None:
            untimed |= by_item.fill_null(False).to_numpy(zero_copy_only=False)
        return {"untimed": pa.array(untimed)}
