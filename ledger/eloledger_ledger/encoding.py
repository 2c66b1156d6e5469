"""How a segment's rows become Parquet."""

import itertools
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from eloledger_ledger.disk import BLOCK_BYTES
from eloledger_ledger.rows import BATCH_ROWS, repeated
from eloledger_ledger.schema import NAMES, ROW
from eloledger_model.arrays import BYTE
from eloledger_model.blocks import empty
from eloledger_model.coding import coded_together
from eloledger_model.columns import Columns, columns_of

type _Piece = tuple[Columns, int]
"""Some rows, and how many they are."""

_METADATA_BYTES = 1 << 18
_SAMPLED_IDS = 32
_NUMBERS = {
    "recorded_at": "DELTA_BINARY_PACKED",
    "timestamp": "DELTA_BINARY_PACKED",
    "sequence_index_in_session": "DELTA_BINARY_PACKED",
    "response_time_ms": "BYTE_STREAM_SPLIT",
}
_ENCODINGS = _NUMBERS | {field.name: "PLAIN" for field in ROW if field.type == pa.bool_()}
_DICTIONARIES = [
    *("learner_id", "item_id", "skill_ids.list.element", "session_id", "input_method", "selection", "kind", "scale"),
    *("time_limit_ms", "option_count", "discrimination", "rule_version", "filled"),
]
# Ratings are as good as random, so compressing them costs time and saves next to nothing.
_COMPRESSED = ["attempt_id", *_NUMBERS, *_DICTIONARIES]
_OPTIONS = {
    "use_dictionary": _DICTIONARIES,
    "compression": dict.fromkeys(_COMPRESSED, "zstd"),
    "write_statistics": ["recorded_at", "timestamp"],
    "write_page_checksum": True,
    "write_page_index": False,
    "write_batch_size": BATCH_ROWS,
    "max_rows_per_page": BATCH_ROWS,
    "data_page_size": 1 << 23,
    "dictionary_pagesize_limit": 1 << 30,
    "data_page_version": "2.0",
    "store_schema": False,
}


def encode(batches: Sequence[pa.RecordBatch]) -> Iterator[memoryview]:
    """The file, in about a piece for each row group. The same rows give the same bytes, however split or coded."""
    groups = list(_row_groups(batches))
    table = pa.table([_column(field, groups) for field in ROW], ROW.names)
    # Room for the worst case, of which only what is written is touched. A sink that grew would copy as it went.
    data = empty(2 * table.nbytes + _METADATA_BYTES * (1 + len(groups)), BYTE).data
    sink, given = pa.FixedSizeBufferWriter(pa.py_buffer(data)), 0
    encodings = _ENCODINGS | {"attempt_id": _encoding_for(table["attempt_id"])}
    with pq.ParquetWriter(sink, table.schema, column_encoding=encodings, **_OPTIONS) as writer:
        for start in range(0, len(table), BATCH_ROWS):
            if start:
                whole_blocks = sink.tell() // BLOCK_BYTES * BLOCK_BYTES
                yield data[given:whole_blocks]
                given = whole_blocks
            writer.write_table(table.slice(start, BATCH_ROWS))
    yield data[given : sink.tell()]


def _row_groups(batches: Sequence[pa.RecordBatch]) -> Iterator[list[_Piece]]:
    group, room = [], BATCH_ROWS
    for rows in batches:
        while count := min(len(rows), room):
            group.append((columns_of(rows[:count]), count))
            rows, room = rows[count:], room - count
            if not room:
                yield group
                group, room = [], BATCH_ROWS
    if group:
        yield group


def _column(field: pa.Field, groups: Sequence[Sequence[_Piece]]) -> pa.ChunkedArray:
    """Parquet takes names at half the cost if they come coded, with one dictionary for each row group."""
    name, kind, pieces = field.name, field.type, list(itertools.chain(*groups))
    if not any(name in rows for rows, _ in pieces):
        return pa.chunked_array([repeated(None, kind, sum(count for _, count in pieces))])
    values = [rows.get(name) or repeated(None, kind, count) for rows, count in pieces]
    if name not in NAMES or any(piece.type == kind for piece in values):
        return pa.chunked_array([piece if piece.type == kind else piece.cast(kind) for piece in values])
    return pa.chunked_array([coded_together([rows[name] for rows, _ in group]) for group in groups])


def _encoding_for(ids: pa.ChunkedArray) -> str:
    """Ids that mostly start alike compress fastest as they are, and random ones with their lengths set apart."""
    halves = {text and text[: len(text) // 2] for text in ids[:_SAMPLED_IDS].to_pylist()}
    return "PLAIN" if len(halves) <= _SAMPLED_IDS // 4 else "DELTA_LENGTH_BYTE_ARRAY"
