import eloledger
from eloledger_actors.coordinator import Setup
from eloledger_actors.session import Session
from eloledger_actors.topology import Limits, Topology
from eloledger_ledger.store import cache_of, store_at


def open_with(path, **limits):
    """A local engine with limits so low that a small test reaches them."""
    store = store_at(path)
    return eloledger.Engine(Session(Setup(store, cache_of(store), Topology(2, 2), Limits(**limits), {}), "local"))
