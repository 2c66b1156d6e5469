"""What verification can find wrong with a ledger, and where."""

from dataclasses import dataclass, replace

from eloledger_model.errors import DamagedLedgerError

DAMAGE = "damage"
"""A file is missing, cannot be read, or fails a checksum of its own. An accident can do this."""

TAMPERING = "tampering"
"""A file is well-formed, but is not what the chain, or the head that was kept, says."""

COMPUTATION = "computation"
"""Every hash holds, and yet a stored number does not follow from the rows before it."""


@dataclass(frozen=True)
class Finding:
    """The place is given as finely as the evidence allows. What is not known is None."""

    kind: str
    message: str
    file: str | None = None
    row: int | None = None
    """Counted from 0 within the file."""
    column: str | None = None
    stored: float | str | None = None
    expected: float | str | None = None

    @classmethod
    def of(cls, error: DamagedLedgerError) -> Finding:
        return cls(TAMPERING if error.well_formed else DAMAGE, str(error), error.file)

    def narrowed_by(self, other: Finding | None) -> Finding:
        """This verdict, at the place that the other finding names."""
        return self if other is None else replace(other, kind=self.kind, message=f"{self.message} {other.message}")

    def __str__(self) -> str:
        return self.message


def wrong_value(kind: str, file: str, row: int, column: str, stored: float | None, expected: float | None) -> Finding:
    message = f"In {file}, row {row}, {column} is {stored!r}, but should be {expected!r}."
    return Finding(kind, message, file, row, column, stored, expected)
