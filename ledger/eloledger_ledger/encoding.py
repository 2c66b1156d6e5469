"""How a segment's rows become Parquet."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from eloledger_ledger.rows import BATCH_ROWS, repeated
from eloledger_ledger.schema import NAMES, ROW
from eloledger_model.arrays import BYTE
from eloledger_model.blocks import empty
from eloledger_model.coding import coded
from eloledger_model.columns import Columns, columns_of

_METADATA_BYTES = 1 << 18
_SPECIAL_ENCODINGS = {
    "attempt_id": "DELTA_BYTE_ARRAY",
    "recorded_at": "DELTA_BINARY_PACKED",
    "timestamp": "DELTA_BINARY_PACKED",
    "sequence_index_in_session": "DELTA_BINARY_PACKED",
    "response_time_ms": "BYTE_STREAM_SPLIT",
}
_BOOLEANS = {field.name: "PLAIN" for field in ROW if field.type == pa.bool_()}
_DICTIONARIES = [
    *("learner_id", "item_id", "skill_ids.list.element", "session_id", "input_method", "selection", "kind", "scale"),
    *("time_limit_ms", "option_count", "discrimination", "rule_version", "filled"),
]
# Ratings are as good as random, so compressing them costs time and saves next to nothing.
_COMPRESSED = [*_SPECIAL_ENCODINGS, *_DICTIONARIES]


def encode(batches: Sequence[pa.RecordBatch]) -> memoryview:
    """The same rows always give the same bytes, however they are split or coded."""
    frames, counts = list(map(columns_of, batches)), list(map(len, batches))
    table = pa.table([_column(field, frames, counts) for field in ROW], ROW.names)
    # Room for the worst case, of which only what is written is touched. A sink that grew would copy as it went.
    data = empty(2 * table.nbytes + _METADATA_BYTES * (1 + len(table) // BATCH_ROWS), BYTE).data
    sink = pa.FixedSizeBufferWriter(pa.py_buffer(data))
    pq.write_table(
        table,
        sink,
        row_group_size=BATCH_ROWS,
        use_dictionary=_DICTIONARIES,
        column_encoding=_SPECIAL_ENCODINGS | _BOOLEANS,
        compression=dict.fromkeys(_COMPRESSED, "zstd"),
        write_statistics=["recorded_at", "timestamp"],
        write_page_checksum=True,
        write_page_index=False,
        write_batch_size=BATCH_ROWS,
        max_rows_per_page=BATCH_ROWS,
        data_page_size=1 << 23,
        dictionary_pagesize_limit=1 << 30,
        data_page_version="2.0",
        store_schema=False,
    )
    return data[: sink.tell()]


def _column(field: pa.Field, frames: Sequence[Columns], counts: Sequence[int]) -> pa.ChunkedArray:
    """Parquet takes names at half the cost if they come coded, with one dictionary for each row group."""
    name, kind = field.name, field.type
    if not any(name in rows for rows in frames):
        return pa.chunked_array([repeated(None, kind, sum(counts))])
    pieces = [rows.get(name) or repeated(None, kind, count) for rows, count in zip(frames, counts, strict=True)]
    if name not in NAMES or any(piece.type == kind for piece in pieces):
        return pa.chunked_array([piece if piece.type == kind else piece.cast(kind) for piece in pieces])
    whole = pa.chunked_array([coded(piece, wide=True) for piece in pieces])
    if all(count == BATCH_ROWS for count in counts[:-1]):
        return whole
    groups = (whole.slice(start, BATCH_ROWS).combine_chunks() for start in range(0, len(whole), BATCH_ROWS))
    return pa.chunked_array([coded(group, wide=True) for group in groups])
