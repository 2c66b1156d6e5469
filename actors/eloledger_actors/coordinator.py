"""The coordinator: the one writer of an open ledger. It gives the shards their turns, and owns no rating itself.

It runs on an event loop, and touches processes, threads and the clock only through its runtime, so that the fault
simulator can drive it unchanged. Every answer comes after a check that no later writer has taken the ledger over.
"""

from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

from eloledger_actors.alarms import Alarms, read_alarms
from eloledger_actors.controls import Controls
from eloledger_actors.gates import Gates
from eloledger_actors.holdings import Holdings
from eloledger_actors.hosts import Runtime
from eloledger_actors.inventory import Inventory
from eloledger_actors.journal import Journal
from eloledger_actors.lanes import Lanes
from eloledger_actors.messages import Charter
from eloledger_actors.pulse import Pulse
from eloledger_actors.reads import Reads
from eloledger_actors.runs import SNAPSHOTS
from eloledger_actors.supervisor import Supervisor
from eloledger_actors.topology import Limits, ShardName, Topology
from eloledger_actors.turns import Turns
from eloledger_ledger.cut import Cut
from eloledger_ledger.manifest import Manifest
from eloledger_ledger.store import UNFINISHED, Store
from eloledger_ledger.writer import Writer
from eloledger_model.blocks import release_spares
from eloledger_model.errors import EloledgerError, InputError
from eloledger_model.keys import KEY, keys_of
from eloledger_model.settings import Settings
from eloledger_model.state import ITEM

_SEAL, _SNAPSHOT, _SNAPSHOT_IF_WORTHWHILE = "eloledger/seal", "eloledger/snapshot", "eloledger/snapshot-if-worthwhile"

_HAND_BACK, _LOAN_SECONDS = "eloledger/hand-back", 1.0

_MOST_FRAMES = 4096
"""Sealing starts at this many commits at the latest, because a frame of even one row takes kilobytes."""


class Setup(NamedTuple):
    store: Store
    cache: Store
    topology: Topology
    limits: Limits
    settings: dict[str, Any]
    """The fields of `Settings` that the caller named. They make a new ledger, and must match an existing one."""


