"""Shards on the nodes of a cluster. A node gets shards only once it has shown that it runs this build, that it sees
this very ledger, and that its cache holds nothing from before an erasure.
"""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from eloledger_actors.hosts import Host, Runtime, ShardLostError
from eloledger_actors.messages import Charter
from eloledger_actors.on_ray import check_actors, room_for_actors, wire
from eloledger_actors.on_ray.runtime import RayHost
from eloledger_ledger.chain import CHAIN
from eloledger_ledger.store import Store
from eloledger_model.errors import InputError, UnavailableError

_VISIT_SECONDS = 30
_REVISIT_SECONDS = 30
_WARY_SECONDS = 120
"""After losing a shard, a node is the last choice for this long: Ray takes a minute to see that one is cut off."""

_log = logging.getLogger("eloledger")


def live_nodes() -> dict[str, str]:
    """Each node's name, by its id."""
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    return {it["NodeID"]: f"{it['NodeManagerHostname']} ({it['NodeManagerAddress']})" for it in nodes if it["Alive"]}


def visit(nodes: dict[str, str], work: Callable[[], Any]) -> dict[str, Any]:
    """What the work returned or raised on each node that answers in time. Each time it has a new process."""
    task: Any = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_do)
    on = partial(NodeAffinitySchedulingStrategy, soft=False)
    visits = {task.options(scheduling_strategy=on(node)).remote(work): node for node in nodes}
    answered, silent = ray.wait(list(visits), num_returns=len(visits), timeout=_VISIT_SECONDS)
    for late in silent:
        ray.cancel(late)
    outcomes = {}
    for done in answered:
        try:
            outcomes[visits[done]] = ray.get(done)
        except ray.exceptions.RayTaskError as error:
            outcomes[visits[done]] = error.cause
        except ray.exceptions.RayError:
            continue
    return outcomes


def _do(work: Callable[[], Any]) -> Any:
    return work()


def check_witness(store: Store, witness: tuple[str, bytes]) -> None:
    """The witness is a file that the engine has just written, so a mere copy of the ledger does not have it."""
    name, content = witness
    if not (store.exists(name) and store.read(name) == content):
        raise InputError(
            f"it does not share {store} with the head. Mount one file system there on every node, or use s3://."
        )


def witness_of(store: Store) -> tuple[str, bytes]:
    name = store.names(CHAIN)[-1]
    return name, bytes(store.read(name))


def admit(build: str, store: Store, witness: tuple[str, bytes], chore: Callable[[], None]) -> int:
    """Runs on a node. Returns how many actors it has room for."""
    wire.check_build(build)
    check_witness(store, witness)
    chore()
    return room_for_actors()


class ClusterRuntime(Runtime):
    def __init__(self, store: Store, *, refuse_unfit: bool) -> None:
        """With `refuse_unfit`, a node that is unfit when the ledger opens is an error. Otherwise it is left out."""
        self.witness: tuple[str, bytes] | None = None
        self.unfit: dict[str, str] = {}
        """What is wrong with each node that is left out, by name."""
        self._store, self._refuse_unfit = store, refuse_unfit
        self._rooms: dict[str, int] = {}
        self._hosts: dict[RayHost, tuple[str, str]] = {}
        """The node and kind of each."""
        self._lost_at: dict[str, float] = {}
        self._visited_at: dict[str, float] = {}
        self._chore: Callable[[], None] = lambda: None
        self._visiting = threading.Lock()

    def on_every_machine(self, work: Callable[[], None]) -> None:
        """A node that misses it does it before it gets another shard."""
        with self._visiting:
            opening, self._chore = self.witness is None, work
            self.witness = self.witness or witness_of(self._store)
            self._admit({node: name for node, name in live_nodes().items() if opening or node in self._rooms})
        if opening and self.unfit and (self._refuse_unfit or not self._rooms):
            raise InputError("The node {} cannot take part: {}".format(*min(self.unfit.items())))
        if not self._rooms:
            raise UnavailableError("No node of the cluster answers.")

    def survey(self) -> None:
        """Forgets the nodes that have gone, and tries those that are new or were left out."""
        with self._visiting:
            nodes, long_ago = live_nodes(), time.monotonic() - _REVISIT_SECONDS
            self._rooms = {node: room for node, room in self._rooms.items() if node in nodes}
            self.unfit = {name: why for name, why in self.unfit.items() if name in nodes.values()}
            waiting = nodes.keys() - self._rooms.keys()
            if due := {node: nodes[node] for node in waiting if self._visited_at.get(node, long_ago) <= long_ago}:
                self._admit(due)

    def check_room(self, shards: int) -> None:
        check_actors(shards, sum(self._rooms.values()))

    def spawn(self, charter: Charter) -> Host:
        kind, long_ago = charter.name.kind, time.monotonic() - _WARY_SECONDS

        def burden(node: str) -> tuple[float, int, int]:
            held = [other for where, other in self._hosts.values() if where == node]
            return max(self._lost_at.get(node, long_ago), long_ago), len(held), held.count(kind)

        if (node := min(self._rooms, key=burden, default=None)) is None:
            raise ShardLostError("no node is fit for it")
        host = RayHost(charter, node, f"{charter.store} {charter.name} {charter.life}", wire.BUILD)
        self._hosts[host] = node, kind
        host.ended.add_done_callback(lambda ended: self._vacate(host, ended.result()))
        return host

    def _vacate(self, host: RayHost, reason: BaseException) -> None:
        node, _ = self._hosts.pop(host)
        if any(isinstance(cause, TimeoutError | ray.exceptions.RayError) for cause in reason.args):
            self._lost_at[node] = time.monotonic()

    def _admit(self, nodes: dict[str, str]) -> None:
        assert self.witness
        outcomes = visit(nodes, partial(admit, wire.BUILD, self._store, self.witness, self._chore))
        self._visited_at |= dict.fromkeys(nodes, time.monotonic())
        others = {node: room for node, room in self._rooms.items() if node not in nodes}
        self._rooms = others | {node: room for node, room in outcomes.items() if isinstance(room, int)}
        unfit = {nodes[node]: str(error) for node, error in outcomes.items() if not isinstance(error, int)}
        self.unfit = {name: why for name, why in self.unfit.items() if name not in nodes.values()} | unfit
        for host, (node, _) in self._hosts.copy().items():
            if node not in self._rooms:
                host.ended.get_loop().call_soon_threadsafe(host.end, ShardLostError("its node is left out"))
        for name, why in unfit.items():
            _log.warning("The node %s is left out: %s", name, why)
