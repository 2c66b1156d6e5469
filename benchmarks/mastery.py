"""Measures the mastery models, a part at a time.

    python benchmarks/mastery.py accuracy DATA [--split NAME] [--model NAME]    AUC and log loss on held-out learners
    python benchmarks/mastery.py chess DATA                                     IRT ability against tournament Elo
    python benchmarks/mastery.py anki DATA                                      hlr against a constant and Leitner
    python benchmarks/mastery.py pybkt DATA PYTHON                              BKT beside pyBKT's C++ build
    python benchmarks/mastery.py scale FOLDER [--attempts N] [--model NAME]     `eloledger mastery`, from a cold process

DATA holds the public logs that docs/mastery.md credits. A missing FOLDER is built. PYTHON is made like this:

    python -m venv pybkt && pybkt/bin/pip install 'numpy==2.2.*' 'scikit-learn==1.5.*' 'pandas<3' \\
        requests setuptools wheel pybind11
    pybkt/bin/pip install --no-binary pyBKT --no-build-isolation pyBKT==1.4.3
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from harness import command
from workload import BATCH_ROWS, ids

import eloledger
from eloledger.files import read_attempts
from eloledger_model.mastery import MODELS
from eloledger_model.mastery.half_life import FLOOR, LONGEST_DAYS, SHORTEST_DAYS, Reviews
from eloledger_model.mastery.practice import Practice
from eloledger_model.metrics import auc, log_loss

SPLITS = {
    "assistments09-clean": "preprocessed_data_{}.csv",
    "assistments09-piech": "builder_{}.csv",
    "assistments17": "assistment_challenge_{}.csv",
}

data_argument = click.argument("data", type=click.Path(exists=True, path_type=Path))


@click.group(help="\b\n" + __doc__.replace("\n\n", "\n\n\b\n"))
def main() -> None:
    pass


def read_split(data: Path, split: str) -> list[pa.Table]:
    return [read_attempts(data / split / SPLITS[split].format(part)).table() for part in ("train", "test")]


def scores(correct: np.ndarray, chances: np.ndarray) -> str:
    return f"AUC {auc(correct, chances):.4f}  log loss {log_loss(correct, chances):.4f}"


@main.command()
@data_argument
@click.option("--split", "splits", type=click.Choice(list(SPLITS)), multiple=True, default=list(SPLITS))
@click.option("--model", "models", type=click.Choice(MODELS), multiple=True, default=sorted({*MODELS} - {"hlr"}))
def accuracy(data: Path, splits: list[str], models: list[str]) -> None:
    for split in splits:
        train, test = read_split(data, split)
        for name in models:
            chances = eloledger.fit(name, train).predict(test)["p_correct"].to_numpy()
            print(f"{split:<20} {name:<11} {scores(test['correct'].to_numpy(), chances)}", flush=True)


@main.command()
@data_argument
def chess(data: Path) -> None:
    wide = np.loadtxt(data / "chess" / "amsterdam-chess.csv", delimiter=",", skiprows=1)
    elo, answers, seconds = wide[:, 0], wide[:, 1:41], wide[:, 41:]
    players, items = np.nonzero(answers != 9)
    right, taken = answers[players, items], seconds[players, items]
    table = pa.table({"learner_id": players, "item_id": items, "correct": right == 1})
    met, timed = np.unique(players), taken != 10_000
    hshs = (30 - np.minimum(taken, 30)) * (2 * right - 1)
    measures = {name: eloledger.fit(name, table).abilities(table)["ability"] for name in MODELS if "irt" in name}
    measures["HSHS score"] = np.bincount(players, hshs * timed)[met] / np.bincount(players, timed)[met]
    measures["share correct"] = np.bincount(players, right)[met] / np.bincount(players)[met]
    rated = elo[met] != 0
    for name, values in measures.items():
        print(
            f"{name:<14} r = {np.corrcoef(np.asarray(values)[rated], elo[met][rated])[0, 1]:.3f}, {rated.sum()} players"
        )


@main.command()
@data_argument
def anki(data: Path) -> None:
    """There is one learner, so the last fifth of the log is held out. A card's first showing is not a review."""
    table = read_attempts(data / "anki" / "reviews.csv", learner_id="1").table()
    practice, first_held_out = Practice.of(table).with_items_for_missing_skills(), len(table) * 4 // 5
    steps, rows = Reviews.of(practice), practice.traces.rows
    reviews = ~np.isnan(steps.lag_days)
    trained, tested = reviews & (rows < first_held_out), reviews & (rows >= first_held_out)
    leitner = np.exp2(-steps.lag_days / np.clip(np.exp2(steps.right - steps.wrong), SHORTEST_DAYS, LONGEST_DAYS))
    line = np.polynomial.Polynomial.fit(leitner[trained], steps.correct[trained], 1)
    forecasts = {
        "hlr": eloledger.fit("hlr", table[:first_held_out]).predict(table)["p_correct"].to_numpy()[rows],
        "constant": np.full(len(rows), steps.correct[trained].mean()),
        "Leitner": np.clip(leitner, FLOOR, 1 - FLOOR),
        "Leitner, rescaled": np.clip(line(leitner), FLOOR, 1 - FLOOR),
    }
    for name, chances in forecasts.items():
        print(f"{name:<18} {scores(steps.correct[tested], chances[tested])}  {tested.sum():,} reviews")


