"""Sends a call's good rows to the engine, and puts the rejected ones back in their places."""

import numpy as np
import pyarrow as pa

from eloledger.intake import Intake
from eloledger_actors.coordinator import Coordinator
from eloledger_actors.verdicts import RESULT
from eloledger_ledger.rows import conform, one_batch, repeated


async def submit_all(engine: Coordinator, intake: Intake, *, ordered: bool) -> pa.Table:
    rows, reasons = intake
    good = rows if reasons is None else rows.filter(reasons.is_null())
    results = await engine.lanes.submit(good, ordered=ordered)
    if reasons is None:
        return pa.Table.from_batches(results, RESULT)
    bad = reasons.is_valid().to_numpy(zero_copy_only=False)
    verdicts = {"status": repeated("rejected", pa.string(), int(bad.sum())), "reason": reasons.drop_null()}
    results.append(conform(one_batch(rows.filter(bad)), RESULT, **verdicts))
    return pa.Table.from_batches(results, RESULT).take(np.argsort(np.argsort(bad, kind="stable")))
