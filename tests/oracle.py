"""The three rules in plain Python, sharing no code with the engine. A row is a dict with a ledger row's names.

oracle = Oracle("classic")
for row in rows:
    assert oracle.rate(row)["learner_rating_after"] == approx(row["learner_rating_after"])
"""

import math
import struct
from collections import defaultdict
from types import SimpleNamespace

LOGIT = 400 / math.log(10)
ELO = {"start_rating": 1500, "start_difficulty": 1500, "k_scale": 11.25 * LOGIT}
ELO |= {"k_min": 0.075 * LOGIT, "k_max": 0.75 * LOGIT}
STEADY = ELO | {"k_scale": 7.5 * LOGIT, "k_max": LOGIT, "speed_weight": 0.8, "rushed_ms": 300}
STEADY |= {"ability_error": 190, "ability_drift": 6, "skill_error": 125, "novelty": 175, "novelty_attempts": 2}
STEADY |= {"form_gain": 70, "form_decay": 0.3, "item_error": 400, "item_gain": 0.9}


def sigmoid(x):
    return (1 + math.tanh(x / 2)) / 2


def mean_score(lead):
    return lead / 3 if abs(lead) < 1e-3 else 1 / math.tanh(lead) - 1 / lead


def four_bytes(x):
    return struct.unpack("f", struct.pack("f", x))[0]


def between(low, x, high):
    return max(low, min(x, high))


def elo_error(error, k, information):
    return four_bytes(math.hypot((1 - k * information / LOGIT) * error, k * math.sqrt(information)))


def flatter(variance):
    return (1 + math.pi * variance / 8) ** -0.5


def with_guessing(lead, guess):
    """The chance of success, and the weight that the outcome gets."""
    chance = guess + (1 - guess) * sigmoid(lead)
    return chance, max(sigmoid(lead) / chance, 0.3)


def score_and_information(lead, variance, guess, won):
    chance, weight = with_guessing(flatter(variance) * lead, guess)
    weight *= flatter(variance)
    return weight * (won - chance), weight**2 * chance * (1 - chance)