@main.command()
@data_argument
@click.argument("python", type=click.Path(exists=True))
@click.option("--restarts", default=5)
def pybkt(data: Path, python: str, restarts: int) -> None:
    """Each is timed from a table in memory to a fitted model, and may use every core."""
    peer = Path(__file__).parent / "peers" / "pybkt_fit.py"
    for split in ("assistments09-piech", "assistments09-clean"):
        train, test = read_split(data, split)
        eloledger.fit("bkt", train[:5000])  # Loads the kernels.
        known = pc.is_in(pc.list_flatten(test["skill_ids"]), pc.list_flatten(train["skill_ids"])).to_numpy()
        with tempfile.TemporaryDirectory() as folder:
            for part, table in (("train", train), ("test", test)):
                pyarrow.csv.write_csv(for_pybkt(table), Path(folder, f"{part}.csv"))
            for name in ("bkt", "bkt-forget"):
                started = time.perf_counter()
                model = eloledger.fit(name, train, restarts=restarts)
                our_seconds, ours = time.perf_counter() - started, model.predict(test)["p_correct"].to_numpy()
                printed = subprocess.check_output([python, "-I", peer, folder, name, str(restarts)])
                their_seconds, theirs = float(printed.split()[-1]), np.load(Path(folder, "predicted.npy"))
                both = known & np.isfinite(theirs)  # pyBKT is not marked down for the rows that it cannot predict.
                correct = test["correct"].to_numpy()[both]
                print(f"{split}, {name}, {both.sum():,} of {len(test):,} rows: {their_seconds / our_seconds:.1f}×")
                print(f"  eloledger {our_seconds:6.2f} s  {scores(correct, ours[both])}")
                print(f"  pyBKT     {their_seconds:6.2f} s  {scores(correct, theirs[both])}", flush=True)


def for_pybkt(table: pa.Table) -> pa.Table:
    columns = (
        np.arange(len(table)),
        table["learner_id"],
        pc.list_flatten(table["skill_ids"]),
        table["correct"].cast("i1"),
    )
    return pa.table(list(columns), ["order_id", "user_id", "skill_name", "correct"])


@main.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--attempts", default=10_000_000)
@click.option("--learners", default=20_000)
@click.option("--skills", default=100)
@click.option("--model", type=click.Choice(MODELS), default="bkt")
def scale(folder: Path, attempts: int, learners: int, skills: int, model: str) -> None:
    if not folder.exists():
        build(folder, attempts, learners, skills)
    seconds, cpu_seconds, peak_mb, output, _ = command("mastery", folder, "--model", model, "--json")
    done = json.loads(output)
    print(f"{model}: {done['attempts']:,} attempts to {done['rows']:,} rows in {seconds:.1f} s", end=" ")
    print(f"({cpu_seconds:.1f} s of CPU, {peak_mb / 1024:.1f} GB at most)")


def build(ledger: Path, attempts: int, learners: int, skills: int) -> None:
    """Each learner practises 20 skills, and learns them at a pace of their own. Items differ, which BKT ignores."""
    random = np.random.default_rng(0)
    learned_at, difficulties = random.exponential(0.4, (learners, skills)) - 0.1, random.normal(0, 0.5, skills * 20)
    with eloledger.open(ledger, runtime="local") as engine:
        for start in range(0, attempts, BATCH_ROWS):
            numbers = np.arange(start, min(start + BATCH_ROWS, attempts))
            learner = random.integers(learners, size=len(numbers))
            skill = (learner + random.integers(20, size=len(numbers))) % skills
            item = skill * 20 + random.integers(20, size=len(numbers))
            lead = np.where(numbers / attempts > learned_at[learner, skill], 2.0, -0.5) - difficulties[item]
            rows = {
                "attempt_id": ids("attempt", numbers),
                "learner_id": ids("learner", learner),
                "item_id": ids("item", item),
                "skill_ids": pa.ListArray.from_arrays(np.arange(len(numbers) + 1), ids("skill", skill)),
                "correct": random.logistic(size=len(numbers)) < lead,
                "timestamp": pa.array(1_750_000_000 + numbers * 2).cast(pa.timestamp("s", "UTC")),
            }
            engine.submit(pa.table(rows))


if __name__ == "__main__":
    main()
