"""One learner's rows of the latest results, read without decoding anyone else's."""

import pyarrow as pa
import pyarrow.compute as pc

from eloledger_ledger.derived import read_mastery
from eloledger_ledger.store import DERIVED, Store
from eloledger_model.errors import DamagedLedgerError, InputError


class NoMasteryError(InputError):
    """There are no results, or none for this learner."""


def mastery_of(store: Store, erasures: int, learner_id: str) -> pa.Table:
    if (results := read_mastery(store, erasures)) is None:
        raise NoMasteryError("There are no mastery results, or an erasure has deleted them. Run `eloledger mastery`.")
    try:
        rows = results.to_table(filter=pc.field("learner_id") == learner_id)
    except (OSError, pa.ArrowException) as error:
        message = f"The mastery results in {DERIVED}/ are damaged ({error}). Run `eloledger mastery` again."
        raise DamagedLedgerError(message, DERIVED) from None
    if not len(rows):
        raise NoMasteryError("This learner had no attempts when mastery was last worked out.")
    return rows
