"""A shard's snapshot: the files that hold its states as of one stamp. It is used only if all of it can be trusted."""

import json
from typing import NamedTuple

import xxhash

from eloledger_actors.runs import Cache, DamagedCacheError, Saved
from eloledger_ledger.cut import Cut

_SUFFIX = ".json"


class Moment(NamedTuple):
    """A time at which nothing was lent. The chain's entry ties it to one ledger's history."""

    stamp: int
    entry_number: int
    entry_hash: str

    def belongs_to(self, cut: Cut) -> bool:
        entries = cut.manifest.entries[self.entry_number : self.entry_number + 1]
        return self.stamp <= cut.last and [entry.hash for entry in entries] == [self.entry_hash]


def write_snapshot(cache: Cache, moment: Moment, parts: dict[str, list[Saved]]) -> None:
    """Replaces the shard's earlier snapshot, and deletes the files that only that one needed."""
    spare = set(cache.files()) - {saved.file for files in parts.values() for saved in files}
    body = json.dumps({"moment": moment, "parts": parts}).encode()
    name = f"{cache.prefix}{moment.stamp:019}{_SUFFIX}"
    cache.store.delete([name])
    try:
        cache.store.create(name, [xxhash.xxh3_128_hexdigest(body).encode(), b"\n", body])
    except FileExistsError:  # An old self has just written the same snapshot.
        return
    cache.store.delete(sorted(spare - {name}))


def read_snapshot(cache: Cache, cut: Cut) -> tuple[int, dict[str, list[Saved]]]:
    """The newest snapshot's stamp and files. Raises `DamagedCacheError` or `OSError` if there is none to use."""
    name = max((file for file in cache.files() if file.endswith(_SUFFIX)), default=None)
    if name is None:
        raise DamagedCacheError(cache.prefix)
    checksum, _, body = bytes(cache.store.read(name)).partition(b"\n")
    if checksum != xxhash.xxh3_128_hexdigest(body).encode():
        raise DamagedCacheError(name)
    snapshot = json.loads(body)
    moment = Moment(*snapshot["moment"])
    if not moment.belongs_to(cut):
        raise DamagedCacheError(name)
    return moment.stamp, {part: [Saved(*saved) for saved in files] for part, files in snapshot["parts"].items()}
