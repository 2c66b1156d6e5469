"""Checks each file against the chain, recomputes each stored number, and names the first thing that is wrong."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress

import numpy as np
import pyarrow as pa

from eloledger_ledger.ahead import map_ahead
from eloledger_ledger.cut import END_OF_TIME, Cut
from eloledger_ledger.log import LOGS
from eloledger_ledger.rows import stamps_of
from eloledger_ledger.schema import STEP
from eloledger_ledger.segments import Segment, check_file, row_groups
from eloledger_model.arrays import BYTE, fixed
from eloledger_model.compiled import formula, kernel
from eloledger_model.errors import DamagedLedgerError, StorageError
from eloledger_model.state import Array
from eloledger_replay.diagnosis import UNREADABLE, diagnose, unlike_its_fingerprint
from eloledger_replay.findings import COMPUTATION, TAMPERING, Finding, wrong_value
from eloledger_replay.history import Coverage, check_erased_rows, check_head, check_story
from eloledger_replay.rebuild import COLUMNS, DICTIONARIES, Rebuild

type _Batches = list[pa.RecordBatch]
type _File = tuple[str, Iterable[pa.RecordBatch]]


def verify(
    cut: Cut, rebuild: Rebuild, progress: Callable[[int], None], *, head: str | None = None, through: int = END_OF_TIME
) -> tuple[Finding | None, Coverage | None]:
    """Rebuilds the rows up to the stamp `through`. A `head` is checked in full, whatever that is."""
    forged = check_story(cut.manifest)
    found = _Pass(cut, rebuild, progress, through).run()
    if found and found.kind != COMPUTATION and not forged:
        return found, None
    try:
        cut.manifest.catalog(cut.store)
        coverage = forged or (check_head(cut, head) if head else None)
        if isinstance(coverage, Finding):
            return coverage.narrowed_by(found or _misprinted(cut)) if found or not forged else coverage, None
        for segment in cut.manifest.segments if head and not found else ():
            if segment.first > through:
                cut.read(segment)
    except DamagedLedgerError as error:
        return Finding.of(error), None
    if not found and through >= cut.last:
        found = check_erased_rows(cut.manifest, rebuild.erased)
    return found, None if found else coverage


def _misprinted(cut: Cut) -> Finding | None:
    """A forger who mends a file's hash may forget its fingerprint."""
    small = (segment for segment in cut.manifest.segments if segment.small)
    return next(filter(None, (unlike_its_fingerprint(segment, cut.read(segment)) for segment in small)), None)


