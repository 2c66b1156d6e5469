"""Finds rows that only repeat their learner's previous answer, and so hand it to any model that looks back.

Some exports write an answer once for each of its skills. Where times are given, a repeat has the same item and time as
the row before. Where they are not, it shows as a pair of skills whose second always has the outcome of the first.
"""

import numpy as np
import pyarrow as pa

from eloledger_model.mastery.practice import Practice, grouped

MOST_DIFFERING = 0.01
"""Of the times that one skill follows the other: the share with another outcome, for the pair to count as a leak."""
FEWEST_EXPECTED = 20
"""How often the outcomes would have differed by chance, for their agreement to mean anything."""


def leaking_rows(rows: pa.RecordBatch) -> int:
    practice = Practice.of(pa.table(rows))
    order, _ = grouped(practice.learner.codes, len(practice.learner.ids))
    follows = np.diff(practice.learner.codes[order]) == 0
    before, after = order[:-1][follows], order[1:][follows]
    agrees = practice.correct[before] == practice.correct[after]
    same_item = practice.item.codes[before] == practice.item.codes[after]

    skill = practice.skill.codes[np.searchsorted(practice.tag_rows, np.arange(len(practice)))].astype(np.int64)
    pair = np.unique(skill[before] << 32 | skill[after] << 1 | same_item, return_inverse=True)[1]
    count, differing, right = (np.bincount(pair, weights) for weights in (None, ~agrees, practice.correct[after]))
    by_chance = 2 * right * (1 - right / count)
    leaks = (by_chance >= FEWEST_EXPECTED) & (differing <= MOST_DIFFERING * count) & (differing <= by_chance / 10)

    same_moment = same_item & (practice.time_us[before] == practice.time_us[after])
    return int((agrees & (leaks[pair] | same_moment)).sum())
