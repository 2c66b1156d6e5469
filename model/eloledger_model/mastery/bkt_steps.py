"""The equations of Bayesian Knowledge Tracing (Corbett & Anderson 1995), shared by fitting and prediction."""

from typing import NamedTuple

from eloledger_model.compiled import formula


class Parameters(NamedTuple):
    prior: float  # P(L0)
    learn: float  # P(T)
    guess: float  # P(G)
    slip: float  # P(S)
    forget: float


EXAMPLE = Parameters(prior=0.36, learn=0.1, guess=0.3, slip=0.05, forget=0.0)
"""From Baker et al. 2008, by way of van de Sande 2013."""


class Belief(NamedTuple):
    """The two sum to 1. Both are kept because `1 - known` rounds to 0 after a run of correct answers, for good."""

    known: float
    unknown: float


_LEAST_DOUBT = 1e-100


@formula
def first_belief(skill: Parameters) -> Belief:
    return Belief(skill.prior, 1 - skill.prior)


@formula
def p_correct(belief: Belief, skill: Parameters) -> float:
    return belief.unknown * skill.guess + belief.known * (1 - skill.slip)


@formula
def observed(belief: Belief, correct: bool, skill: Parameters) -> Belief:
    """Bayes' rule."""
    known = belief.known * (1 - skill.slip if correct else skill.slip)
    unknown = belief.unknown * (skill.guess if correct else 1 - skill.guess)
    scale = 1 / (known + unknown)
    return Belief(known * scale, max(unknown * scale, _LEAST_DOUBT))


@formula
def practised(belief: Belief, skill: Parameters) -> Belief:
    """The chance to learn, or to forget, that follows every answer."""
    return Belief(
        belief.known * (1 - skill.forget) + belief.unknown * skill.learn,
        belief.known * skill.forget + belief.unknown * (1 - skill.learn),
    )
