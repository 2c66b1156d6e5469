"""Checks that a chain tells a story that a writer could have told, and that it goes on from a head kept elsewhere.

Two kinds of entry replace sealed files, and a forger would hide behind either. After a compaction, the merged rows
must still match the fingerprints that the kept head covers. After an erasure nothing can show that the rewritten files
changed in no other way, so the kept head is said not to vouch for them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from eloledger_ledger.chain import CHAIN, Entry, entry_name
from eloledger_ledger.cut import Cut
from eloledger_ledger.erasure import Receipt
from eloledger_ledger.head import changed_entry, number_in
from eloledger_ledger.manifest import Manifest
from eloledger_ledger.segments import Segment, fingerprint
from eloledger_model.errors import DamagedLedgerError
from eloledger_replay.diagnosis import UNREADABLE, table_of
from eloledger_replay.findings import TAMPERING, Finding


@dataclass(frozen=True)
class Coverage:
    """How much of today's ledger a kept head vouches for."""

    head: str
    vouched_rows: int
    rewritten_rows: int
    """Rows that it covered, in files that a later erasure rewrote. The last receipt's `new_head` covers them."""
    newer_rows: int
    erasures: tuple[Receipt, ...]
    """Those since the head."""


def check_story(manifest: Manifest) -> Finding | None:
    """Raises `DamagedLedgerError` for an entry that makes so little sense that the files cannot be read by it."""
    before = Manifest()
    for entry in manifest.entries:
        file = entry_name(entry.number)
        try:
            could_follow = _could_follow(before, entry.body)
        except (KeyError, TypeError) as error:
            raise DamagedLedgerError(f"{file} is not a whole entry ({error!r}).", file, well_formed=True) from None
        if not could_follow:
            return Finding(TAMPERING, f"{file} is a {entry.body['type']} entry that no writer would have made.", file)
        before.apply(entry)
    return None


def check_erased_rows(manifest: Manifest, found: int) -> Finding | None:
    """A restored ledger inherits erasures, with no rewrites, of which it may hold only some rows."""
    erasures = manifest.events("erase")
    most = sum(entry.body["rows"] for entry in erasures)
    if sum(entry.body["rows"] for entry in erasures if entry.body["rewrites"]) <= found <= most:
        return None
    file = entry_name(erasures[-1].number) if erasures else CHAIN
    message = f"The ledger has {found:,} erased rows, but its chain accounts for {most:,}."
    return Finding(TAMPERING, message, file, stored=found, expected=most)


def check_head(cut: Cut, head: str) -> Coverage | Finding:
    """The story must have been checked. The files that are still in place are left for `verify` to hash."""
    entries, then = cut.manifest.entries, Manifest()
    number = number_in(head)
    if cut.manifest.heads[number : number + 1] != [head]:
        return _missing_head(cut.manifest, head)
    for entry in entries[: number + 1]:
        then.apply(entry)
    erasures = [entry for entry in cut.manifest.events("erase") if entry.number > number]
    rewritten = _overlapping(then.segments, erasures)
    accounted_for = {*cut.manifest.segments, *rewritten}
    merged = [(offset, part) for offset, part in _with_offsets(then.segments) if part not in accounted_for]
    if finding := next(_altered_in_merging(cut, merged), None):
        return finding
    covered, unvouched = (sum(segment.rows for segment in segments) for segments in (then.segments, rewritten))
    receipts = tuple(Receipt.of(entry, cut.manifest) for entry in erasures)
    return Coverage(head, covered - unvouched, unvouched, len(cut) - covered, receipts)


def _missing_head(manifest: Manifest, head: str) -> Finding:
    number, length = number_in(head), len(manifest.entries)
    if number >= length:
        file = entry_name(length)
        message = (
            f"The chain was cut short at {file}, or is another ledger's: the expected head is of entry {number:,}."
        )
    elif (changed := changed_entry(head, manifest.heads[number])) is not None:
        body = manifest.entries[changed].body
        named = [*filter(None, [body.get("segment")]), *body.get("rewrites", {}).values(), body]
        files = [part["file"] for part in named if "file" in part]
        file = files[0] if len(files) == 1 else entry_name(changed)
        message = f"{file} is not what the expected head covers, and the chain was mended to hide that."
    else:
        file = CHAIN
        message = "The expected head is not in the chain: it was rewritten in several places, or is another ledger's."
    return Finding(TAMPERING, message, file, stored=manifest.head, expected=head)


def _could_follow(before: Manifest, body: dict[str, Any]) -> bool:
    if (body["type"] == "create") == bool(before.entries) or not isinstance(body["time"], int):
        return False
    match body["type"]:
        case "seal":
            segment = Segment(**body["segment"])
            return before.sealed_through < segment.first <= segment.last
        case "catalog":
            return isinstance(body["file"], str) and isinstance(body["blake3"], str)
        case "compact":
            parts = before.compactable()[-len(body["replaces"]) :]
            named = bool(parts) and [part.file for part in parts] == body["replaces"]
            return named and _extent(*parts) == _extent(Segment(**body["segment"]))
        case "erase":
            extents = {segment.file: _extent(segment) for segment in before.segments}
            same = all(extents.get(file) == _extent(Segment(**new)) for file, new in body["rewrites"].items())
            return same and body["old_head"] == before.head and len(body["rewrites"]) <= body["rows"]
    return True


def _extent(*segments: Segment) -> tuple[int, int, int]:
    return sum(segment.rows for segment in segments), segments[0].first, segments[-1].last


def _overlapping(segments: list[Segment], erasures: list[Entry]) -> set[Segment]:
    firsts, found = np.array([segment.first for segment in segments], np.int64), set()
    for entry in erasures:
        for new in entry.body["rewrites"].values():
            found.update(
                segments[np.searchsorted(firsts, new["first"]) : np.searchsorted(firsts, new["last"], "right")]
            )
    return found


def _altered_in_merging(cut: Cut, merged: list[tuple[int, Segment]]) -> Iterator[Finding]:
    """Each part must be where it was among the ledger's rows, so that none can be slipped in between two."""
    for offset, segment in _with_offsets(cut.manifest.segments):
        parts = [(start - offset, part) for start, part in merged if offset <= start < offset + segment.rows]
        if not parts:
            continue
        try:
            table = table_of(cut.read(segment))
        except UNREADABLE:
            yield Finding(TAMPERING, f"{segment.file} was made by merging, and is not a segment.", segment.file)
            return
        for start, part in parts:
            if (found := fingerprint(table.slice(start, part.rows))) != part.fingerprint:
                rows = f"Rows {start:,} to {start + part.rows - 1:,} of {segment.file}"
                message = f"{rows} are not those that the expected head covers: they were altered in merging."
                yield Finding(TAMPERING, message, segment.file, stored=found, expected=part.fingerprint)


def _with_offsets(segments: list[Segment]) -> Iterator[tuple[int, Segment]]:
    return zip(accumulate((segment.rows for segment in segments), initial=0), segments, strict=False)