class Oracle:
    def __init__(self, rule="steady", constants=None, rating_per="learner"):
        self.rating_per, self.learners, self.items = rating_per, {}, {}
        self.skills = defaultdict(lambda: SimpleNamespace(attempts=0, offset=0, variance=None))
        self.change_rule(rule, constants)

    def change_rule(self, rule, constants=None):
        self.rule, self.constants = rule, (STEADY if rule == "steady" else ELO) | dict(constants or {})

    def set_item(self, item_id, difficulty, error):
        self.items[item_id] = SimpleNamespace(difficulty=difficulty, error=error, attempts=0)

    def k(self, attempts):
        return between(self.constants["k_min"], self.constants["k_scale"] / (attempts or 1), self.constants["k_max"])

    def rate(self, row):
        """Returns the numbers that the ledger stores for this row."""
        skill_id = (row.get("skill_ids") or [None])[0]
        key = row["learner_id"], {"learner": None, "domain": row.get("scale"), "skill": skill_id}[self.rating_per]
        if key not in self.learners:
            rest = dict.fromkeys(("attempts", "form", "correction", "doubt", "haste", "pace"), 0)
            rating = self.constants["start_rating"]
            self.learners[key] = SimpleNamespace(rating=rating, error=four_bytes(LOGIT), last=None, **rest)
        if row["item_id"] not in self.items:
            error = four_bytes(self.constants.get("item_error", LOGIT))
            self.set_item(row["item_id"], self.constants["start_difficulty"], error)
        learner, skill, item = self.learners[key], self.skills[row["learner_id"], skill_id], self.items[row["item_id"]]
        took, limit = row.get("response_time_ms"), None if row.get("untimed") else row.get("time_limit_ms")
        used = None if took is None or limit is None else min(took / limit, 1)
        sign = 1 if row["correct"] else -1
        result = {
            "raw_score": None if used is None else (row.get("discrimination") or 1) * (1 - used) * limit / 1000 * sign,
            "learner_rating_before": learner.rating,
            "item_difficulty_before": item.difficulty,
            "item_error_before": item.error,
            "k_factor_used": self.k(learner.attempts),
        }
        if self.rule == "steady":
            result["p_correct"], result["k_factor_item"] = self.steady(row, used, learner, skill_id, skill, item)
        else:
            result["p_correct"], result["k_factor_item"] = self.published(sign, used, learner, item)
        for state in (learner, skill, item):
            state.attempts += 1
        result |= {"learner_rating_after": learner.rating, "learner_error_after": learner.error}
        return result | {"item_difficulty_after": item.difficulty, "item_error_after": item.error}

    def published(self, sign, used, learner, item):
        chance = expected = 1 / (1 + 10 ** ((item.difficulty - learner.rating) / 400))
        actual = (sign * (1 if used is None else 1 - used) + 1) / 2
        if self.rule == "math-garden" and used is not None:
            expected = (mean_score((learner.rating - item.difficulty) / LOGIT) + 1) / 2
        learner.rating += self.k(learner.attempts) * (actual - expected)
        item.difficulty -= self.k(item.attempts) * (actual - expected)
        for state in (learner, item):
            state.error = elo_error(state.error, self.k(state.attempts), chance * (1 - chance))
        learner.last = None
        return chance, self.k(item.attempts)

    def steady(self, row, used, learner, skill_id, skill, item):
        c = self.constants
        if learner.last is None:
            learner.ability = learner.rating / LOGIT
            learner.variance = ((learner.error if learner.attempts else c["ability_error"]) / LOGIT) ** 2
        if skill.variance is None:
            skill.variance = (c["skill_error"] / LOGIT) ** 2
        answered = not (row.get("hint_used") or row.get("gave_up") or used == 1)
        novelty = (c["novelty"] + c.get(f"novelty:{skill_id}", 0)) / (1 + skill.attempts / c["novelty_attempts"])
        level = learner.ability + skill.offset + (c.get(f"offset:{skill_id}", 0) - novelty) / LOGIT
        now = SimpleNamespace(
            skill_id=skill_id,
            selection=row.get("selection"),
            won=bool(row["correct"] and answered),
            answered=answered,
            rushed=row.get("response_time_ms") is not None and row["response_time_ms"] < c["rushed_ms"],
            guess=1 / row["option_count"] if (row.get("option_count") or 0) > 1 else 0,
            difficulty=item.difficulty / LOGIT,
            level=level + learner.correction,
            doubt=1.5 + learner.doubt + max(learner.haste - 1.5, 0),
            sunk=between(0, c["start_rating"] / LOGIT + 0.35 - learner.ability - skill.offset, 1),
            adjustment=0.8 * learner.correction - 0.4 * skill.offset,
        )
        last = learner.last if learner.last and learner.last.skill_id == skill_id else None
        variance = learner.variance + skill.variance
        shown = last.level if last and last.selection == "probe" else now.level + learner.form
        chance, _ = with_guessing(flatter(variance) * (shown - now.difficulty), now.guess)
        lead = level + learner.form - now.difficulty
        score, information = score_and_information(lead, variance + (item.error / LOGIT) ** 2, now.guess, now.won)
        k_item = 0 if now.rushed else self.move_item(item, now, last, level, variance, learner.haste)
        self.watch(learner, now, used, chance)

        score *= now.won or lead > -5
        learner.ability += learner.variance * score
        skill.offset += skill.variance * score
        learner.form += c["form_gain"] / LOGIT * score - c["form_decay"] * learner.form
        learner.correction = between(-1, learner.correction + 0.02 * (now.won - chance), 1)
        skill.variance /= 1 + variance * information
        learner.variance = 1 / (1 / learner.variance + information) + (c["ability_drift"] / LOGIT) ** 2
        self.move_rating(learner, now, used if answered or used is None else 0)
        learner.last = now
        return chance, k_item

    def move_item(self, item, now, last, level, variance, haste):
        old = (item.error / LOGIT) ** 2
        lead = level - now.difficulty + (now.adjustment if now.selection else 0)
        score, information = score_and_information(lead, variance, now.guess, now.won)
        if not now.selection:
            trust, floor, gain = sigmoid(12 - 3 * haste), 0.01, 1
        elif item.error > 0.21 * LOGIT:
            miss = min((1 - now.guess) * sigmoid(-lead), 0.25)
            doubt = now.doubt + 4 * now.sunk * (item.error > 0.81 * LOGIT)
            bias = 12 * variance**2 + 0.002 * math.exp(3 * doubt) * (0.25 / miss) ** 4
            trust, floor, gain = old / (old + bias), 0, 1
            information *= trust**0.25
        elif last and "probe" in (last.selection, now.selection) and not last.rushed and last.won != now.won:
            knows = [sigmoid(last.level - each.difficulty) for each in (last, now)]
            chances = [each.guess + (1 - each.guess) * z for each, z in zip((last, now), knows, strict=True)]
            then_odds, now_odds = (chance / (1 - chance) for chance in chances)
            expected, weight = now_odds / (now_odds + then_odds), math.prod(knows) / math.prod(chances)
            score, information = weight**0.5 * (now.won - expected), weight * expected * (1 - expected)
            trust, floor, gain = sigmoid(-3 * last.doubt), 0.035, 2
        else:
            return 0
        information *= 0.8 * trust
        new = (old + information * floor**2) / (1 + information * old)
        k = self.constants["item_gain"] * gain * trust * new * LOGIT
        item.difficulty, item.error = item.difficulty - k * score, four_bytes(new**0.5 * LOGIT)
        return k

    def watch(self, learner, now, used, chance):
        if now.selection == "probe":
            careless = (chance + 0.75) / 2
            learner.doubt += math.log(careless / chance if now.won else (1 - careless) / (1 - chance))
        elif now.selection:
            learner.doubt += 0.55 * (1 - now.guess) * (max(chance, 0.75) - now.won)
        if now.selection and not now.answered:
            learner.doubt += 0.3 * now.guess
        learner.doubt = between(-5.5, learner.doubt, 6.5)
        if used is not None:
            if used < 0.4 * learner.pace:
                learner.haste = between(0, learner.haste + (-0.175 if now.won else 0.7), 8)
            learner.haste *= 0.995
            if now.won:
                learner.pace = learner.pace + 0.1 * (used - learner.pace) if learner.pace else used

    def move_rating(self, learner, now, used):
        lead, k = learner.rating / LOGIT - now.difficulty, self.k(learner.attempts)
        chance, weight = with_guessing(lead, now.guess)
        surprise = now.won - chance
        if used is not None:
            at_stake = 1 if now.won else -max(now.guess / (1 - now.guess), 0.125)
            speed = at_stake * (0.5 - used) - sigmoid(lead) * mean_score(lead / 2) / 2
            surprise += self.constants["speed_weight"] * speed / 2
        if now.won or lead > -5:
            learner.rating += k * weight * surprise
        learner.error = elo_error(learner.error, k, weight**2 * chance * (1 - chance))
