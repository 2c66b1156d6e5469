"""Reads Parquet with the types that it has. A row's number stands for its line."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow.parquet as pq

from eloledger.files.tables.base import Piece, opened


class Parquet:
    kind = "Parquet"

    def __init__(self, path: Path) -> None:
        self._path = path
        with opened(path) as file:
            self.names: list[str] = _parquet(file).schema_arrow.names

    def pieces(self, wanted: Sequence[int]) -> Iterator[Piece]:
        with opened(self._path) as file:
            row = 1
            for batch in _parquet(file).iter_batches(columns=[self.names[at] for at in wanted], use_threads=False):
                batch.validate(full=True)
                yield Piece({at: batch[self.names[at]] for at in wanted}, np.arange(row, row + len(batch)))
                row += len(batch)


def _parquet(file: IO[bytes]) -> pq.ParquetFile:
    seekable = file if isinstance(file, io.BufferedReader) else io.BytesIO(file.read())  # gzip seeks by starting over.
    return pq.ParquetFile(seekable, pre_buffer=False, page_checksum_verification=True)
