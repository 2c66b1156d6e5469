"""Every command, Python call and HTTP route, each timed on one sample ledger. Those that change it come last."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from workload import BATCH_ROWS, Workload, submit_all

import eloledger

QUERY = "SELECT avg(rating) FROM learners"


class Timing(NamedTuple):
    name: str
    seconds: float
    per_row: bool = False
    """It works through every row, so no shape may take three times as long as the uniform one."""
    notes: Sequence[str] = ()
    like: str = ""
    """Which of the uniform shape's figures to compare it with, if not its own."""


class Sample:
    def __init__(self, ledger: Path, workload: Workload, rows: int, runtime: str) -> None:
        self.ledger, self.workload, self.rows, self.runtime = ledger, workload, rows, runtime
        [first] = workload.batch(0, min(rows, BATCH_ROWS))[:1].to_pylist()
        self.learner, self.item, self.skill = first["learner_id"], first["item_id"], first["skill_ids"][0]
        self._next_row = rows

    def beside(self, name: str) -> Path:
        return self.ledger.with_name(name)

    def new_attempts(self, count: int) -> pa.Table:
        self._next_row += count
        return self.workload.batch(self._next_row - count, count)

    def write_ledger(self) -> None:
        with eloledger.open(self.ledger, runtime="local") as engine:
            submit_all(engine, self.workload.batches(self.rows, BATCH_ROWS))

    def write_csv(self) -> Path:
        with (file := self.beside("log.csv")).open("wb") as out:
            for number, batch in enumerate(self.workload.batches(self.rows, BATCH_ROWS)):
                at = batch.schema.get_field_index("skill_ids")
                batch = batch.set_column(at, "skill_ids", pc.binary_join(batch["skill_ids"], ";"))
                options = pyarrow.csv.WriteOptions(include_header=not number, quoting_style="none")
                pyarrow.csv.write_csv(batch, out, options)
        return file
