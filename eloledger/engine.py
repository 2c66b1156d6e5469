"""The Python API of an open ledger. Every call is safe from any thread, and safe to repeat."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from itertools import starmap
from typing import Any, Self

import pyarrow as pa

from eloledger import arguments
from eloledger.intake import attempts_from, items_from
from eloledger.records import Answered, Learner, Location, NextItem, Summary
from eloledger.submitting import submit_all
from eloledger_actors.chosen import Chosen
from eloledger_actors.controls import Voided
from eloledger_actors.coordinator import Setup
from eloledger_actors.reads import ShardInfo
from eloledger_actors.session import Session
from eloledger_actors.topology import ONE_EACH, Limits, Topology
from eloledger_ledger.erasure import Receipt
from eloledger_ledger.rows import one_batch
from eloledger_ledger.store import FolderStore, cache_of, store_at
from eloledger_model.errors import InputError
from eloledger_model.keys import key_of, keys_of
from eloledger_model.priors import PROVISIONAL_LEARNER_ERROR
from eloledger_model.settings import Settings
from eloledger_model.state import Array
from eloledger_model.trial import Trial

_EPOCH = datetime.fromtimestamp(0, UTC)
_S3_QUIET_SECONDS = 60.0
"""On S3 each unsealed commit costs a reader a request, so they are sealed sooner."""


def open(
    path: Location,
    *,
    runtime: str = "ray",
    address: str | None = None,
    rule: str | None = None,
    constants: Mapping[str, float] | None = None,
    rating_per: str | None = None,
    learner_shards: int | None = None,
    item_shards: int | None = None,
    actor_per_learner: bool = False,
    memory_budget_mb: float | None = None,
) -> Engine:
    """Opens the ledger at `path` for writing, and creates it if it is missing.

    `rule`, `constants` and `rating_per` set up a new ledger. An existing one keeps its own, and naming others is an
    error. The rest decides only where the work is done: two shards of each kind on Ray, or one on the local runtime.

    With the `address` of a Ray cluster, this joins the ledger's engine there, and starts it if need be. That engine
    is shared with every other client, and outlives them.
    """
    if actor_per_learner and learner_shards is not None:
        raise InputError("Give either learner_shards or actor_per_learner.")
    usual = 2 if runtime == "ray" else 1
    counts = [usual if count is None else count for count in (learner_shards, item_shards)]
    topology = Topology(ONE_EACH if actor_per_learner else counts[0], counts[1])
    named = {"rule": rule, "constants": constants, "rating_per": rating_per}
    store = store_at(path)
    limits = Limits(memory_budget_bytes=arguments.budget_bytes(memory_budget_mb))
    if not isinstance(store, FolderStore):
        limits = replace(limits, quiet_seconds=_S3_QUIET_SECONDS)
    setup = Setup(store, cache_of(store), topology, limits, {name: it for name, it in named.items() if it is not None})
    if address is None:
        return Engine(Session(setup, runtime))
    if runtime != "ray":
        raise InputError("An address is that of a Ray cluster, so the runtime must be ray.")
    from eloledger_actors.on_ray.client import ClusterSession

    counts_named = {"learner_shards": learner_shards or (ONE_EACH if actor_per_learner else None)}
    return Engine(ClusterSession(setup, address, counts_named | {"item_shards": item_shards}))


class Engine:
    """Use `eloledger.open`, in a `with` block."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Seals every attempt into Parquet, and stops the shards. An engine on a cluster is left running."""
        self.session.close()

    def submit(self, attempts: Any) -> pa.Table:
        """Rates attempts in the order of their rows, and returns a result for each once they are durable.

        Takes an Arrow table, a DataFrame or dicts. A result's `status` is `applied`, `duplicate`, or `rejected` with
        a `reason`.
        """
        intake = attempts_from(attempts)
        return self.session.run(lambda engine: submit_all(engine, intake, ordered=True))

    def submit_independent(self, attempts: Any) -> pa.Table:
        """Like `submit`, for attempts whose order does not matter. Item shards then commit them side by side."""
        return self.submit_later(attempts, ordered=False).result()

    def submit_later(self, attempts: Any, *, ordered: bool = True) -> Future[pa.Table]:
        """Queues the attempts and returns at once. They are durable when the future has its result."""
        intake = attempts_from(attempts)
        return self.session.start(lambda engine: submit_all(engine, intake, ordered=ordered), keep_order=ordered)

    def answer(
        self, attempt: Mapping[str, Any], *, skill: str | None = None, scale: str | None = None, seed: int = 0
    ) -> Answered:
        """Records one attempt, and chooses its learner's next item. A rejected attempt gets none."""
        arguments.choice(1, skill, scale, seed)
        [result] = self.submit_independent([dict(attempt)]).to_pylist()
        if result["status"] == "rejected":
            return Answered(result, None)
        chosen = self.next_items(result["learner_id"], skill=skill, scale=scale, seed=seed)
        return Answered(result, chosen[0] if chosen else None)

    def next_items(
        self, learner_id: str, count: int = 1, *, skill: str | None = None, scale: str | None = None, seed: int = 0
    ) -> list[NextItem]:
        """Up to `count` different items that the learner should get right about three times in four."""
        text, choice = arguments.one_id("learner_id", learner_id), arguments.choice(count, skill, scale, seed)
        return list(starmap(NextItem, self._choose(key_of(text), choice).rows([text])))

    def next_items_for(
        self,
        learner_ids: Iterable[str],
        count: int = 1,
        *,
        skill: str | None = None,
        scale: str | None = None,
        seed: int = 0,
    ) -> pa.Table:
        """`next_items` for many learners at once, as a table with the fields of `NextItem`."""
        ids, choice = arguments.ids("learner_id", learner_ids), arguments.choice(count, skill, scale, seed)
        return pa.Table.from_batches([self._choose(keys_of(ids), choice).batch(ids)])

    def learner(self, learner_id: str, scope: str | None = None) -> Learner | None:
        """None for a learner with no rating. With a rating per domain or per skill, `scope` says which."""
        ids, scopes = arguments.ids("learner_id", [learner_id]), pa.array([scope], pa.string())
        [state] = self.session.run(lambda engine: engine.reads.learners(ids, scopes))
        rating, error, attempts = (state[name].item() for name in ("rating", "error", "attempts"))
        return Learner(ids[0].as_py(), rating, error, error > PROVISIONAL_LEARNER_ERROR, attempts) if error else None

    def items(self, item_ids: Iterable[str] | None = None) -> pa.Table:
        """The descriptions and live difficulties of these items, or of all."""
        ids = None if item_ids is None else arguments.ids("item_id", item_ids)
        return pa.Table.from_batches([self.session.run(lambda engine: engine.reads.items(ids))])

    def register_items(self, items: Any) -> int:
        """Adds items to the catalog, or updates the fields that are given. Returns how many were new or changed."""
        rows = one_batch(items_from(items))
        return self.session.run(lambda engine: engine.controls.register(rows))

    def retire_items(self, item_ids: Iterable[str]) -> int:
        """These are never chosen again. Late answers to them are still rated."""
        ids = arguments.ids("item_id", item_ids).unique()
        if unknown := set(ids.to_pylist()) - set(self.items(ids)["item_id"].to_pylist()):
            raise InputError(f"There is no item {min(unknown)!r}.")
        return self.register_items(pa.table({"item_id": ids, "retired": pa.repeat(True, len(ids))}))

    def void(self, item_id: str) -> Voided:
        """Retires a broken item for good, refuses new answers to it, and takes back all that it did to ratings.

        No stored result changes. Traffic waits while the ledger is replayed without the item.
        """
        text = arguments.one_id("item_id", item_id)
        return self.session.run(lambda engine: engine.controls.void(text))

    def set_untimed(self, learner_ids: Iterable[str], untimed: bool = True) -> None:
        """Only accuracy counts for these learners, whatever times their attempts carry."""
        ids = arguments.ids("learner_id", learner_ids)
        self.session.run(lambda engine: engine.controls.set_untimed(ids, bool(untimed)))

    def set_trial(self, staircase_share: float, salt: str = "1") -> None:
        """Gives this share of the learners their items from a fixed staircase, by a hash of their id and the salt.

        A share of 0 ends the trial. `eloledger.compare_arms` says how the two arms have done.
        """
        trial = Trial.checked(staircase_share, salt)
        self.session.run(lambda engine: engine.controls.set_trial(trial))

    def settings(self) -> Settings:
        return self.session.run(lambda engine: engine.reads.settings())

    def change_rule(
        self, rule: str | None = None, constants: Mapping[str, float] | None = None, rating_per: str | None = None
    ) -> Settings:
        """Rates from now on under another rule or other constants. `rating_per`, if given, must be the ledger's own."""
        return self.session.run(lambda engine: engine.controls.change_rule(rule, dict(constants or {}), rating_per))

    def erase(self, learner_id: str) -> Receipt:
        """Removes a learner from every file, changes nobody else's rating, and refuses their attempts from now on."""
        text = arguments.one_id("learner_id", learner_id)
        return self.session.run(lambda engine: engine.controls.erase(text))

    def set_alarm(self, name: str, at: datetime | None) -> None:
        """Replaces the name's alarm, or with None deletes it. A time without a zone is local."""
        name = arguments.alarm_name(name)
        at_ns = None if at is None else (at.astimezone(UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
        self.session.run(lambda engine: engine.alarms.set(name, at_ns))

    def get_alarm(self, name: str) -> datetime | None:
        at_ns = self.session.run(lambda engine: engine.alarms.get(name))
        return None if at_ns is None else _EPOCH + timedelta(microseconds=at_ns // 1000)

    def on_alarm(self, handler: Callable[[str], object], name: str | None = None) -> None:
        """Has `handler` called with an alarm's name, on a thread of its own: for one name, or for all the others.

        On a cluster, an alarm rings in one of the clients that have a handler for it.
        """
        self.session.on_alarm(handler, None if name is None else arguments.alarm_name(name))

    def digest(self) -> str:
        """A hash of every learner's and item's state. The same rows give the same digest on any topology."""
        return self.session.run(lambda engine: engine.reads.totals()).digest

    def head(self) -> str:
        """Seals, and returns a hash of the ledger's whole history. Keep it elsewhere, to check the ledger against."""
        return self.session.run(lambda engine: engine.controls.seal())

    def summary(self) -> Summary:
        return Summary(**asdict(self.session.run(lambda engine: engine.reads.totals())), head=self.head())

    def shards(self) -> list[ShardInfo]:
        """Waits for any shard that is being replaced."""
        return self.session.run(lambda engine: engine.reads.living_shards())

    def _choose(self, learners: Array, choice: tuple[int, str | None, str | None, int]) -> Chosen:
        return self.session.run(lambda engine: engine.reads.choose(learners, *choice))
