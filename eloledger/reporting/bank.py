"""What is wrong with a bank of items: keys that look wrong, tags that the answers contradict, and gaps."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import rel_entr

from eloledger.pages import number, percent
from eloledger_model.settings import Settings
from eloledger_model.state import HIGHEST, LOWEST, POINTS_PER_LOGIT, TARGET, Array

type Columns = dict[str, Array]

WRONG_KEY, MIS_TAGGED = "wrong key", "mis-tagged"
FALSE_ALARMS = 0.25
"""How many sound items in a bank, of whatever size, each test is set to flag by chance."""

FEWEST_IN_BAND = 3
BAND = (LOWEST, HIGHEST)
_FEWEST_ATTEMPTS = 5
_FEWEST_FOR_CORRELATION = 20
_FEWEST_IN_LEVEL = 3
_LEAST_MISTAG = 1.75 * POINTS_PER_LOGIT
_LEAST_SCATTER = 0.3 * POINTS_PER_LOGIT
_HARDLY_ANYONE = 0.05
_GAP_STEP_POINTS = 50


@dataclass(frozen=True)
class Suspect:
    item_id: str
    kind: str
    """`wrong key` or `mis-tagged`."""
    evidence: str
    attempts: int
    success_rate: float
    difficulty: float


@dataclass(frozen=True)
class Gap:
    """Learners whom fewer than `FEWEST_IN_BAND` items suit, and the difficulties of the typed items that would."""

    scope: str | None
    learners: int
    lowest_difficulty: float
    highest_difficulty: float


def suspects(items: Columns) -> list[Suspect]:
    """Wrong keys first, and then the clearest cases first. Retired items are left out."""
    items = _where(items, (items["attempts"] >= _FEWEST_ATTEMPTS) & ~items["retired"])
    bar = _bar(len(items["attempts"]), 3.0)
    found: dict[int, Suspect] = {}
    for kind, cases in ((WRONG_KEY, _wrong_keys(items, bar)), (MIS_TAGGED, _mis_tags(items, bar))):
        for _, at, evidence in sorted(cases, reverse=True):
            attempts, difficulty = int(items["attempts"][at]), float(items["difficulty"][at])
            rate = float(items["successes"][at] / attempts)
            found.setdefault(at, Suspect(items["item_id"][at], kind, evidence, attempts, rate, difficulty))
    return list(found.values())


def _bar(tested: int, lowest: float) -> float:
    """The standard errors that evidence must reach, when this many items could reach them by chance."""
    return max(lowest, NormalDist().inv_cdf(1 - FALSE_ALARMS / max(tested, 1)))


def _wrong_keys(items: Columns, bar: float) -> list[tuple[float, int, str]]:
    """With a wrong key, knowing the answer fails. So the able do worse than the weak, or all do worse than guessing."""
    attempts, rate, guess = items["attempts"], items["successes"] / items["attempts"], _guess_rates(items)
    correlation = np.nan_to_num(items["correlation"]).clip(-0.999, 0.999) * (attempts >= _FEWEST_FOR_CORRELATION)
    backwards = -np.arctanh(correlation) * np.sqrt(attempts - 3)
    unexpected = (items["predicted"] - items["successes"]) / np.sqrt(items["variance"] + 1e-9)
    deviance = 2 * attempts * (rel_entr(rate, guess) + rel_entr(1 - rate, 1 - guess))
    near_chance = int(np.count_nonzero(rate < 1.5 * guess))  # The other items cannot fall below it by bad luck.
    below_chance = np.sqrt(np.where(rate < guess, abs(deviance), 0)) * bar / _bar(near_chance, 2.3)
    cases = []
    for strength, evidence in (
        (
            backwards * (correlation < -0.1),
            "Higher-rated learners get it right less often (correlation {correlation}).",
        ),
        (below_chance, "It is answered correctly less often than by guessing, which gives {guess}."),
        (unexpected * (rate <= _HARDLY_ANYONE), "Hardly anyone gets it right, though {predicted} were expected to."),
    ):
        for at in np.flatnonzero(strength > bar).tolist():
            facts = {"guess": percent(guess[at]), "predicted": percent(items["predicted"][at] / attempts[at])}
            cases.append((strength[at], at, evidence.format(correlation=number(correlation[at], 2), **facts)))
    return cases


def _mis_tags(items: Columns, bar: float) -> list[tuple[float, int, str]]:
    """An item is held against the others of its level, or against its author's difficulty, whatever the drift."""
    cases = []
    for scale in _groups(items["scale"]).values():
        difficulty, levels = items["difficulty"][scale], _groups(items["level"][scale])
        medians = {
            name: np.median(difficulty[at]) for name, at in levels.items() if name and len(at) >= _FEWEST_IN_LEVEL
        }
        usual = np.full(len(scale), np.nan)
        for name, median in medians.items():
            usual[levels[name]] = median
        for strength, at, excess in _outliers(difficulty - usual, items["error"][scale], bar):
            level, fitting = (
                items["level"][scale[at]],
                min(medians, key=lambda name: abs(medians[name] - difficulty[at])),
            )
            advice = f" It is nearest to level {fitting}." * (fitting != level)
            cases.append((strength, int(scale[at]), f"{excess} than is usual for level {level}.{advice}"))
        for strength, at, excess in _outliers(difficulty - items["start"][scale], items["error"][scale], bar):
            cases.append((strength, int(scale[at]), f"{excess} than its author said, beside the other items."))
    return cases


