"""The large faults: kills, pauses, takeovers, power cuts, a full disk and spoilt caches."""

import asyncio

from eloledger_simulation.faults.stage import ROOT, Stage

_STORM_SECONDS = 40


async def wreak_havoc(stage: Stage) -> None:
    world, random = stage.world, stage.random
    pace = random.choice([0.05, 0.3, 2])
    for _ in range(random.randint(0, 4)):
        await asyncio.sleep(random.expovariate(1 / pace))
        living = [process for process in world.processes if not process.dead] or world.processes
        victim, seconds = random.choice(living), random.uniform(0, 12)
        fault = random.choice(["kill", "pause", "takeover", "power", "fill", "caches"])
        world.tell(f"nemesis: {fault} {victim.name if fault in ('kill', 'pause') else ''}")
        if fault == "kill":
            victim.dead = True
        elif fault == "pause":
            world.pause(victim, seconds)
        elif fault == "takeover":
            world.pause(stage.owners[-1].process, random.choice([0, seconds]))
            stage.reopen()
        elif fault == "power":
            stage.lose_power()
        elif fault == "fill":
            stage.disk.full = True
            await asyncio.sleep(seconds / 10)
            stage.disk.full = False
        else:
            _spoil_caches(stage)
    await asyncio.sleep(_STORM_SECONDS)
    world.calm = True


def _spoil_caches(stage: Stage) -> None:
    files = stage.disk.folders.get(ROOT / "cache" / "snapshots")
    for name, content in list(files.names.items()) if files else ():
        harm = stage.random.random()
        if files and harm < 0.2:
            del files.names[name]
        elif harm < 0.4:
            content.data = content.data[:-1] + b"?"
