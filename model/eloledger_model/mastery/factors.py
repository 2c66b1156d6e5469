"""Two logistic regressions, whose terms add up over an attempt's skills.

    AFM (Cen, Koedinger & Junker 2006):  ability + Σ easiness + practice · ln(1 + attempts so far)
    PFA (Pavlik, Cen & Koedinger 2009):  Σ easiness + success · ln(1 + right so far) + failure · ln(1 + wrong so far)

A skill's weights are the typical skill's plus its own, which shrink to nothing where there is little data. A fit keeps
its counts and its curvature, which stand in for the old attempts when it is updated with new ones.
"""

import functools
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import scipy.optimize
import scipy.sparse
from scipy.special import expit

from eloledger_model.mastery.base import Effort, Model
from eloledger_model.mastery.practice import Coded, Practice
from eloledger_model.state import Array

type Matrix = scipy.sparse.csr_array

TERMS = {"afm": ("easiness", "practice"), "pfa": ("easiness", "success", "failure")}

TYPICAL_SPREAD = 3.0
EASINESS_SPREAD = 1.0
SLOPE_SPREAD = 0.5
ABILITY_SPREAD = 1.0
"""The standard deviations of the priors, in logits."""


class Layout(NamedTuple):
    """The order of the weights: the typical skill's terms, then each skill's, then each learner's ability."""

    terms: tuple[str, ...]
    skills: pa.Array
    learners: pa.Array

    @property
    def first_learner(self) -> int:
        return len(self.terms) * (1 + len(self.skills))

    def prior_precision(self) -> Array:
        skill = [EASINESS_SPREAD] + [SLOPE_SPREAD] * (len(self.terms) - 1)
        typical, abilities = np.full(len(self.terms), TYPICAL_SPREAD), np.full(len(self.learners), ABILITY_SPREAD)
        spreads: Array = np.concatenate([typical, np.tile(skill, len(self.skills)), abilities])
        return spreads**-2.0

    def sharing(self) -> Matrix:
        """A matrix that adds the typical weights to each skill's own. Designs then need no columns for them."""
        size, own = self.first_learner + len(self.learners), np.arange(len(self.terms), self.first_learner)
        typical = scipy.sparse.csr_array((np.ones(len(own)), (own, own % len(self.terms))), (size, size))
        return typical + scipy.sparse.eye_array(size)


