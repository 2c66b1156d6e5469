"""A log is a row of checksummed frames, each holding the rows of one commit. A frame counts whole or not at all."""

import struct
from collections.abc import Iterator

import pyarrow as pa
import xxhash

from eloledger_ledger.disk import BLOCK_BYTES, Bytes
from eloledger_model.arrays import BYTE
from eloledger_model.blocks import empty
from eloledger_model.errors import DamagedLedgerError

LOGS = "logs"

_FEW_ROWS = 1024
_SPARE_BYTES = 1 << 16  # for the header, the schema and the padding
_OPTIONS = pa.ipc.IpcWriteOptions(use_threads=False)
_MAGIC = b"ELOFRAME"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_HEADER = struct.Struct("<8sQQ")  # magic, length of the rows, their XXH3-64


def log_name(epoch: int, serial: int) -> str:
    return f"{LOGS}/{epoch:010}-{serial:010}.log"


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


def frame(rows: pa.RecordBatch) -> Bytes:
    """In whole blocks, so that writing one never touches a block that holds an earlier one."""
    if len(rows) <= _FEW_ROWS:
        body = b"".join((rows.schema.serialize(), rows.serialize(), _END_OF_STREAM))  # `serialize`, with fewer calls
        body += bytes(-(_HEADER.size + len(body)) % BLOCK_BYTES)
        return _header(body) + body
    # A large frame is made in place, so that its rows are copied only this once.
    whole = empty(pa.ipc.get_record_batch_size(rows) + _SPARE_BYTES, BYTE).data
    _write_stream(rows, sink := pa.FixedSizeBufferWriter(pa.py_buffer(whole[_HEADER.size :])))
    sink.write(bytes(-(_HEADER.size + sink.tell()) % BLOCK_BYTES))
    data = whole[: _HEADER.size + sink.tell()]
    data[: _HEADER.size] = _header(data[_HEADER.size :])
    return data


def held_in(data: Bytes, rows: pa.RecordBatch) -> pa.RecordBatch:
    """The rows that a frame was made of, for keeping. Many are read from it, so that what they came in is freed."""
    return rows if len(rows) <= _FEW_ROWS else deserialize(data[_HEADER.size :])


def _write_stream(rows: pa.RecordBatch, sink: pa.NativeFile) -> None:
    stream = pa.RecordBatchStreamWriter(sink, rows.schema, options=_OPTIONS)
    stream.write_batch(rows)
    stream.close()


def _header(body: pa.Buffer | Bytes) -> bytes:
    return _HEADER.pack(_MAGIC, len(body), xxhash.xxh3_64_intdigest(body))


def read_frames(name: str, data: memoryview) -> Iterator[pa.RecordBatch]:
    """Stops at a frame that a crash tore. Nothing is appended after one, so a good frame further on means damage."""
    offset = 0
    while (body := _body_at(data, offset)) is not None:
        yield deserialize(body)
        offset += _HEADER.size + len(body)
    rest, candidate = bytes(data[offset:]), 0
    while (candidate := rest.find(_MAGIC, candidate + 1)) > 0:
        if _body_at(data, offset + candidate) is not None:
            raise DamagedLedgerError(
                f"{name} is damaged: the frame at byte {offset} does not match its checksum.", name
            )


def _body_at(data: memoryview, offset: int) -> memoryview | None:
    start = offset + _HEADER.size
    if start > len(data):
        return None
    magic, length, checksum = _HEADER.unpack_from(data, offset)
    body = data[start : start + length]
    return body if magic == _MAGIC and len(body) == length and xxhash.xxh3_64_intdigest(body) == checksum else None
