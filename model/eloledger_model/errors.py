"""Every error that eloledger raises on purpose. Each says whose fault it was and whether to try again."""


class EloledgerError(Exception):
    """The root of the tree."""

    retryable = False
    """The same call may succeed later. Repeating it is always safe: an attempt counts once."""

    overloaded = False
    """The engine has more work than it can queue. Wait before trying again."""


class InputError(EloledgerError, ValueError):
    """The caller's data or options are wrong. Nothing was written."""


class DamagedLedgerError(EloledgerError):
    """A ledger's file is missing or is not what was written."""

    def __init__(self, message: str, file: str | None = None, *, well_formed: bool = False) -> None:
        super().__init__(message)
        self.file = file
        self.well_formed = well_formed
        """The file is sound in itself, so no accident made it."""


class LedgerInUseError(EloledgerError):
    """Another writer has the ledger open, or has taken it over."""


class StorageError(EloledgerError):
    """The disk is full or failing. Everything acknowledged is safe."""

    retryable = True


class UnavailableError(EloledgerError):
    """A shard stayed away for too long."""

    retryable = True


class OverloadedError(EloledgerError):
    """A queue is full, and the call was refused whole."""

    retryable = True
    overloaded = True
