"""Fits one skill's BKT parameters by expectation-maximisation, keeping guess + slip and learn + forget below 1.

Learners whose answers begin alike share those steps: the traces are merged into a tree of prefixes, and both passes
run over its nodes. That is exact, because smoothing is linear in the number of learners who pass through a node.
"""

import math
from typing import NamedTuple

import numpy as np

from eloledger_model.compiled import formula, kernel
from eloledger_model.mastery.bkt_steps import (
    EXAMPLE,
    Belief,
    Parameters,
    first_belief,
    observed,
    p_correct,
    practised,
)
from eloledger_model.state import Array, record

NODE = record(parent="i4", passing="i4", ending="i4", correct="?", padding=("u1", 3))
"""One answer after one prefix, with how many traces pass through it and how many end there. Node 0 is the root."""

_WORK = record(known="f8", unknown="f8", known_next="f8", unknown_next="f8")
"""The belief given the answers up to a node, and how many traces are in each state at its children, given all."""

MOST_ROUNDS = 200
LEAST_GAIN = 1e-3
LEAST_GAIN_AN_ANSWER = 2e-7
"""A run ends when a round gains less log-likelihood than these two allow together."""
EXAMPLE_WEIGHT = 2.0
"""Each rate is pulled towards the example's as if by this many observations, which keeps it off 0 and 1."""
LEAST_MARGIN = 0.01
"""By which those two sums stay below 1."""


class Tally(NamedTuple):
    """The expected times that something happened, and that it could have but did not."""

    yes: float
    no: float


class Tallies(NamedTuple):
    prior: Tally
    learn: Tally
    guess: Tally
    slip: Tally
    forget: Tally


@kernel
def best_fit(correct: Array, starts: Array, beginnings: Array) -> Parameters:
    """Runs EM from each row of `beginnings`. A run that begins without forgetting stays without."""
    nodes = _prefix_tree(correct, starts)
    work = np.empty(len(nodes), _WORK)
    least_gain = LEAST_GAIN + LEAST_GAIN_AN_ANSWER * len(correct)
    best, best_likelihood = EXAMPLE, -math.inf
    for row in beginnings:
        skill = Parameters(row[0], row[1], row[2], row[3], row[4])
        for _ in range(MOST_ROUNDS):
            _filter(nodes, work, skill)
            tallies = _smooth(nodes, work, skill)
            before, skill = skill, _maximised(tallies, skill)
            if _expected_likelihood(tallies, skill) - _expected_likelihood(tallies, before) < least_gain:
                break
        _filter(nodes, work, skill)
        likelihood = _likelihood(nodes, work, skill)
        if likelihood > best_likelihood:
            best, best_likelihood = skill, likelihood
    return best


@formula
def _prefix_tree(correct: Array, starts: Array) -> Array:
    """Built a depth at a time, so that neighbouring nodes do not wait for each other's results."""
    nodes, children = np.zeros(len(correct) + 1, NODE), np.zeros((len(correct) + 1, 2), np.int32)
    alive, at = np.arange(len(starts) - 1), np.zeros(len(starts) - 1, np.int64)
    node_count, alive_count, depth = 1, len(alive), 0
    while alive_count:
        going_on = 0
        for place in range(alive_count):
            trace = alive[place]
            step, parent = starts[trace] + depth, at[trace]
            answer = 1 if correct[step] else 0
            if not children[parent, answer]:
                children[parent, answer] = node_count
                nodes[node_count].parent, nodes[node_count].correct = parent, correct[step]
                node_count += 1
            at[trace] = children[parent, answer]
            nodes[at[trace]].passing += 1
            if step + 1 == starts[trace + 1]:
                nodes[at[trace]].ending += 1
            else:
                alive[going_on] = trace
                going_on += 1
        alive_count, depth = going_on, depth + 1
    return nodes[:node_count]


@formula
def _belief_before(parent: int, work: Array, skill: Parameters) -> Belief:
    return practised(Belief(work[parent].known, work[parent].unknown), skill) if parent else first_belief(skill)


