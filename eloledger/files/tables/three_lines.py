"""Reads knowledge tracing's three lines to a learner (a count, skills, outcomes) as a table of one answer to a row."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger.files.tables.base import WRONG_ENCODING, BadRow, Piece, blocks, decoded
from eloledger_model.errors import InputError

_PADDING = ',;\t "'
_SEPARATOR = r'[ "]*[,;\t][ "]*'
_COUNT = re.compile(r"[0-9]{1,9}")


class ThreeLines:
    kind = "three lines to a learner"

    def __init__(self, path: Path, encoding: str) -> None:
        self._path, self._encoding = path, encoding
        self.names = ["learner number", "skill", "outcome"]

    @staticmethod
    def begins(head: list[str]) -> bool:
        filled = [text for line in head if (text := line.strip(_PADDING))]
        return len(filled) >= 3 and bool(_COUNT.fullmatch(filled[0]))

    def pieces(self, wanted: Sequence[int]) -> Iterator[Piece]:
        lines: list[tuple[int, str]] = []
        learners = 0
        for first, block in blocks(self._path, self._encoding):
            lines += [(n, text) for n, line in enumerate(block.split("\n"), first) if (text := line.strip(_PADDING))]
            groups, at = [], 0
            while at < len(lines):
                if lines[at][1] == "0":  # A learner without answers has two empty lines.
                    at += 1
                elif not _COUNT.fullmatch(lines[at][1]):
                    raise InputError(f"{self._path}, {BadRow(lines[at][0], None, lines[at][1], 'is not a count')}")
                elif at + 3 <= len(lines):
                    groups.append(lines[at : at + 3])
                    at += 3
                else:
                    break
            yield _piece(groups, learners, wanted)
            lines, learners = lines[at:], learners + len(groups)
        if lines:
            cut = BadRow(lines[0][0], None, lines[0][1], "is not followed by a line of skills and one of outcomes")
            yield _piece([], learners, wanted)._replace(malformed=[cut])


def _piece(groups: list[list[tuple[int, str]]], learners: int, wanted: Sequence[int]) -> Piece:
    faults = [_fault(group) for group in groups]
    good = [at for at, fault in enumerate(faults) if fault is None]
    counts = np.array([int(groups[at][0][1]) for at in good], np.int64)
    columns = [pa.array(np.repeat(np.array(good, np.int64) + learners + 1, counts))]
    for part in (1, 2):
        text = pa.array([re.sub(_SEPARATOR, ",", groups[at][part][1]) for at in good], pa.string())
        columns.append(pc.split_pattern(text, ",").flatten())
    lines = np.repeat(np.array([groups[at][2][0] for at in good], np.int64), counts)
    return Piece({at: columns[at] for at in wanted}, lines, [fault for fault in faults if fault])


def _fault(group: list[tuple[int, str]]) -> BadRow | None:
    count = int(group[0][1])
    for line, text in group[1:]:
        if not decoded(text):
            return BadRow(line, None, text, WRONG_ENCODING)
        if (found := 1 + sum(map(text.count, ",;\t"))) != count:
            return BadRow(line, None, text, f"has {found} values where line {group[0][0]} counts {count}")
    return None
