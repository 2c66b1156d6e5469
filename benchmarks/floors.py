"""The floor of each stage: that stage alone, on one core, at its best of ten runs.

The syncs are bare system calls. The other stages have no public name, so only this benchmark reaches for them.
"""

import os
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet as pq
from harness import scratch, seconds, show
from workload import BATCH_ROWS, Workload

import eloledger
from eloledger_ledger import segments
from eloledger_ledger.encoding import encode
from eloledger_ledger.log import as_logged
from eloledger_ledger.rows import one_batch
from eloledger_model.coding import distinct_ids
from eloledger_model.columns import batch_of, columns_of
from eloledger_model.keys import keys_of
from eloledger_model.ratings import Ratings
from eloledger_model.settings import Settings


def show_floors() -> None:
    batch, ratings = one_batch(Workload().batch(0, BATCH_ROWS)), Ratings([Settings()])
    with scratch() as path:
        with eloledger.open(path, runtime="local") as engine:
            engine.submit(batch)
        rows, file = pq.read_table(path / "segments"), path.with_name("synced")
        frame = batch_of(as_logged(columns_of(one_batch(rows))))
        answers, segment = ratings.answers(batch), b"".join(encode([frame]))
        logged = os.urandom(sum(column.nbytes for column in frame.columns if column.null_count < len(rows)))
        stages = {
            "hashing three ids": lambda: (keys_of(batch[0]), distinct_ids(batch[1]), distinct_ids(batch[2])),
            "the steady kernel": lambda: ratings.rate(answers),
            f"writing and syncing a log, {len(logged) // BATCH_ROWS} bytes a row": lambda: _append(file, logged),
            "encoding Parquet": lambda: list(encode([frame])),
            "hashing the segment": lambda: segments.file_hash(segment),
            f"writing and syncing it, {len(segment) // BATCH_ROWS} bytes a row": lambda: _append(file, segment),
        }
        for name, stage in stages.items():
            show(f"floor: {name}", f"{_best(stage) / BATCH_ROWS * 1e9:.0f} ns a row")
        one_row = logged[: len(logged) // BATCH_ROWS]
        show("floor: appending and syncing one row", f"{_best(lambda: _append(file, one_row)) * 1e6:.0f} µs")


def _best(stage: Callable[[], object]) -> float:
    return min(seconds(stage) for _ in range(10))


def _append(path: Path, data: bytes) -> None:
    with path.open("ab", buffering=0) as file:
        file.write(data)
        os.fsync(file.fileno())
