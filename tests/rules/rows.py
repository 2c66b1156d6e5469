"""Rows with a little of everything that a rule reads, and a way to rate them."""

import math
import random

import pyarrow as pa

from eloledger_model.ratings import Ratings
from eloledger_model.state import Step


def varied_rows(count, seed=0, versions=1):
    draw = random.Random(seed)
    items = [
        (f"i{n}", draw.choice([["add"], ["add", "sub"], ["sub"], []]), draw.choice([None, 2, 4])) for n in range(8)
    ]
    rows = []
    for number in range(count):
        learner, (item_id, skill_ids, option_count) = draw.randrange(6), draw.choice(items)
        rows.append({
            "learner_id": f"l{learner}",
            "item_id": item_id,
            "skill_ids": skill_ids,
            "option_count": option_count,
            "scale": draw.choice(["sums", "sums", "logic", None]),
            "correct": draw.random() < [0.0, 0.5, 0.9, 0.9, 0.95, 0.95][learner],
            "response_time_ms": draw.choice([None, 100.0, 2e4, 25e3, *(draw.uniform(0, 2e4) for _ in range(20))]),
            "time_limit_ms": draw.choice([None, *[20_000.0] * 5]),
            "discrimination": draw.choice([1.0, 1.5]),
            "untimed": draw.random() < 0.05,
            "hint_used": draw.random() < 0.02,
            "gave_up": draw.random() < 0.02,
            "selection": draw.choice([None, "band", "band", "nearest", "probe"]),
            "rule_version": number * versions // count,
        })  # fmt: skip
    return rows


def rated(rows, *versions):
    """What the kernels make of each row."""
    ratings = Ratings(versions)
    steps = ratings.rate(ratings.answers(pa.RecordBatch.from_pylist(rows)))
    return [Step(*(None if math.isnan(value) else value for value in step)) for step in steps.T.tolist()]