def _outliers(offsets: Array, errors: Array, bar: float) -> list[tuple[float, int, str]]:
    """Tags are always somewhat out. This finds the offsets that are far beyond that scatter and their own error."""
    if np.count_nonzero(known := ~np.isnan(offsets)) < _FEWEST_IN_LEVEL:
        return []
    offsets = offsets - np.median(offsets[known])
    scatter = max(1.4826 * np.median(abs(offsets[known])), _LEAST_SCATTER)
    strength = abs(offsets) / np.sqrt(scatter**2 + np.maximum(errors**2 - np.median(errors[known]) ** 2, 0))
    return [
        (strength[at], at, f"{number(abs(offsets[at]))} points {'harder' if offsets[at] > 0 else 'easier'}")
        for at in np.flatnonzero((strength > bar) & (abs(offsets) > _LEAST_MISTAG)).tolist()
    ]


def suited_ratings(items: Columns, settings: Settings, chance: float = TARGET) -> Array:
    """The rating at which each item gives this chance. Only `steady` allows for guessing."""
    guess = _guess_rates(items) * (settings.rule == "steady")
    return np.asarray(items["difficulty"] + _lead(chance, guess))


def gaps(learners: Columns, items: Columns, settings: Settings) -> list[Gap]:
    """Those that affect the most learners come first."""
    items, found = _where(items, ~items["retired"]), []
    lowest, highest = (suited_ratings(items, settings, chance) for chance in BAND)
    pools, lead = _groups(items["scope"]), float(_lead(TARGET, 0.0))
    for scope, members in _groups(learners["scope"]).items():
        pool, ratings = pools.get(scope, np.zeros(0, np.int64)), np.sort(learners["rating"][members])
        in_band = np.searchsorted(np.sort(lowest[pool]), ratings) - np.searchsorted(np.sort(highest[pool]), ratings)
        unserved = np.flatnonzero(in_band < FEWEST_IN_BAND)
        for run in filter(len, np.split(unserved, np.flatnonzero(np.diff(unserved) > 1) + 1)):
            low, high = ((ratings[run[[0, -1]]] - lead) // _GAP_STEP_POINTS + (0, 1)) * _GAP_STEP_POINTS
            found.append(Gap(scope or None, len(run), float(low), float(high)))
    return sorted(found, key=lambda gap: (-gap.learners, gap.scope or "", gap.lowest_difficulty))


def _lead(chance: float, guess: Array | float) -> Array:
    return np.asarray(POINTS_PER_LOGIT * np.log((chance - guess) / (1 - chance)))


def _guess_rates(items: Columns) -> Array:
    return np.asarray((items["option_count"] > 0) / np.maximum(items["option_count"], 1))


def _where(columns: Columns, kept: Array) -> Columns:
    return {name: values[kept] for name, values in columns.items()}


def _groups(names: Array) -> dict[str, Array]:
    """The positions of each name."""
    coded = pc.dictionary_encode(pa.array(names, pa.string()))
    codes = coded.indices.to_numpy()
    positions = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    return dict(zip(coded.dictionary.to_pylist(), positions, strict=False))
