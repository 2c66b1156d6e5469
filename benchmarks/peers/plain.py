"""The `classic` rule and its replay in plain Python, as tight as they can readably be."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

TOTALS = "SELECT count(*), sum(learner_rating_after) FROM attempts"

_POINTS = 400 / math.log(10)
_K = [min(max(11.25 / max(earlier, 1), 0.075), 0.75) * _POINTS for earlier in range(151)]
_INPUTS = ["learner_id", "item_id", "correct", "response_time_ms", "time_limit_ms"]


def classic(learner: list, item: list, correct: int, time_ms: float, limit_ms: float) -> tuple:
    """Moves two [rating, attempts] pairs. Returns the score, the rating and difficulty before and after, and K."""
    (rating, of_learner), (difficulty, of_item) = learner, item
    left_ms = limit_ms - time_ms if time_ms < limit_ms else 0.0
    score_ms = left_ms if correct else -left_ms
    surprise = (score_ms / limit_ms + 1) / 2 - 1 / (1 + 10 ** ((difficulty - rating) / 400))
    k = _K[of_learner if of_learner < 150 else 150]
    learner[0] = rating_after = rating + k * surprise
    item[0] = difficulty_after = difficulty - _K[of_item if of_item < 150 else 150] * surprise
    learner[1], item[1] = of_learner + 1, of_item + 1
    return score_ms / 1000, rating, rating_after, difficulty, difficulty_after, k


class Ratings:
    def __init__(self) -> None:
        self.learners, self.items = (defaultdict(lambda: [1500.0, 0]) for _ in range(2))

    def rate(self, rows: list[tuple]) -> Iterator[tuple]:
        """The rows have the workload's columns."""
        learners, items = self.learners, self.items
        return (classic(learners[row[1]], items[row[2]], row[3], row[6], row[7]) for row in rows)


def replay(ledger: Path) -> int:
    """Counts the rows whose stored rating or difficulty is off. It checks no hash and no other number."""
    ratings, wrong = Ratings(), 0
    learners, items = ratings.learners, ratings.items
    for segment in sorted((ledger / "segments").iterdir()):
        columns = pq.read_table(segment, columns=[*_INPUTS, "learner_rating_after", "item_difficulty_after"])
        for learner, item, correct, time_ms, limit_ms, rating, difficulty in zip(
            *columns.to_pydict().values(), strict=True
        ):
            step = classic(learners[learner], items[item], correct, time_ms, limit_ms)
            wrong += abs(step[2] - rating) > 1e-6 or abs(step[4] - difficulty) > 1e-6
    return wrong
