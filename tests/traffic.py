"""Seeded attempts for tests."""

import numpy as np
import pyarrow as pa


def attempt(attempt_id="1", learner_id="ada", item_id="7x8", correct=True, **others):
    return {"attempt_id": attempt_id, "learner_id": learner_id, "item_id": item_id, "correct": correct, **others}


def attempts(count, *, learners=50, items=20, seed=0):
    """Timed and untimed, with and without skills and hints. Each seed has attempt ids of its own."""
    random = np.random.default_rng(seed)
    item = random.integers(0, items, count)
    return pa.table(
        {
            "attempt_id": [f"{seed}-{row}" for row in range(count)],
            "learner_id": [f"learner-{number}" for number in random.integers(0, learners, count)],
            "item_id": [f"item-{number}" for number in item],
            "correct": random.random(count) < 0.7,
            "skill_ids": pa.array([[f"skill-{n % 3}"] if n % 4 else None for n in item], pa.list_(pa.string())),
            "response_time_ms": pa.array(random.integers(300, 25_000, count) * 1.0, mask=random.random(count) < 0.1),
            "time_limit_ms": np.full(count, 20_000.0),
            "hint_used": random.random(count) < 0.05,
        }
    )
