"""Jobs that run beside the coordinator, wherever that is. They take and return only what pickles."""

import time

import pyarrow as pa

from eloledger.service.shapes import Choice, Condition, Shard
from eloledger_actors.chosen import Chosen
from eloledger_actors.coordinator import Coordinator
from eloledger_model.errors import EloledgerError
from eloledger_model.keys import keys_of


async def choose(learners: dict[Choice, list[str]], engine: Coordinator) -> list[Chosen]:
    return [
        await engine.reads.choose(keys_of(pa.array(ids, pa.string())), it.count, it.skill, it.scale, it.seed)
        for it, ids in learners.items()
    ]


async def condition(engine: Coordinator) -> Condition:
    journal, lanes = engine.journal, engine.lanes
    troubles = [str(post.failure) for post in engine.supervisor.posts.values() if post.failure]
    try:
        journal.writer.check()
    except EloledgerError as error:
        troubles.insert(0, str(error))
    shards = [Shard(*shard) for shard in await engine.reads.shards()]
    unsealed = journal.unsealed
    return Condition(
        trouble=troubles[0] if troubles else None,
        nodes=sorted({shard.node for shard in shards if shard.node}),
        shards=shards,
        queued_rows=lanes.queued_rows,
        queued_calls=lanes.queued_calls,
        unsealed_rows=journal.unsealed_rows,
        unsealed_seconds=round(max(time.time() - unsealed[0][0] / 1e9, 0), 3) if unsealed else 0.0,
    )
