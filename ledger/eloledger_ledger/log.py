"""A log is a row of checksummed frames. A commit is one frame, or a frame of inputs and then its results in parts, and
counts whole or not at all.

A log may take over the file of a spent one, because a disk syncs old blocks sooner than new ones. Its checksums then
have a seed of their own, so that what is left of the old frames counts for nothing.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import xxhash

from eloledger_ledger.disk import BLOCK_BYTES, Bytes
from eloledger_ledger.rows import coded_if_names, concat, with_columns
from eloledger_model.arrays import BYTE
from eloledger_model.blocks import empty
from eloledger_model.columns import Columns, columns_of
from eloledger_model.errors import DamagedLedgerError

LOGS = "logs"

LARGE_ROWS = 4096
"""From here on, a commit's bytes cost more than its calls do."""

_FEW_ROWS = 1024
_OPTIONS = pa.ipc.IpcWriteOptions(use_threads=False)
_MAGIC = b"ELOFRAME"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_HEADER = struct.Struct("<8sQQ")  # magic, length of the rows, their XXH3-64
_CONTINUED = {b"continued": b""}
_REUSED = ".reused.log"


class Frame(NamedTuple):
    data: Bytes
    """In whole blocks, so that writing one never touches a block that holds an earlier one."""
    rows: pa.RecordBatch
    """For keeping. Many rows are read back from `data`, so that what they came in is freed."""


def log_name(epoch: int, serial: int, *, reused: bool = False) -> str:
    return f"{LOGS}/{epoch:010}-{serial:010}{_REUSED if reused else '.log'}"


def epoch_of(log: str) -> int | None:
    """None for a file that someone else left among the logs."""
    epoch = log.removeprefix(f"{LOGS}/").partition("-")[0]
    return int(epoch) if epoch.isdecimal() else None


def serialize(rows: pa.RecordBatch) -> pa.Buffer:
    """An Arrow IPC stream."""
    _write_stream(rows, sink := pa.BufferOutputStream())
    return sink.getvalue()


def deserialize(data: pa.Buffer | Bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()


def as_logged(rows: Columns) -> Columns:
    """A large commit has its names coded, which saves a third of its bytes."""
    return {name: coded_if_names(name, it) if len(it) >= LARGE_ROWS else it for name, it in rows.items()}


def frame(log: str, rows: pa.RecordBatch, *, continued: bool = False) -> Frame:
    """A `continued` frame counts only with those after it, up to one that is not."""
    rows = rows.replace_schema_metadata(_CONTINUED) if continued else rows
    if len(rows) <= _FEW_ROWS:
        body = b"".join((rows.schema.serialize(), rows.serialize(), _END_OF_STREAM))  # `serialize`, with fewer calls
        body += bytes(_padding(len(body)))
        return Frame(_header(log, body) + body, rows)
    # A large frame is made in place, so that its rows are copied only this once.
    _write_stream(rows, measure := pa.MockOutputStream())
    data = empty(_HEADER.size + measure.size() + _padding(measure.size()), BYTE).data
    _write_stream(rows, sink := pa.FixedSizeBufferWriter(pa.py_buffer(data[_HEADER.size :])))
    sink.write(bytes(_padding(sink.tell())))
    data[: _HEADER.size] = _header(log, data[_HEADER.size :])
    return Frame(data, deserialize(data[_HEADER.size :]))


def read_commits(log: str, data: memoryview) -> Iterator[pa.RecordBatch]:
    """Stops at a frame that a crash tore. Nothing is appended after one, so a good frame further on means damage."""
    offset, parts = 0, list[pa.RecordBatch]()
    while (body := _body_at(log, data, offset)) is not None:
        rows, offset = deserialize(body), offset + _HEADER.size + len(body)
        parts = [rows] if "attempt_id" in rows.schema.names else [*parts, rows]
        if rows.schema.metadata != _CONTINUED:
            (first, *results), parts = parts, []
            yield with_columns(first, columns_of(concat(results))) if results else first
    rest, candidate = bytes(data[offset:]), 0
    while (candidate := rest.find(_MAGIC, candidate + 1)) > 0:
        if _body_at(log, data, offset + candidate) is not None:
            raise DamagedLedgerError(f"{log} is damaged: the frame at byte {offset} does not match its checksum.", log)


def _write_stream(rows: pa.RecordBatch, sink: pa.NativeFile) -> None:
    stream = pa.RecordBatchStreamWriter(sink, rows.schema, options=_OPTIONS)
    stream.write_batch(rows)
    stream.close()


def _padding(body_bytes: int) -> int:
    return -(_HEADER.size + body_bytes) % BLOCK_BYTES


def _header(log: str, body: pa.Buffer | Bytes) -> bytes:
    return _HEADER.pack(_MAGIC, len(body), _checksum(log, body))


def _checksum(log: str, body: pa.Buffer | Bytes) -> int:
    return xxhash.xxh3_64_intdigest(body, xxhash.xxh3_64_intdigest(log.encode()) if log.endswith(_REUSED) else 0)


def _body_at(log: str, data: memoryview, offset: int) -> memoryview | None:
    start = offset + _HEADER.size
    if start > len(data):
        return None
    magic, length, checksum = _HEADER.unpack_from(data, offset)
    body = data[start : start + length]
    return body if magic == _MAGIC and len(body) == length and _checksum(log, body) == checksum else None
