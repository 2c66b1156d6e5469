"""What crosses between a client and an engine on a cluster: work as code, so both must be the same build."""

import hashlib
import importlib.util
import io
import pickle
from pathlib import Path
from typing import Any

import pyarrow as pa
from ray.cloudpickle import CloudPickler

from eloledger_model.errors import InputError

_PACKAGES = ("eloledger", "eloledger_actors", "eloledger_ledger", "eloledger_model", "eloledger_replay")


def _build() -> str:
    digest = hashlib.sha256()
    for package in _PACKAGES:
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin
        for source in sorted(Path(spec.origin).parent.rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


BUILD = _build()
"""A hash of the source that this process runs."""


def check_build(build: str) -> None:
    if build != BUILD:
        raise InputError(f"it has build {BUILD} of eloledger, not {build}. Install the same on every node.")


_CloudPickler: Any = CloudPickler


class _Pickler(_CloudPickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """Pickled directly, a slice of Arrow rows would take its whole parent along."""
        if not isinstance(value, pa.Table | pa.RecordBatch):
            return super().reducer_override(value)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, value.schema) as stream:
            stream.write(value)
        return _rows, (sink.getvalue().to_pybytes(), isinstance(value, pa.Table))


def _rows(data: bytes, as_table: bool) -> pa.Table | pa.RecordBatch:
    stream = pa.ipc.open_stream(data)
    return stream.read_all() if as_table else stream.read_next_batch()


def pack(value: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file, protocol=pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


def unpack(data: bytes) -> Any:
    return pickle.loads(data)