class Coordinator:
    def __init__(self, setup: Setup, runtime: Runtime, writer: Writer, alarms: dict[str, int]) -> None:
        """Use `open`."""
        self.setup, self._runtime = setup, runtime
        self._held = ExitStack()
        self._since_seal = self._since_snapshot = 0
        self._pulse = pulse = Pulse()
        self._gates = gates = Gates(pulse)
        self._inventory = inventory = Inventory()
        self.supervisor = supervisor = Supervisor(runtime, pulse, self._charter)
        self.journal = journal = Journal(writer, runtime, setup.limits)
        self.alarms = Alarms(writer, runtime, pulse, alarms)
        self._holdings = holdings = Holdings(setup.topology, supervisor, inventory, setup.limits)
        turns = Turns(runtime, setup.topology, supervisor, journal, inventory, holdings, pulse, self._on_commit)
        self._turns = turns
        self.lanes = Lanes(setup.topology, setup.limits, supervisor, journal, turns, gates, pulse)
        self.reads = Reads(supervisor, writer, inventory, holdings, turns, gates)
        self.controls = Controls(
            runtime, supervisor, journal, inventory, holdings, turns, gates, pulse, self.alarms, self._drop_caches
        )

    @classmethod
    async def open(cls, setup: Setup, runtime: Runtime) -> Coordinator:
        with ExitStack() as held:
            settings = await runtime.offload(agreed_settings, setup.store, setup.settings)
            held.enter_context(setup.store.lock())
            writer = await runtime.offload(Writer, setup.store, runtime.now_ns, settings)
            coordinator = cls(setup, runtime, writer, await runtime.offload(read_alarms, writer))
            coordinator._held = held.pop_all()
        try:
            await coordinator._start()
        except BaseException:
            await coordinator._stop()
            raise
        return coordinator

    async def close(self) -> None:
        """Finishes what is queued, seals every row and saves the states."""
        try:
            await self._pulse.until(lambda: self.lanes.idle, patient=True)
            await self.alarms.stop()
            await self._turns.resume()
            async with self._gates.closed():
                await self.journal.seal()
                for saving in self._order_snapshots(only_if_worthwhile=False):
                    with suppress(Exception):  # The next start will merely have more to catch up on.
                        await saving
        finally:
            await self._stop()

    async def _start(self) -> None:
        writer, topology = self.journal.writer, self.setup.topology
        await self._runtime.offload(self._drop_caches)
        self.supervisor.start([*topology.shards("item"), *topology.shards("learner")])
        if topology.actor_per_learner:
            self.supervisor.start(await self._runtime.offload(self._learners_shards))
        self._inventory.register(await self._runtime.offload(writer.manifest.catalog, writer.store))
        for answered, records in await self.supervisor.ask(dict.fromkeys(topology.shards("item"), ("describe",))):
            self._inventory.meet(answered)
            self._inventory.bank.update(records[list(KEY.names or ())].astype(KEY), records["state"].copy().view(ITEM))
        await self.supervisor.ask(dict.fromkeys(self.supervisor.posts, ("status",)))
        self.alarms.handle(_HAND_BACK, self._hand_back)
        self.alarms.handle(_SEAL, self._seal)
        self.alarms.handle(_SNAPSHOT, self._snapshot)
        self.alarms.handle(_SNAPSHOT_IF_WORTHWHILE, self._snapshot)
        self.alarms.ring_within(_SNAPSHOT, self.setup.limits.quiet_seconds)

    async def _stop(self) -> None:
        writer = self.journal.writer
        writer.ended = writer.ended or EloledgerError(f"{writer.store} has been closed.")
        self._pulse.set_trouble(writer.ended)
        await self._pulse.stop()
        self.supervisor.end_all("the ledger was closed")
        self._held.close()
        release_spares()

    def _on_commit(self, rows: int) -> None:
        limits = self.setup.limits
        self._since_seal += max(rows, limits.segment_rows // _MOST_FRAMES)
        self._since_snapshot += rows
        self.alarms.ring_within(_HAND_BACK, _LOAN_SECONDS)
        self.alarms.ring_within(_SEAL, 0 if self._since_seal >= limits.segment_rows else limits.quiet_seconds)
        self.alarms.ring_within(_SNAPSHOT, limits.quiet_seconds)
        if self._since_snapshot >= limits.snapshot_rows:
            self.alarms.ring_within(_SNAPSHOT_IF_WORTHWHILE, 0)

    async def _hand_back(self, _: str) -> None:
        self._holdings.hand_back()

    async def _seal(self, _: str) -> None:
        busy, self._since_seal = self.journal.unsealed_rows >= self.setup.limits.segment_rows, 0
        await self.journal.seal(more_coming=busy)
        if busy:
            self.alarms.ring_within(_SEAL, self.setup.limits.quiet_seconds)

    async def _snapshot(self, alarm: str) -> None:
        self._since_snapshot = 0
        if alarm == _SNAPSHOT:
            release_spares()
        async with self._gates.closed():
            self._order_snapshots(only_if_worthwhile=alarm == _SNAPSHOT_IF_WORTHWHILE)

    def _order_snapshots(self, *, only_if_worthwhile: bool) -> list[Any]:
        """With the gates closed. Whatever is sent to a shard later waits behind its snapshot."""
        self.journal.writer.check()
        self._holdings.hand_back()
        hosts = [self.supervisor.host(name) for name, post in self.supervisor.posts.items() if post.ready]
        return [host.ask("snapshot", self.journal.moment, only_if_worthwhile) for host in hosts]

    def _charter(self, name: ShardName, life: int) -> Charter:
        store, cache, _, limits, _ = self.setup
        return Charter(name, f"{self.journal.writer.epoch}-{life}", store, cache, self._cache_prefix(), limits)

    def _cache_prefix(self) -> str:
        """An erasure rewrites history, so no snapshot from before it is ever read."""
        return f"{len(self.journal.writer.manifest.erased)}-"

    def _drop_caches(self) -> None:
        prefix = f"{SNAPSHOTS}/{self._cache_prefix()}"
        self._runtime.on_every_machine(partial(_drop_stale, self.setup.cache, prefix, self.setup.topology))

    def _learners_shards(self) -> list[ShardName]:
        batches = Cut.take(self.setup.store).batches(["learner_id", "recorded_at"])
        learners = (keys_of(rows["learner_id"].drop_null().unique()) for rows in batches)
        return [name for keys in learners for name in self.setup.topology.route("learner", keys)]


def _drop_stale(cache: Store, prefix: str, topology: Topology) -> None:
    """Deletes the snapshots of other shard counts, and those from before an erasure."""

    def in_use(file: str) -> bool:
        kind, *_, among = file.removeprefix(prefix).partition(".")[0].split("-") * 2
        return file.startswith(prefix) and among == str(topology.among(kind))

    cache.delete([*(file for file in cache.names(SNAPSHOTS) if not in_use(file)), *cache.names(UNFINISHED)])


def agreed_settings(store: Store, named: dict[str, Any]) -> Settings:
    versions = Manifest.read(store).versions
    if not versions:
        return Settings(**named)
    current = versions[-1]
    asked = Settings(
        named.get("rule", current.rule),
        named.get("constants", {}),
        named.get("rating_per", current.rating_per),
    )
    for name in ("rule", "rating_per"):
        if getattr(asked, name) != getattr(current, name):
            raise InputError(f"The ledger at {store} has {name} {getattr(current, name)}, not {getattr(asked, name)}.")
    for name in named.get("constants", {}):
        if asked.constants[name] != current.constants[name]:
            raise InputError(
                f"The ledger at {store} has {name} {current.constants[name]}, not {asked.constants[name]}."
            )
    return current
