"""The one corner that imports Ray. Importing this package does not: `embedded_ray` sets Ray's environment first."""

import psutil

from eloledger_model.errors import InputError

ACTOR_BYTES = 200 << 20
"""What one more shard's process costs, with its kernels loaded."""


def room_for_actors() -> int:
    return int(psutil.virtual_memory().available * 0.8 / ACTOR_BYTES)


def check_actors(actors: int, room: int) -> None:
    if actors > room:
        raise InputError(
            f"{actors:,} Ray actors need about {actors * ACTOR_BYTES / 2**30:,.1f} GiB, and this machine has memory "
            f"for {room:,}. Use fewer shards, or let learners share them instead of having an actor each."
        )
