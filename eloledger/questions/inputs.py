"""Reads a scenario with the catalog or the ledger that it names. Only numbers are taken from either, and no ids."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from eloledger.records import Location
from eloledger_ledger.rows import conform, one_batch
from eloledger_ledger.schema import CATALOG
from eloledger_model.errors import InputError
from eloledger_simulation.casting import Cast
from eloledger_simulation.population import PACES
from eloledger_simulation.scenarios import read_scenario

_ITEMS = """
SELECT item_id, difficulty, level, coalesce(items.skill_ids, seen.skill_ids) AS skill_ids,
       coalesce(items.time_limit_ms, seen.time_limit_ms) AS time_limit_ms,
       coalesce(items.option_count, seen.option_count) AS option_count
FROM items LEFT JOIN (
    SELECT item_id, max(skill_ids) AS skill_ids, max(time_limit_ms) AS time_limit_ms, max(option_count) AS option_count
    FROM attempts GROUP BY item_id
) AS seen USING (item_id)
WHERE retired IS NOT TRUE ORDER BY item_id
"""
_LEARNERS = f"""
SELECT arg_max(learner_rating_after, recorded_at) AS ability,
       CASE WHEN median(response_time_ms / time_limit_ms) FILTER (correct) < 0.25 THEN {PACES.index("fast")}
            WHEN median(response_time_ms / time_limit_ms) FILTER (correct) > 0.55 THEN {PACES.index("slow")}
            ELSE {PACES.index("model")} END AS pace
FROM attempts GROUP BY learner_id ORDER BY learner_id
"""


def read_cast(source: Location | None, changes: Mapping[str, Any] | None) -> Cast:
    """A catalog file takes the place of a fitted ledger's own items."""
    scenario, bank, fitted = read_scenario(source, changes), None, None
    if (ledger := scenario.learners.ledger) is not None:
        from eloledger.queries import connection_to

        with connection_to(ledger) as connection:
            bank, learners = (connection.sql(query).to_arrow_table() for query in (_ITEMS, _LEARNERS))
        if not len(learners):
            raise InputError(f"{ledger} has no attempts to fit learners from.")
        fitted = one_batch(learners)
    if scenario.bank.file is not None:
        from eloledger.files import read_items
        from eloledger.intake import items_from

        bank = items_from(read_items(scenario.bank.file))
    return Cast(scenario, None if bank is None else _in_play(bank), fitted)


def _in_play(bank: pa.Table) -> pa.RecordBatch:
    if "retired" in bank.schema.names:
        bank = bank.filter(~bank["retired"].fill_null(False).to_numpy())
    if not len(bank):
        raise InputError("The scenario's bank has no items in play.")
    return conform(one_batch(bank), CATALOG)
