"""Bayesian Knowledge Tracing, with or without forgetting. A correct answer is always evidence of mastery."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from eloledger_model.compiled import kernel
from eloledger_model.mastery.base import Effort, Model
from eloledger_model.mastery.bkt_em import best_fit
from eloledger_model.mastery.bkt_steps import EXAMPLE, Parameters, first_belief, observed, p_correct, practised
from eloledger_model.mastery.practice import Practice
from eloledger_model.state import Array

FEWEST_ATTEMPTS = 30
"""A skill with fewer keeps the example's parameters."""

_STEPS_A_JOB = 250_000
_LOWEST_BEGINNING = Parameters(prior=0.05, learn=0.01, guess=0.02, slip=0.02, forget=0.005)
_HIGHEST_BEGINNING = Parameters(prior=0.95, learn=0.4, guess=0.5, slip=0.35, forget=0.2)


class Job(NamedTuple):
    """Some whole skills, and nothing about who answered."""

    correct: Array
    trace_starts: Array
    skill_starts: Array
    """Positions in `trace_starts`."""
    beginnings: Array


class Bkt(Model):
    @classmethod
    def fit(cls, name: str, practice: Practice, effort: Effort) -> Self:
        traces = practice.traces
        skill_starts = np.searchsorted(traces.skill, np.arange(len(practice.skill.ids) + 1))
        steps = traces.starts[skill_starts]
        beginnings = _beginnings(effort, forgets=name == "bkt-forget")
        firsts = np.unique(steps[:-1] // _STEPS_A_JOB, return_index=True)[1]
        jobs = [
            Job(
                traces.correct[steps[first] : steps[end]],
                traces.starts[skill_starts[first] : skill_starts[end] + 1] - steps[first],
                skill_starts[first : end + 1] - skill_starts[first],
                beginnings,
            )
            for first, end in pairwise([*firsts, len(practice.skill.ids)])
        ]
        fitted = np.concatenate(list(effort.spread(fit_skills, jobs)))
        columns = {"skill_id": practice.skill.ids, **dict(zip(Parameters._fields, fitted.T, strict=True))}
        attempts = np.diff(steps)
        return cls(name, {"skills": pa.table({**columns, "attempts": attempts, "fitted": attempts >= FEWEST_ATTEMPTS})})

    def predict(self, practice: Practice) -> Array:
        return practice.mean_by_attempt(self._follow(practice)[0])

    def mastery(self, practice: Practice) -> pa.Table:
        _, known, chances = self._follow(practice)
        return practice.summary(mastery=known, p_correct=chances)

    def _follow(self, practice: Practice) -> tuple[Array, Array, Array]:
        fitted, traces = self.tables["skills"], practice.traces
        skills = [practice.skill.lookup(fitted["skill_id"], fitted[name], it) for name, it in EXAMPLE._asdict().items()]
        return _follow(traces.correct, traces.starts, traces.skill, np.column_stack(skills))


def fit_skills(job: Job) -> Array:
    """A row of parameters for each skill."""
    fitted = np.tile(EXAMPLE, (len(job.skill_starts) - 1, 1))
    for skill in np.flatnonzero(np.diff(job.trace_starts[job.skill_starts]) >= FEWEST_ATTEMPTS):
        starts = job.trace_starts[job.skill_starts[skill] : job.skill_starts[skill + 1] + 1]
        # Copies, because arrays from another process are read-only, and would be compiled for anew.
        fitted[skill] = best_fit(job.correct[starts[0] : starts[-1]].copy(), starts - starts[0], job.beginnings.copy())
    return fitted


def _beginnings(effort: Effort, forgets: bool) -> Array:
    """The example, and then random points. All skills share them, so that no skill's fit depends on another."""
    shape = effort.restarts, len(EXAMPLE)
    points = np.random.default_rng(effort.seed).uniform(_LOWEST_BEGINNING, _HIGHEST_BEGINNING, shape)
    points[0] = EXAMPLE._replace(forget=0.05)
    points[:, -1] *= forgets
    return points


@kernel
def _follow(correct: Array, starts: Array, skill_of_trace: Array, skills: Array) -> tuple[Array, Array, Array]:
    """The chance of success before each step; and after each trace, its mastery and its next chance of success."""
    chances, known, next_chances = np.empty(len(correct)), np.empty(len(starts) - 1), np.empty(len(starts) - 1)
    for trace in range(len(starts) - 1):
        row = skills[skill_of_trace[trace]]
        skill = Parameters(row[0], row[1], row[2], row[3], row[4])
        belief = first_belief(skill)
        for step in range(starts[trace], starts[trace + 1]):
            chances[step] = p_correct(belief, skill)
            belief = practised(observed(belief, correct[step], skill), skill)
        known[trace], next_chances[trace] = min(belief.known, 1.0), p_correct(belief, skill)
    return chances, known, next_chances
