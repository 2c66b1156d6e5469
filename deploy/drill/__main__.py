"""Under load, kills one node, cuts another off and lets it return, and then loses the head.

It passes if every acknowledged attempt is in the ledger once, with the result that was given, and replay agrees.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import eloledger
from deploy.drill.load import Load, ask
from deploy.drill.machines import HUB, leave_the_host
from deploy.drill.seaweed import seaweed
from deploy.drill.stage import LEDGER, DrillError, Stage, expect

TOOLS = "weed", "ip", "unshare", "nsenter"

_LONG_CUT_SECONDS = 90
"""Enough for Ray to give a node up."""


def set_up(stage: Stage) -> Load:
    stage.start_nodes(*stage.machines)
    stage.say("three nodes are up")
    refusal = stage.command("start", str(stage.local / "ledger"))
    expect("does not share" in refusal.get("error", ""), f"A folder that is not shared was not refused: {refusal}")
    stage.say("a folder that they do not share is refused")
    stage.start_front_ends(stage.head, stage.west)
    stage.load = Load([stage.head.address, stage.west.address], stage.token)
    stage.expect_traffic(stage.head, stage.west)
    if stage.shard_nodes() != (everywhere := {"head", "east", "west"}):
        stage.say("a shard was too slow to start, and its node is shunned; a roll-over places them all anew")
        stage.command("roll-over", LEDGER)
        stage.expect_traffic(stage.head, stage.west)
    expect(stage.shard_nodes() == everywhere, f"The shards are on {stage.shard_nodes()}.")
    expect(stage.nicenesses() == {os.nice(0)}, f"The actors have the nicenesses {stage.nicenesses()}.")
    stage.say("two front ends take load, and every node has a shard")
    return stage.load


def lose_workers(stage: Stage) -> None:
    stage.east.pull_the_plug()
    stage.say("east is killed")
    stage.until("east's shards to move", lambda: stage.shard_nodes() == {"head", "west"})
    stage.expect_traffic(stage.head, stage.west)
    stage.west.cut_off()
    stage.say("its shards have moved; west is cut off")
    stage.until("west's shards to move", lambda: stage.shard_nodes() == {"head"})
    stage.expect_traffic(stage.head)
    stage.west.reconnect()
    stage.say("its shards have moved; west returns")
    stage.expect_traffic(stage.head, stage.west)


def maintain(stage: Stage) -> None:
    stage.start_nodes(stage.east)
    resharded = stage.command("reshard", LEDGER, "--learner-shards=3")
    expect(len(resharded.get("shards", ())) == 5, f"The reshard failed: {resharded}")
    stage.expect_traffic(stage.head, stage.west)
    stage.say("east is back, and the engine is resharded")
    stage.head.run("sh", "-c", f"kill -9 {resharded['pid']:d}").check_returncode()
    stage.until("a new coordinator", lambda: stage.command("status", LEDGER).get("pid") not in (None, resharded["pid"]))
    stage.expect_traffic(stage.head, stage.west)
    stage.say("the coordinator was killed, and has restarted")
    rolled = stage.command("roll-over", LEDGER)
    expect(rolled.get("state") == "running", f"The roll-over failed: {rolled}")
    stage.expect_traffic(stage.head, stage.west)
    stage.say("the engine has rolled over")


def erase_during_a_long_cut(stage: Stage) -> None:
    def holding_old_snapshots() -> set[str]:
        return {it.name for it in stage.machines if any(it.disk.glob("snapshots/*/snapshots/0-*"))}

    expect(holding_old_snapshots() == {"head", "east", "west"}, "Not every node has snapshots to erase.")
    stage.west.cut_off()
    ends = time.monotonic() + _LONG_CUT_SECONDS
    stage.say("west is cut off for longer than Ray waits, and a learner is erased")
    path = "/v1/learners/somebody"
    stage.until("the erasure", lambda: ask(stage.head.address, stage.admin_token, path, method="DELETE"))
    expect(holding_old_snapshots() == {"west"}, f"Old snapshots are on {holding_old_snapshots()}.")
    stage.expect_traffic(stage.head)
    stage.say("the nodes within reach have dropped their snapshots")
    time.sleep(max(ends - time.monotonic(), 0))
    stage.west.pull_the_plug()
    stage.start_nodes(stage.west)
    stage.until("west to drop its snapshots", lambda: not holding_old_snapshots())
    stage.say("west has restarted, and dropped its own")


def lose_the_head(stage: Stage) -> None:
    stage.head.pull_the_plug()
    stage.say("the head is lost; the cluster is restarted")
    for machine in (stage.east, stage.west):
        machine.pull_the_plug()
    stage.start_nodes(*stage.machines)
    stage.start_front_ends(stage.head)
    stage.expect_traffic(stage.head)


def audit(stage: Stage, load: Load) -> None:
    load.stop()
    expect(not load.failure, f"A game failed: {load.failure!r}")
    expect(stage.command("stop", LEDGER) == {"stopped": True}, "The engine did not stop cleanly.")
    rows = eloledger.sql(LEDGER, "SELECT learner_id, attempt_id, learner_rating_after FROM attempts").to_pylist()
    held = {(row["learner_id"], row["attempt_id"]): row["learner_rating_after"] for row in rows}
    expect(len(held) == len(rows), "An attempt is in the ledger twice.")
    expect(load.acknowledged.items() <= held.items(), "An acknowledged attempt is lost, or has another result.")
    replayed = eloledger.replay(LEDGER)
    expect(replayed.ok and replayed.attempts == len(rows), f"Replay does not agree: {replayed}")
    stage.say(f"each is in the ledger once, and replay agrees with all {len(rows):,} rows")


def drill(folder: Path, small: bool) -> None:
    with seaweed(folder / "s3", HUB) as keys:
        os.environ.update(keys)
        stage = Stage(folder)
        load = set_up(stage)
        lose_workers(stage)
        if not small:
            maintain(stage)
            erase_during_a_long_cut(stage)
        lose_the_head(stage)
        audit(stage, load)


def main() -> None:
    parser = argparse.ArgumentParser("python -m deploy.drill", description=__doc__)
    parser.add_argument("--small", action="store_true", help="leave out the reshard, roll-over, erasure and long cut")
    small = parser.parse_args().small
    if os.geteuid() or not all(map(shutil.which, TOOLS)):
        parser.error(f"this needs root, and on the PATH: {', '.join(TOOLS)}")
    leave_the_host(["-m", "deploy.drill", *sys.argv[1:]])
    for name in [name for name in os.environ if name.upper().startswith(("AWS_", "RAY_")) or "PROXY" in name.upper()]:
        del os.environ[name]
    folder = Path(tempfile.mkdtemp(prefix="drill", dir="/tmp"))  # Ray's socket paths must be short.
    try:
        drill(folder, small)
    except DrillError as error:
        sys.exit(f"FAILED. {error} The logs are in {folder}.")
    shutil.rmtree(folder, ignore_errors=True)
    print("Passed.")


main()
