"""What an accident, or someone with write access, could do to a test's own ledger."""

import json

import pyarrow as pa

from eloledger_ledger.chain import entry_name, write_entry
from eloledger_ledger.encoding import encode
from eloledger_ledger.manifest import Manifest
from eloledger_ledger.segments import file_hash, fingerprint
from eloledger_ledger.store import FolderStore
from eloledger_replay.diagnosis import table_of


def manifest_of(ledger):
    return Manifest.read(FolderStore(ledger))


def rows_of(ledger, segment):
    return table_of(memoryview((ledger / segment.file).read_bytes()))


def edited(table, row, column, change):
    values = table[column].to_pylist()
    values[row] = change(values[row])
    field = table.schema.field(column)
    return table.set_column(table.schema.get_field_index(column), field, pa.array(values, field.type))


def overwrite(ledger, segment, table, *, thorough=True):
    """Returns the segment as a mended chain would name it. A hasty forger mends the file's hash and no more."""
    data = b"".join(encode(table.to_batches()))
    (ledger / segment.file).write_bytes(data)
    segment = segment._replace(blake3=file_hash(data))
    stamps = table["recorded_at"].to_pylist()
    extent = {"rows": len(table), "first": min(stamps), "last": max(stamps)}
    return segment._replace(**extent, fingerprint=fingerprint(table)) if thorough else segment


def mend_chain(ledger, old, new):
    """Names `new` in place of `old`, and hashes the whole chain again."""
    entries, mended = manifest_of(ledger).entries, Manifest()
    for entry in entries:
        text = json.dumps(entry.body).replace(json.dumps(old._asdict()), json.dumps(new._asdict()))
        body = {name: value for name, value in json.loads(text).items() if name != "previous"}
        if "old_head" in body:
            body["old_head"] = mended.head
        (ledger / entry_name(entry.number)).unlink()
        previous = mended.entries[-1].hash if mended.entries else None
        mended.apply(write_entry(FolderStore(ledger, durable=False), entry.number, previous, body))


def append(ledger, kind, **details):
    last = manifest_of(ledger).entries[-1]
    body = {"type": kind, "epoch": last.body["epoch"], "time": last.body["time"] + 1, **details}
    return write_entry(FolderStore(ledger), last.number + 1, last.hash, body)
