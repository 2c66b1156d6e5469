"""What every kind of file is read into: named columns, in pieces, with each row's line."""

import contextlib
import gzip
import io
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from eloledger.intake.rules import NOT_UTF8, shown
from eloledger_model.errors import InputError

MAX_LINE_CHARACTERS = 1 << 24
BLOCK_CHARACTERS = 1 << 23
WRONG_ENCODING = f"{NOT_UTF8}: name the file's encoding with --encoding, such as cp1252 or utf-16"


class BadRow(NamedTuple):
    line: int
    """Counted from 1, as an editor does. In Parquet, the row."""
    column: str | None
    """The header as the file spells it, or None if the whole line is at fault."""
    value: object
    reason: str

    def __str__(self) -> str:
        place = f"line {self.line}" if self.column is None else f"line {self.line}, column {shown(self.column)}"
        return f"{place}: {'the value' if self.value is None else shown(self.value)} {self.reason}"


class Piece(NamedTuple):
    """Some consecutive rows."""

    columns: dict[int, pa.Array]
    """By position in the header. Cells are text, unless the file has types of its own. An empty cell is null."""
    lines: NDArray[np.int64]
    malformed: Sequence[BadRow] = ()
    """Lines among these that could not be read as rows."""
    nested: Mapping[int, Sequence[int]] = {}
    """For a column, the lines on which its text stands for a JSON array or object."""

    def only(self, keep: NDArray[np.bool_]) -> Piece:
        if keep.all():
            return self
        return self._replace(
            columns={at: cells.filter(keep) for at, cells in self.columns.items()}, lines=self.lines[keep]
        )


class Table(Protocol):
    kind: str
    names: list[str]

    def pieces(self, wanted: Sequence[int]) -> Iterator[Piece]:
        """Reads these columns, from the start of the file each time."""


@contextlib.contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if they are gzipped. Whatever goes wrong in reading them becomes an `InputError`."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"cannot read {path}: it is a folder or a pipe, and must be a file")
        with path.open("rb") as file:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (OSError, EOFError, zlib.error, UnicodeError, pa.ArrowException) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def blocks(path: Path, encoding: str, size: int | None = None) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first. Every line ends in one newline.

    Undecodable bytes are carried along, so that they matter only in a column that is read.
    """
    with opened(path) as file, io.TextIOWrapper(cast(Any, file), encoding, "surrogateescape") as text:
        line = 1
        while block := text.read(size or BLOCK_CHARACTERS):
            rest = text.readline(MAX_LINE_CHARACTERS)
            if len(rest) == MAX_LINE_CHARACTERS:
                line += block.count("\n")
                raise InputError(f"{path}, line {line}: a line may have at most {MAX_LINE_CHARACTERS:,} characters")
            block = block.removeprefix("\ufeff") if line == 1 else block
            block += rest
            block = block if block.endswith("\n") else block + "\n"
            yield line, block
            line += block.count("\n")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def decoded(text: str) -> bool:
    """Whether the text is free of undecodable bytes."""
    return text.isascii() or not any("\ud800" <= character <= "\udfff" for character in text)


def piece_of(rows: list[tuple[int, list[Any]]], names: dict[int, str], malformed: list[BadRow]) -> Piece:
    """A piece from rows that were read one by one, each a line number and a text cell for each of `names`."""
    good = []
    for line, cells in rows:
        if decoded("".join(cells)):
            good.append((line, cells))
        else:
            name, cell = next(pair for pair in zip(names.values(), cells, strict=True) if not decoded(pair[1]))
            malformed.append(BadRow(line, name, cell.encode(errors="replace").decode(), WRONG_ENCODING))
    columns = {at: pa.array([cells[n] or None for _, cells in good], pa.string()) for n, at in enumerate(names)}
    return Piece(columns, np.array([line for line, _ in good], np.int64), malformed)