@formula
def _filter(nodes: Array, work: Array, skill: Parameters) -> None:
    work[0].known_next = work[0].unknown_next = 0.0
    for index in range(1, len(nodes)):
        node, here = nodes[index], work[index]
        here.known, here.unknown = observed(_belief_before(node.parent, work, skill), node.correct, skill)
        here.known_next = here.unknown_next = 0.0


@formula
def _smooth(nodes: Array, work: Array, skill: Parameters) -> Tallies:
    kept = learned = forgot = stayed = known_right = known_all = unknown_right = unknown_all = 0.0
    for index in range(len(nodes) - 1, 0, -1):
        node, here = nodes[index], work[index]
        ahead = practised(Belief(here.known, here.unknown), skill)
        into_known, into_unknown = here.known_next / ahead.known, here.unknown_next / ahead.unknown
        keeping, forgetting = here.known * (1 - skill.forget) * into_known, here.known * skill.forget * into_unknown
        learning, staying = here.unknown * skill.learn * into_known, here.unknown * (1 - skill.learn) * into_unknown
        known = keeping + forgetting + node.ending * here.known
        unknown = learning + staying + node.ending * here.unknown
        work[node.parent].known_next += known
        work[node.parent].unknown_next += unknown
        kept, forgot, learned, stayed = kept + keeping, forgot + forgetting, learned + learning, stayed + staying
        known_right, known_all = known_right + known * node.correct, known_all + known
        unknown_right, unknown_all = unknown_right + unknown * node.correct, unknown_all + unknown
    return Tallies(
        _pulled(work[0].known_next, work[0].unknown_next, EXAMPLE.prior),
        _pulled(learned, stayed, EXAMPLE.learn),
        _pulled(unknown_right, unknown_all - unknown_right, EXAMPLE.guess),
        _pulled(known_all - known_right, known_right, EXAMPLE.slip),
        _pulled(forgot, kept, 0.01),
    )


@formula
def _pulled(yes: float, no: float, towards: float) -> Tally:
    return Tally(yes + EXAMPLE_WEIGHT * towards, no + EXAMPLE_WEIGHT * (1 - towards))


@formula
def _rate(tally: Tally) -> float:
    return tally.yes / (tally.yes + tally.no)


@formula
def _maximised(tallies: Tallies, before: Parameters) -> Parameters:
    guess, slip = _short_of_one(tallies.guess, tallies.slip)
    learn, forget = _short_of_one(tallies.learn, tallies.forget) if before.forget else (_rate(tallies.learn), 0.0)
    return Parameters(_rate(tallies.prior), learn, guess, slip, forget)


@formula
def _short_of_one(gain: Tally, loss: Tally) -> tuple[float, float]:
    """The rates of a good outcome without the skill, and of a bad one with it."""
    if _rate(gain) + _rate(loss) <= 1 - LEAST_MARGIN:
        return _rate(gain), _rate(loss)
    # Past the edge, having the skill would do harm. So both states share one rate, a margin apart.
    good = _rate(Tally(gain.yes + loss.no, gain.no + loss.yes))
    return (1 - LEAST_MARGIN) * good, (1 - LEAST_MARGIN) * (1 - good)


@formula
def _expected_likelihood(tallies: Tallies, skill: Parameters) -> float:
    """EM's Q function. What a round gains in it, the log-likelihood gains at least."""
    total = 0.0
    for index in range(len(skill) if skill.forget else len(skill) - 1):
        total += tallies[index].yes * math.log(skill[index]) + tallies[index].no * math.log1p(-skill[index])
    return total


@formula
def _likelihood(nodes: Array, work: Array, skill: Parameters) -> float:
    total = 0.0
    for node in nodes[1:]:
        chance = p_correct(_belief_before(node.parent, work, skill), skill)
        total += node.passing * math.log(chance if node.correct else 1 - chance)
    return total
