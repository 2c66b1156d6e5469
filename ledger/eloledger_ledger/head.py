"""A head: 64 hexadecimal digits that stand for a chain up to one entry, and that say where a forged copy differs.

The proof is the first 192 bits of the entry's hash. The rest is only a pointer: the entry's number, and two sums over
the entries so far. If one entry's content is changed, the sums change by d and by d times its number.
"""

import json
import zlib
from typing import NamedTuple

from eloledger_ledger.chain import Entry

_PRIME = 1_048_573
_LINKS = ("previous", "old_head")
"""These change in every entry after a forged one."""


class Sums(NamedTuple):
    plain: int = 0
    weighted: int = 0

    def plus(self, entry: Entry) -> Sums:
        content = {name: value for name, value in entry.body.items() if name not in _LINKS}
        value = zlib.crc32(json.dumps(content).encode())
        return Sums((self.plain + value) % _PRIME, (self.weighted + entry.number * value) % _PRIME)


def head_of(entry: Entry, sums: Sums) -> str:
    return f"{entry.hash[:48]}{entry.number:06x}{sums.plain:05x}{sums.weighted:05x}"


def number_in(head: str) -> int:
    return int(head[48:54], 16)


def changed_entry(kept: str, found: str) -> int | None:
    """Given two heads with one number: the one entry whose change would account for their difference."""
    plain, weighted = ((int(kept[at : at + 5], 16) - int(found[at : at + 5], 16)) % _PRIME for at in (54, 59))
    number = weighted * pow(plain, -1, _PRIME) % _PRIME if plain else _PRIME
    return number if number <= number_in(kept) else None
