"""Questions to an open ledger. They see only what is committed, and, the digest aside, never wait for a gate."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from eloledger_actors.chosen import Chosen
from eloledger_actors.gates import Gates
from eloledger_actors.holdings import Holdings
from eloledger_actors.inventory import Inventory
from eloledger_actors.supervisor import Post, Supervisor
from eloledger_actors.topology import OWNER
from eloledger_actors.turns import Turns
from eloledger_ledger.rows import selected
from eloledger_ledger.writer import Writer
from eloledger_model.answers import STATES
from eloledger_model.bank import Picks
from eloledger_model.digest import Digest, Totals, hash_ranges, latest
from eloledger_model.keys import keys_of, within
from eloledger_model.settings import Settings
from eloledger_model.state import Array
from eloledger_model.table import MISSING


class ShardInfo(NamedTuple):
    kind: str
    number: int
    node: str | None
    """None, like `pid`, while the shard is starting."""
    pid: int | None
    restarts: int


@dataclass
class Reads:
    _supervisor: Supervisor
    _writer: Writer
    _inventory: Inventory
    _holdings: Holdings
    _turns: Turns
    _gates: Gates

    async def settings(self) -> Settings:
        self._writer.check()
        return self._writer.manifest.versions[-1]

    async def learners(self, learner_ids: pa.Array, scopes: pa.Array) -> Array:
        """Each learner's state in the domain or skill beside them."""
        states = await self._peek({"learner": within(keys_of(learner_ids), keys_of(scopes))})
        self._writer.check()
        return states["learner"]

    async def items(self, item_ids: pa.Array | None) -> pa.RecordBatch:
        """Those of these items that exist, or with None every item."""
        self._writer.check()
        items = self._inventory.bank.items
        slots = np.arange(len(items)) if item_ids is None else items.find(keys_of(item_ids))
        return self._inventory.table(slots[slots != MISSING])

    async def item_page(self, offset: int, limit: int) -> tuple[pa.RecordBatch, int]:
        """Some items, in the order in which they were first seen, and how many there are in all."""
        self._writer.check()
        total = len(self._inventory.bank.items)
        return self._inventory.table(np.arange(min(offset, total), min(offset + limit, total))), total

    async def choose(self, learners: Array, count: int, skill: str | None, scale: str | None, seed: int) -> Chosen:
        """Takes the learners' keys."""
        inventory, manifest, untimed = self._inventory, self._writer.manifest, self._turns.roster.untimed
        choose = partial(inventory.staircase.choose, manifest.trial) if manifest.trial else inventory.bank.choose
        choosing = choose(manifest.versions[-1], learners, count=count, skill=skill, scale=scale, seed=seed)
        try:
            learner_keys, skill_keys = next(choosing)
            while True:
                states = await self._peek({"learner": learner_keys, "skill": skill_keys})
                learner_keys, skill_keys = choosing.send((states["learner"], states["skill"]))
        except StopIteration as finished:
            picks: Picks = finished.value
        limits_ms = inventory.limits_ms[picks.slot]
        if untimed:
            limits_ms[untimed.of(learners)[picks.learner]] = 0
        self._writer.check()
        return Chosen(picks, selected(inventory.ids, picks.slot), limits_ms)

    async def totals(self) -> Totals:
        await self._turns.resume()
        async with self._gates.closed():
            self._holdings.hand_back()
            digest = Digest((await self.settings()).rating_per)
            for side, state in STATES._asdict().items():
                owners = [name for name in self._supervisor.posts if name.kind == OWNER[side]]
                statuses = await self._supervisor.ask(dict.fromkeys(owners, ("status",)))
                for low, high in hash_ranges(sum(status.records for status in statuses)) if owners else ():
                    parts = await self._supervisor.ask(dict.fromkeys(owners, ("between", side, low, high)))
                    digest.add(side, state, latest(parts))
        self._writer.check()
        return digest.totals()

    async def living_shards(self) -> list[ShardInfo]:
        """Waits until every shard has answered."""
        while True:
            await self._supervisor.ask(dict.fromkeys(self._supervisor.posts, ("whereabouts",)))
            if all(post.ready for post in self._supervisor.posts.values()):
                return await self.shards()

    async def shards(self) -> list[ShardInfo]:
        def info(post: Post) -> ShardInfo:
            node, pid = post.whereabouts if post.ready and post.whereabouts else (None, None)
            return ShardInfo(post.name.kind, post.name.number, node, pid, post.restarts)

        return list(map(info, self._supervisor.posts.values()))

    async def _peek(self, keys: dict[str, Array]) -> dict[str, Array]:
        wanted = self._holdings.look_up(keys)
        loans = await self._supervisor.ask({name: ("lend", asked) for name, asked in wanted.asks.items()})
        for name, loan in zip(wanted.asks, loans, strict=True):
            wanted.fill(name, loan.states)
        return wanted.states