class Factors(Model):
    @classmethod
    def fit(cls, name: str, practice: Practice, effort: Effort) -> Self:
        ids, numbers, counts = pa.array([], pa.string()), np.zeros(0), np.zeros(0, np.int64)
        blank = {
            "typical": pa.table({term: [0.0] for term in TERMS[name]}),
            "skills": pa.table({"skill_id": ids, **dict.fromkeys(TERMS[name], numbers)}),
            "learners": pa.table({"learner_id": ids, "ability": numbers}),
            "counts": pa.table(dict.fromkeys(("trace", "right", "wrong"), counts)),
            "curvature": pa.table({"row": counts, "column": counts, "value": numbers}),
        }
        return cls(name, blank).updated(practice)

    def updated(self, practice: Practice) -> Self:
        """Takes in attempts that follow those it has seen, and comes close to a fit on all of them."""
        old = self._layout()
        layout = self._layout(practice)
        (right, wrong), counts = self._counts(layout, practice)
        before = [
            so_far + practice.traces.each_step(earlier)
            for so_far, earlier in zip(practice.traces.counts_before(), (right, wrong), strict=True)
        ]
        design = self._design(layout, practice, *before)

        moved = np.arange(old.first_learner + len(old.learners))
        moved[old.first_learner :] += layout.first_learner - old.first_learner
        row, column, value = (each.to_numpy() for each in self.tables["curvature"].columns)
        curvature = scipy.sparse.csr_array((value, (moved[row], moved[column])), (design.shape[1],) * 2)
        prior = scipy.sparse.diags_array(layout.prior_precision())
        centre = self._weights(layout)
        weights, gained = _most_likely(design, layout.sharing(), practice.correct, centre, curvature + prior)

        total = (curvature + gained).tocoo()
        kept = pa.table({"row": total.row.astype(np.int64), "column": total.col.astype(np.int64), "value": total.data})
        return type(self)(self.name, {**self._named(layout, weights), "counts": counts, "curvature": kept})

    def predict(self, practice: Practice) -> Array:
        layout = self._layout(practice)
        design = self._design(layout, practice, *practice.traces.counts_before())
        chances: Array = expit(design @ (layout.sharing() @ self._weights(layout)))
        return chances

    def mastery(self, practice: Practice) -> pa.Table:
        typical, skills, learners = (self.tables[name] for name in ("typical", "skills", "learners"))
        traces = practice.traces
        logits = practice.learner.lookup(learners["learner_id"], learners["ability"], 0.0)[traces.learner]
        for term, feature in zip(TERMS[self.name], self._features(*traces.totals()), strict=True):
            weights = practice.skill.lookup(skills["skill_id"], skills[term], typical[term][0].as_py())
            logits += weights[traces.skill] * feature
        return practice.summary(mastery=expit(logits), p_correct=expit(logits))

    def _features(self, right: Array, wrong: Array) -> list[Array]:
        counts = (right, wrong) if self.name == "pfa" else (right + wrong,)
        return [np.ones(len(right)), *map(np.log1p, counts)]

    def _layout(self, practice: Practice | None = None) -> Layout:
        """With room at the end of each list for whatever is new in `practice`."""
        skills, learners = self.tables["skills"]["skill_id"], self.tables["learners"]["learner_id"]
        if practice is not None:
            skills, learners = _extended(skills, practice.skill), _extended(learners, practice.learner)
        return Layout(TERMS[self.name], skills, learners)

    def _design(self, layout: Layout, practice: Practice, right: Array, wrong: Array) -> Matrix:
        traces, width = practice.traces, len(layout.terms)
        rows, shape = traces.rows, (len(practice), layout.first_learner + len(layout.learners))
        own = traces.each_step(width * (1 + practice.skill.among(layout.skills)[traces.skill]))
        design = scipy.sparse.csr_array(shape)
        for term, feature in enumerate(self._features(right, wrong)):
            design += scipy.sparse.csr_array((feature, (rows, own + term)), shape)
        if self.name == "afm":
            columns = layout.first_learner + practice.learner.among(layout.learners)[practice.learner.codes]
            design += scipy.sparse.csr_array((np.ones(len(practice)), (np.arange(len(practice)), columns)), shape)
        return design

    def _counts(self, layout: Layout, practice: Practice) -> tuple[Array, pa.Table]:
        """The right and wrong answers that each of these traces had before, and every trace's after."""
        traces, known = practice.traces, self.tables["counts"]
        learner = practice.learner.among(layout.learners)[traces.learner].astype(np.int64)
        keys = learner << 32 | practice.skill.among(layout.skills)[traces.skill]
        every, places = np.unique(np.concatenate([known["trace"].to_numpy(), keys]), return_inverse=True)
        old, new = np.split(places, [len(known)])
        counts = np.zeros((2, len(every)), np.int64)
        counts[:, old] = known["right"].to_numpy(), known["wrong"].to_numpy()
        before = counts[:, new]
        counts[:, new] += traces.totals()
        return before, pa.table({"trace": every, "right": counts[0], "wrong": counts[1]})

    def _weights(self, layout: Layout) -> Array:
        typical, skills = (
            np.column_stack([self.tables[name][term].to_numpy() for term in layout.terms])
            for name in ("typical", "skills")
        )
        weights = np.zeros(layout.first_learner + len(layout.learners))
        weights[: typical.size + skills.size] = np.vstack([typical, skills - typical]).ravel()
        weights[layout.first_learner :][: len(self.tables["learners"])] = self.tables["learners"]["ability"]
        return weights

    @staticmethod
    def _named(layout: Layout, weights: Array) -> dict[str, pa.Table]:
        typical, own = np.split(weights[: layout.first_learner].reshape(-1, len(layout.terms)), [1])
        return {
            "typical": pa.table(dict(zip(layout.terms, typical.T, strict=True))),
            "skills": pa.table({"skill_id": layout.skills, **dict(zip(layout.terms, (typical + own).T, strict=True))}),
            "learners": pa.table({"learner_id": layout.learners, "ability": weights[layout.first_learner :]}),
        }


def _extended(known: pa.ChunkedArray, met: Coded) -> pa.Array:
    return pa.concat_arrays([*known.chunks, met.ids.filter(met.among(known) < 0)])


def _most_likely(
    design: Matrix, sharing: Matrix, correct: Array, centre: Array, precision: Matrix
) -> tuple[Array, Matrix]:
    """The weights under a normal prior, by SciPy's Newton method, and the likelihood's curvature there."""
    transposed, signs, count = design.T.tocsr(), np.where(correct, 1.0, -1.0), len(correct)

    def curvature(weights: Array) -> Matrix:
        chances = expit(design @ (sharing @ weights))
        return sharing.T @ (transposed @ (scipy.sparse.diags_array(chances * (1 - chances)) @ design)) @ sharing

    # The solver works in units of roughly one standard error. It is given the mean loss, and not the total, because
    # it solves for each step more exactly when the gradient is small, and so needs far fewer.
    unit = (sharing.T @ transposed.power(2).sum(axis=1) / 4 + precision.diagonal()) ** -0.5
    scaling = scipy.sparse.diags_array(unit)

    def loss(moves: Array) -> tuple[float, Array]:
        change = unit * moves
        of_outcomes = np.maximum(expit(signs * (design @ (sharing @ (centre + change)))), 1e-300)
        pull, push = precision @ change, sharing.T @ (transposed @ (signs * (1 - of_outcomes)))
        return ((change * pull).sum() / 2 - np.log(of_outcomes).sum()) / count, unit * (pull - push) / count

    @functools.lru_cache(maxsize=1)
    def hessian(moves: bytes) -> Matrix:
        return scaling @ (curvature(centre + unit * np.frombuffer(moves)) + precision) @ scaling / count

    found = scipy.optimize.minimize(
        loss,
        np.zeros(len(centre)),
        jac=True,
        hessp=lambda moves, direction: hessian(moves.tobytes()) @ direction,
        method="trust-ncg",
        options={"gtol": 1e-3 / count, "initial_trust_radius": 3 * count**0.5, "max_trust_radius": 1e9, "maxiter": 100},
    )
    weights = centre + unit * found.x
    return weights, curvature(weights)
