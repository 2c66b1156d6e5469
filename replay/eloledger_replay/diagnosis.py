"""Looks into a segment that does not match its hash. None of this runs for a sound ledger."""

import numpy as np
import pyarrow as pa

from eloledger_ledger.encoding import encode
from eloledger_ledger.rows import whole_rows
from eloledger_ledger.segments import Segment, file_hash, fingerprint, parquet_in, row_groups
from eloledger_replay.findings import DAMAGE, TAMPERING, Finding

UNREADABLE = (OSError, ValueError, KeyError, IndexError, TypeError, pa.ArrowException)
"""What reading a file raises when it is not Parquet, or has other columns than a segment's."""


def diagnose(segment: Segment, data: memoryview) -> Finding:
    name = segment.file
    try:
        if broken := _broken_page(name, data):
            return broken
        written = b"".join(encode(list(row_groups(data))))
    except UNREADABLE as error:
        return Finding(DAMAGE, f"{name} is damaged: it cannot be read ({str(error).strip()}).", name)
    # The same rows always make the same bytes, so writing them again shows whether they are the chain's.
    if file_hash(written) == segment.blake3 and len(written) == len(data):
        byte = np.argmax(np.frombuffer(written, np.uint8) != np.frombuffer(data, np.uint8))
        return Finding(DAMAGE, f"{name} is damaged at byte {byte:,}. Its rows are unharmed.", name)
    message = f"{name} is well-formed, but is not the file that the chain names."
    return Finding(TAMPERING, message, name, stored=file_hash(data), expected=segment.blake3)


def table_of(data: memoryview) -> pa.Table:
    return whole_rows(row_groups(data))


def unlike_its_fingerprint(segment: Segment, data: memoryview) -> Finding | None:
    try:
        same = segment.fingerprint in (None, fingerprint(table_of(data)))
    except UNREADABLE:
        same = False
    return None if same else Finding(TAMPERING, f"{segment.file} does not match its fingerprint.", segment.file)


def _broken_page(name: str, data: memoryview) -> Finding | None:
    file, first = parquet_in(data, page_checksum_verification=True), 0
    for group in range(file.num_row_groups):
        count = file.metadata.row_group(group).num_rows
        for column in file.schema_arrow.names:
            try:
                values = file.read_row_group(group, [column], use_threads=False)
                values.validate(full=True)
                sound = len(values) == count
            except UNREADABLE:
                sound = False
            if not sound:
                message = f"{name} is damaged in the column {column}, among rows {first:,} to {first + count - 1:,}."
                return Finding(DAMAGE, message, name, column=column)
        first += count
    return None
