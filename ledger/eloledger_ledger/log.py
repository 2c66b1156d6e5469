"""A log is a row of checksummed frames, each holding the rows of one commit. A frame counts whole or not at all."""

import struct
from collections.abc import Iterator

import pyarrow as pa
import xxhash

from eloledger_ledger.disk import Bytes
from eloledger_model.errors import DamagedLedgerError

LOGS = "logs"

_FEW_ROWS = 1024
_SCHEMA_BYTES = 1 << 16
_MAGIC = b"ELOFRAME"
_HEADER = struct.Struct("<8sQQ")  # magic, length of the rows, their XXH3-64


def log_name(epoch: int, serial: int) -> str:
    return f"{LOGS}/{epoch:010}-{serial:010}.log"


def epoch_of(log: str) -> int | None:
    """None for a file that someone else left among the logs."""
    epoch = log.removeprefix(f"{LOGS}/").partition("-")[0]
    return int(epoch) if epoch.isdecimal() else None


def serialize(rows: pa.RecordBatch) -> pa.Buffer:
    """An Arrow IPC stream."""
    # A sink that grew as it went would copy a large batch several times over.
    buffer = pa.allocate_buffer(pa.ipc.get_record_batch_size(rows) + _SCHEMA_BYTES) if len(rows) > _FEW_ROWS else None
    sink = pa.BufferOutputStream() if buffer is None else pa.FixedSizeBufferWriter(buffer)
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_batch(rows)
    return sink.getvalue() if buffer is None else buffer[: sink.tell()]


def deserialize(data: pa.Buffer | Bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()


def frame(rows: pa.RecordBatch) -> list[Bytes]:
    body = memoryview(serialize(rows))
    return [_HEADER.pack(_MAGIC, len(body), xxhash.xxh3_64_intdigest(body)), body]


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
