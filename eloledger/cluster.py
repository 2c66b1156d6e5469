"""A ledger's engine on a Ray cluster: starting, stopping, resharding and rolling over. None of them loses an attempt.

While the engine is away, its clients' calls wait, and are then sent again.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from eloledger import engine
from eloledger.records import Location
from eloledger_actors.on_ray.joined import joined_ray
from eloledger_actors.reads import ShardInfo
from eloledger_actors.topology import ONE_EACH, Topology
from eloledger_ledger.store import store_at
from eloledger_model.errors import InputError, UnavailableError


@dataclass(frozen=True)
class ClusterStatus:
    state: str
    """`running`, `opening`, `refused`, `stopping` or `stopped`."""
    build: str | None
    """A hash of the engine's source. Nodes and clients must have the same."""
    node: str | None
    """Where the coordinator is, like `pid`."""
    pid: int | None
    trouble: str | None
    shards: list[ShardInfo]
    unfit_nodes: dict[str, str]
    """Why each node that is left out gets no shards."""


def start(path: Location, address: str, **options: Any) -> ClusterStatus:
    """Starts the engine, unless it is running. `options` are those of `open`."""
    with engine.open(path, address=address, **options):
        return status(path, address)


def stop(path: Location, address: str) -> bool:
    """Answers the calls that have begun, seals the ledger and ends the actors. Returns whether there were any."""
    with joined_ray(address):
        from eloledger_actors.on_ray import control

        return control.stop(str(store_at(path)))


def reshard(
    path: Location, address: str, *, learner_shards: int | None = None, item_shards: int | None = None
) -> ClusterStatus:
    """Replaces the engine with one that has these counts. A count that is not named stays as it is."""
    named = {"learner_shards": learner_shards, "item_shards": item_shards}
    with joined_ray(address):
        from eloledger_actors.on_ray import control

        if not (old := control.describe(str(store_at(path)))):
            raise InputError(f"{path} has no engine on this cluster. `eloledger cluster start` starts one.")
        counts = old["topology"] | {name: count for name, count in named.items() if count is not None}
        Topology(**counts)  # Whatever can be refused is refused while the old engine still runs.
        control.check_nodes(store_at(path), _shards(counts), freed=_shards(old["topology"]))
        if counts["learner_shards"] == ONE_EACH:
            counts |= {"learner_shards": None, "actor_per_learner": True}
        budget_mb = old["memory_budget_bytes"] and old["memory_budget_bytes"] / 2**20
        control.stop(str(store_at(path)))
        return start(path, address, memory_budget_mb=budget_mb, **counts)


def roll_over(path: Location, address: str) -> ClusterStatus:
    """Replaces the engine with one of the version that is now installed, spread over the nodes that are there now."""
    return reshard(path, address)


def status(path: Location, address: str) -> ClusterStatus:
    with joined_ray(address):
        from eloledger_actors.on_ray import control

        ledger, shards = str(store_at(path)), []
        if not (found := control.describe(ledger)):
            return ClusterStatus("stopped", None, None, None, None, [], {})
        with suppress(UnavailableError):
            shards = control.ask_once(ledger, lambda coordinator: coordinator.reads.shards())
        facts = {name: found[name] for name in ("state", "build", "node", "pid", "trouble", "unfit_nodes")}
        return ClusterStatus(**facts, shards=shards)


def _shards(counts: dict[str, int]) -> int:
    return sum(count for count in counts.values() if count != ONE_EACH)
