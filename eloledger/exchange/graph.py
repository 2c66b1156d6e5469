"""Links each update to the one whose result it started from.

An update is an edge from the node `source`, its owner's value before, to the node `target`, the value after. The edges
of one owner lie together, in the likeliest order. A sound history is one trail through all of them, and this is found
even where rounding makes values repeat, and whatever the order given.
"""

import numpy as np

from eloledger_model.compiled import formula, kernel
from eloledger_model.state import Array

NONE = -1
_MOST_CANDIDATES = 64


@formula
def _walk(edge: int, target: Array, unused: Array, following: Array, source: Array, successor: Array) -> int:
    """Follows unused edges from this one until there are none. Returns the last."""
    last = edge
    while edge != NONE:
        unused[source[edge]] = following[edge]
        successor[edge] = unused[target[edge]]
        last, edge = edge, successor[edge]
    return last


@formula
def _take_in_loops(edge: int, target: Array, unused: Array, following: Array, source: Array, successor: Array) -> None:
    """Goes along a trail, and splices in the unused edges wherever it meets them."""
    while edge != NONE:
        loop = unused[target[edge]]
        if loop != NONE:
            last = _walk(loop, target, unused, following, source, successor)
            successor[last], successor[edge] = successor[edge], loop
        edge = successor[edge]


@kernel
def trails(source: Array, target: Array, balance: Array, starts: Array) -> Array:
    """Each edge's parent, in the fewest trails that use every edge once (Hierholzer's method).

    `balance` is each node's edges out less its edges in. A trail that ends where it began starts at the first of the
    nodes `starts` that it touches.
    """
    count, spare = len(source), balance.copy()
    unused = np.full(len(balance), NONE)
    following, successor, parent = np.full(count, NONE), np.full(count, NONE), np.full(count, NONE)
    for edge in range(count - 1, -1, -1):
        following[edge], unused[source[edge]] = unused[source[edge]], edge
    heads, found = np.full(count, NONE), 0
    for node in source:
        if spare[node] > 0:
            spare[node] -= 1
            heads[found] = unused[node]
            _walk(heads[found], target, unused, following, source, successor)
            found += 1
    # Only loops are left. Each joins a trail that it touches, or else starts one.
    for head in heads[:found]:
        _take_in_loops(head, target, unused, following, source, successor)
    for node in starts:
        first = unused[node]
        if first != NONE:
            _walk(first, target, unused, following, source, successor)
            _take_in_loops(first, target, unused, following, source, successor)
    for edge in range(count):
        if successor[edge] != NONE:
            parent[successor[edge]] = edge
    return parent


@formula
def _tree_of(trees: Array, edge: int) -> int:
    while trees[edge] != edge:
        trees[edge] = trees[trees[edge]]
        edge = trees[edge]
    return edge


@kernel
def adopt(parent: Array, orphans: Array, arrivals: Array, spans: Array, reach: Array, backward_cost: float) -> None:
    """Gives each orphan the nearest parent within its reach that makes no cycle, if there is one.

    `arrivals` has the edges by target. An orphan's row of `spans` says where in it the edges into its source begin,
    where those that are listed after it begin, and where they end. A parent that is listed after the orphan counts
    as `backward_cost` times as far away.
    """
    trees = np.arange(len(parent))
    for edge in range(len(parent)):
        if parent[edge] != NONE:
            trees[_tree_of(trees, edge)] = _tree_of(trees, parent[edge])
    for at, edge in enumerate(orphans):
        start, later, stop = spans[at, 0], spans[at, 1], spans[at, 2]
        earlier = later - 1
        for _ in range(_MOST_CANDIDATES):
            back = edge - arrivals[earlier] if earlier >= start else np.inf
            ahead = backward_cost * (arrivals[later] - edge + 1) if later < stop else np.inf
            if min(back, ahead) >= reach[at]:
                break
            if back <= ahead:
                candidate, earlier = arrivals[earlier], earlier - 1
            else:
                candidate, later = arrivals[later], later + 1
            if _tree_of(trees, candidate) != _tree_of(trees, edge):
                parent[edge], trees[_tree_of(trees, edge)] = candidate, _tree_of(trees, candidate)
                break


@kernel
def descent(parent: Array) -> tuple[Array, Array]:
    """How many ancestors each edge has, and the first of them."""
    depth, root, path = np.full(len(parent), NONE), np.arange(len(parent)), np.full(len(parent), NONE)
    for edge in range(len(parent)):
        length = 0
        while depth[edge] == NONE and parent[edge] != NONE:
            path[length], length, edge = edge, length + 1, parent[edge]
        depth[edge] = max(depth[edge], 0)
        for at in range(length - 1, -1, -1):
            below = path[at]
            depth[below], root[below] = depth[parent[below]] + 1, root[parent[below]]
    return depth, root


@kernel
def lineage(parent: Array, ends: Array) -> Array:
    """Whether each edge is one of `ends` or an ancestor of one."""
    marked = np.full(len(parent), False)
    for edge in ends:
        while edge != NONE and not marked[edge]:
            marked[edge], edge = True, parent[edge]
    return marked
