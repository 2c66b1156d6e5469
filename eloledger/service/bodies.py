"""Reads JSON and Arrow bodies. A small body cannot make a large thing: each is measured before it is unpacked."""

import struct
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger.service.limits import MOST_BODY_BYTES, MOST_DEPTH, MOST_ROWS
from eloledger.service.replies import ARROW, RefusalError
from eloledger.service.routing import Request

_MOST_CONTAINERS = 4 * MOST_ROWS
_MOST_UNPACKED_BYTES = 2 * MOST_BODY_BYTES
_NOT_MARKS = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def is_arrow(request: Request) -> bool:
    return request.headers.get(b"content-type", b"").lower().startswith(ARROW.encode())


def read(request: Request) -> dict[str, Any] | list[Any] | pa.Table:
    """One object, a list or a table. Whatever is not labelled as Arrow is read as JSON, as `curl -d` needs."""
    if request.headers.get(b"content-encoding", b"identity").lower() != b"identity":
        raise RefusalError(415, "Send the body uncompressed.")
    given = _table(request.body) if is_arrow(request) else _json(request.body)
    if type(given) is not dict:
        _check_rows(len(given))
    return given


def _check_rows(rows: int) -> None:
    if rows > MOST_ROWS:
        raise RefusalError(413, f"The body has more than the limit of {MOST_ROWS:,} rows. Split it.")


def _json(body: bytearray) -> dict[str, Any] | list[Any]:
    if body.count(b"[") + body.count(b"{") > MOST_DEPTH:
        _check_nesting(body)
    try:
        given = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RefusalError(400, f"The body cannot be read as JSON: {error}") from None
    if not isinstance(given, dict | list):
        raise RefusalError(422, "The body must be a JSON object, or a list of them.")
    return given


def _check_nesting(body: bytearray) -> None:
    marks = np.frombuffer(body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_MARKS), np.uint8)
    steps = _STEPS[marks[~np.logical_xor.accumulate(marks == ord('"'))]]
    if steps.cumsum(dtype=np.int8).max(initial=0) > MOST_DEPTH:  # It passes the limit before it can overflow.
        raise RefusalError(400, f"The body is nested deeper than the limit of {MOST_DEPTH} levels.")
    if np.count_nonzero(steps > 0) > _MOST_CONTAINERS:
        raise RefusalError(413, f"The body has more than {_MOST_CONTAINERS:,} objects and lists. Split it.")


def _table(body: bytearray) -> pa.Table:
    try:
        if any(map(_is_compressed, pa.ipc.MessageReader.open_stream(pa.py_buffer(body)))):
            raise RefusalError(415, "Send the Arrow stream uncompressed.")
        table = pa.ipc.open_stream(pa.py_buffer(body)).read_all()
        _check_rows(len(table))
        table.validate(full=True)
        table.column_names  # noqa: B018 - Names too must be UTF-8.
        unpacked_bytes = sum(_unpacked_bytes(chunk) for column in table.columns for chunk in column.chunks)
    except (pa.ArrowException, OSError, ValueError, struct.error) as error:
        raise RefusalError(400, f"The body cannot be read as an Arrow stream: {error}") from None
    if unpacked_bytes > _MOST_UNPACKED_BYTES:
        raise RefusalError(413, f"The stream unpacks to more than {_MOST_UNPACKED_BYTES:,} bytes. Split it.")
    return table


def _is_compressed(message: pa.ipc.Message) -> bool:
    """pyarrow would unpack any size that a message claims, and does not tell, so this reads Arrow's Message.fbs."""
    if message.type not in ("record batch", "dictionary"):
        return False
    data = memoryview(message.metadata)

    def follow(at: int) -> int:
        return at + int(struct.unpack_from("<I", data, at)[0])

    def field(table: int, number: int) -> int:
        layout = table - struct.unpack_from("<i", data, table)[0]
        present = 4 + 2 * number < struct.unpack_from("<H", data, layout)[0]
        return int(present and struct.unpack_from("<H", data, layout + 4 + 2 * number)[0])

    header = follow(follow(0) + field(follow(0), 2))
    batch = follow(header + field(header, 1)) if message.type == "dictionary" else header
    return bool(field(batch, 3))


def _unpacked_bytes(values: pa.Array) -> int:
    """An upper bound. Dictionaries and views let many rows share the same bytes."""
    if pa.types.is_dictionary(values.type):
        if values.type.value_type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            return int(pc.sum(pc.binary_length(values.dictionary).take(values.indices), min_count=0).as_py())
        if values.type.value_type in (pa.string_view(), pa.binary_view()):
            return int(_view_sizes(values.dictionary)[values.indices.drop_null().to_numpy()].sum())
        flat = pa.types.is_primitive(values.type.value_type)
        return len(values) * (8 if flat else _unpacked_bytes(values.dictionary))
    if values.type in (pa.string_view(), pa.binary_view()):
        return int(_view_sizes(values).sum())
    if isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return len(values.values) + _unpacked_bytes(values.values)
    return int(values.get_total_buffer_size())


def _view_sizes(values: pa.Array) -> Any:
    return np.frombuffer(values.buffers()[1] or b"", np.uint32, 4 * len(values))[::4]


def arrow_stream(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())
