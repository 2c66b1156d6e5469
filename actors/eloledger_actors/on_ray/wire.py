"""What crosses between a client and an engine on a cluster: work as code, so both must be the same build."""

import hashlib
import importlib.util
import io
import pickle
from pathlib import Path
from typing import Any

from ray.cloudpickle import CloudPickler

from eloledger_actors.packing import reduced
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
        return super().reducer_override(value) if (rows := reduced(value)) is NotImplemented else rows


def pack(value: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file, protocol=pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()