class _Pass:
    def __init__(self, cut: Cut, rebuild: Rebuild, progress: Callable[[int], None], through: int) -> None:
        self._cut, self._rebuild, self._progress, self._through = cut, rebuild, progress, through
        self._last_stamp = 0
        self._disorder: Finding | None = None
        self._unsound: Segment | None = None

    def run(self) -> Finding | None:
        """Sound files flow through as one stream, so that the rule never waits at the end of one."""
        segments = [segment for segment in self._cut.manifest.segments if segment.first <= self._through]
        found = self._check_rows(self._sound_files(segments))
        suspect = next((it for it in segments if it.file == found.file), None) if found else self._unsound
        if suspect is None:
            return found
        try:
            data = self._cut.unchecked(suspect)
        except DamagedLedgerError as error:
            return Finding.of(error)
        try:
            unlike = _unlike_its_entry(suspect, list(_batches(check_file(suspect.file, data, suspect.blake3))))
        except (DamagedLedgerError, *UNREADABLE):
            return self._look_into(suspect, data)
        if not (unlike or found):
            raise StorageError(f"A read of {suspect.file} failed, and the next did not. Check the disk, and try again.")
        return unlike.narrowed_by(found) if unlike else found

    def _sound_files(self, segments: list[Segment]) -> Iterator[_File]:
        for segment, data in zip(segments, map_ahead(self._read, segments), strict=True):
            yield segment.file, self._sound_rows(segment, data)
            if self._unsound:
                return
        yield LOGS, self._cut.unsealed

    def _read(self, segment: Segment) -> memoryview | None:
        with suppress(DamagedLedgerError, *UNREADABLE):
            return self._cut.read(segment)
        return None

    def _sound_rows(self, segment: Segment, data: memoryview | None) -> Iterator[pa.RecordBatch]:
        """Each batch is decoded only when its turn comes, so that it is still in the CPU's cache when it is rated."""
        stamps, self._unsound = [], segment
        with suppress(*UNREADABLE):
            for rows in _batches(data) if data else ():
                stamps.append(rows.select(["recorded_at"]))
                yield rows
            if stamps and not _unlike_its_entry(segment, stamps):
                self._unsound = None

    def _look_into(self, segment: Segment, data: memoryview) -> Finding:
        found = diagnose(segment, data)
        with suppress(*UNREADABLE):
            if found.kind == TAMPERING:
                return found.narrowed_by(self._check_segment(segment, list(row_groups(data, COLUMNS, DICTIONARIES))))
        return found

    def _check_segment(self, segment: Segment, batches: _Batches) -> Finding | None:
        found, unlike = self._check_rows([(segment.file, batches)]), _unlike_its_entry(segment, batches)
        return unlike.narrowed_by(found) if unlike else found

    def _check_rows(self, files: Iterable[_File]) -> Finding | None:
        places: deque[tuple[str, int]] = deque()  # of the batches that are on their way
        try:
            with closing(self._rebuild.advance_each(self._in_order(files, places))) as rated:
                for (rows, _, _), steps in rated:
                    if found := _first_difference(rows, steps):
                        file, first_row = places[0]
                        return wrong_value(COMPUTATION, file, first_row + found[0], *found[1:])
                    places.popleft()
                    self._progress(len(rows))
        except (DamagedLedgerError, KeyError, pa.ArrowException) as error:
            if isinstance(error, MemoryError) or not places:
                raise
            file, _ = places[0]
            return Finding(TAMPERING, f"{file} holds rows that no writer would have made. {error}", file)
        return self._disorder

    def _in_order(self, files: Iterable[_File], places: deque[tuple[str, int]]) -> Iterator[pa.RecordBatch]:
        """The rows to rebuild, up to the first batch that is out of order. Adds each one's file and first row."""
        for file, batches in files:
            first_row = 0
            for rows in filter(len, batches):
                places.append((file, first_row))
                stamps = stamps_of(rows)
                if stamps[0] <= self._last_stamp or (stamps[1:] <= stamps[:-1]).any():
                    late = int(np.argmax(stamps <= np.append(self._last_stamp, stamps[:-1])))
                    row, stamp = first_row + late, int(stamps[late])
                    message = f"In {file}, row {row} is out of order, or is there twice."
                    self._disorder = Finding(TAMPERING, message, file, row, "recorded_at", stamp)
                    return
                if count := np.searchsorted(stamps, self._through, "right"):
                    yield rows.slice(0, count)
                first_row, self._last_stamp = first_row + len(rows), stamps[-1]


def _batches(data: memoryview) -> Iterator[pa.RecordBatch]:
    return (rows.select(COLUMNS) for rows in row_groups(data, COLUMNS, DICTIONARIES))


def _unlike_its_entry(segment: Segment, batches: _Batches) -> Finding | None:
    first, last = (batches[end]["recorded_at"][end].as_py() for end in (0, -1))
    for what, stored, expected in (
        ("number of rows", sum(map(len, batches)), segment.rows),
        ("first recorded_at", first, segment.first),
        ("last recorded_at", last, segment.last),
    ):
        if stored != expected:
            message = f"The {what} of {segment.file} is {stored}, but the chain says {expected}."
            return Finding(TAMPERING, message, segment.file, stored=stored, expected=expected)
    return None


def _first_difference(rows: pa.RecordBatch, steps: Array) -> tuple[int, str, float | None, float | None] | None:
    found = []
    for order, (name, expected) in enumerate(zip(STEP.names, steps, strict=True)):
        stored = rows[name].to_numpy(zero_copy_only=False)
        if stored.dtype.kind != "f" or stored.dtype.itemsize < 4:
            raise DamagedLedgerError(f"Its {name} is {rows[name].type}.")
        if (row := _first_unlike(fixed(stored.view(BYTE).data, stored.dtype), expected)) >= 0:
            found.append((row, order, name, _number(stored[row]), _number(expected[row])))
    if not found:
        return None
    row, _, name, stored_value, expected_value = min(found)
    return row, name, stored_value, expected_value


@formula
def _unlike(stored: float, expected: float) -> bool:
    """Not even the sign of a zero may differ."""
    same = (stored == expected) & (math.copysign(1.0, stored) == math.copysign(1.0, expected))
    return not (same | (math.isnan(stored) & math.isnan(expected)))


@kernel
def _first_unlike(stored: Array, expected: Array) -> int:
    """-1 if there is none. The first loop has no exit, so that it can take many rows at a time."""
    count = 0
    for row in range(len(stored)):
        count += _unlike(float(stored[row]), expected[row])
    for row in range(len(stored) if count else 0):
        if _unlike(float(stored[row]), expected[row]):
            return row
    return -1


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
