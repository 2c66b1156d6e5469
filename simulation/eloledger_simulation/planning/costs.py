"""What a month of such days costs, once the databases hold all the months that are kept."""

from typing import NamedTuple

from eloledger_simulation.planning.runs import Run
from eloledger_simulation.scenarios import Scenario


class Charge(NamedTuple):
    name: str
    used: float
    included: float
    dollars: float


def stored_gb(scenario: Scenario, attempts: int) -> float:
    return attempts * scenario.goals.days_per_month * scenario.goals.months_kept * scenario.platform.row_bytes / 1e9


def monthly_charges(scenario: Scenario, run: Run, attempts: int) -> list[Charge]:
    platform, prices, days = scenario.platform, scenario.prices, scenario.goals.days_per_month
    daily = {
        ("object requests", "requests"): run.object_requests,
        ("duration, GB-s", "gb_seconds"): run.billed_seconds * platform.object_gb,
        ("rows read", "rows_read"): attempts * platform.rows_read_per_attempt,
        ("rows written", "rows_written"): attempts * platform.rows_written_per_attempt,
    }
    objects_gb = (scenario.learners.count + platform.item_shards) * platform.object_bytes / 1e9
    return [
        *(
            _charge(
                name, used * days, getattr(prices, f"included_{unit}"), getattr(prices, f"per_million_{unit}") / 1e6
            )
            for (name, unit), used in daily.items()
        ),
        _charge("object storage, GB", objects_gb, prices.included_gb, prices.per_object_gb),
        _charge("D1 storage, GB", stored_gb(scenario, attempts), prices.included_gb, prices.per_database_gb),
    ]


def _charge(name: str, used: float, included: float, price: float) -> Charge:
    return Charge(name, used, included, max(used - included, 0) * price)
