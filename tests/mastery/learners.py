"""Simulated learners who follow each model exactly, with parameters that the tests know."""

import numpy as np
import pyarrow as pa
from scipy.special import expit

from eloledger_model import mastery
from eloledger_model.mastery.base import Effort
from eloledger_model.mastery.practice import Practice


def attempts(learners, items, correct, skills=None, days=None):
    """Arrays of any one shape are read row by row. A skill is an id or a list of them."""
    learners, items, correct = (np.ravel(each) for each in np.broadcast_arrays(learners, items, correct))
    columns = {
        "attempt_id": np.arange(len(correct)).astype(str),
        "learner_id": learners.astype(str),
        "item_id": items.astype(str),
        "correct": correct.astype(bool),
    }
    if skills is not None:
        lists = [each if isinstance(each, list | None) else [str(each)] for each in skills]
        columns["skill_ids"] = pa.array(lists, pa.list_(pa.string()))
    if days is not None:
        columns["timestamp"] = pa.array((np.ravel(days) * 86_400e6).astype(np.int64), pa.timestamp("us", "UTC"))
    return pa.table(columns)


def fitted(name, table, **effort):
    return mastery.fit(name, Practice.of(table), Effort(**effort))


def bkt_answers(random, learners, steps, prior, learn, guess, slip, forget=0.0):
    known, answers = random.random(learners) < prior, []
    for _ in range(steps):
        answers.append(random.random(learners) < np.where(known, 1 - slip, guess))
        known = random.random(learners) < np.where(known, 1 - forget, learn)
    return np.transpose(answers)


def in_one_skill(answers, skill="s"):
    return attempts(np.arange(len(answers))[:, None], skill, answers, [skill] * np.size(answers))


def irt_answers(random, abilities, a, b, c):
    return random.random((len(abilities), len(b))) < c + (1 - c) * expit(a * (abilities[:, None] - b))


def classroom(seed=0, learners=30, count=600):
    """Interleaved learners, with attempts that have no skill, one, or two."""
    random = np.random.default_rng(seed)
    learner, item = random.integers(learners, size=count), random.integers(8, size=count)
    skills = [None, ["add"], ["add"], ["take"], ["take"], ["add", "take"], ["a (10^n)"], ["a (10^n)", "add"]]
    correct = random.random(count) < expit(random.normal(size=learners)[learner] + np.linspace(-1, 2, count) - item / 8)
    return attempts(learner, item, correct, [skills[each] for each in item], 20_000 + np.arange(count) / 20)
