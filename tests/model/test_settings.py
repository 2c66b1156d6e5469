import math

import pytest

from eloledger_model.errors import InputError
from eloledger_model.settings import CONSTANTS, MOST_SKILLS, RULES, Settings
from tests.rules.rows import rated, varied_rows


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"rule": "elo"}, "no rule 'elo'"),
        ({"rating_per": "class"}, "rating_per"),
        ({"rule": "classic", "constants": {"novelty": 1}}, "no constant 'novelty'"),
        ({"rule": "classic", "constants": {"offset:add": 1}}, "no constant 'offset:add'"),
        ({"constants": {"offset:": 1}}, "no constant"),
        ({"constants": {3: 1}}, "no constant 3"),
        ({"constants": {"k_min": math.nan}}, "k_min is nan"),
        ({"constants": {"k_min": "1"}}, "must be a number"),
        ({"constants": {"k_min": 10**400}}, "must be a number"),
        ({"constants": {"k_min": 50, "k_max": 40}}, "above k_max"),
        ({"constants": {f"offset:{n}": 1 for n in range(MOST_SKILLS + 1)}}, "At most 512 skills"),
    ],
)
def test_bad_settings_are_named(given, named):
    with pytest.raises(InputError, match=named):
        Settings(**given)


def test_each_of_many_skills_finds_its_own_constants():
    offsets = {f"offset:{n}": n - 256 for n in range(MOST_SKILLS)} | {"novelty": 0}
    rows = [{"learner_id": f"l{n}", "item_id": f"i{n}", "skill_ids": [str(n)], "correct": True} for n in range(513)]
    chances = [step.p_correct for step in rated(rows, Settings(constants=offsets))]
    assert chances[:-1] == sorted(set(chances))
    assert chances[256] == chances[-1] == pytest.approx(0.5)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("end", ["lowest", "highest"])
def test_no_allowed_constant_makes_a_number_that_is_not_finite(rule, end):
    rows, extremes = varied_rows(3000), {name: getattr(constant, end) for name, constant in CONSTANTS[rule].items()}
    alone = [{name: value} for name, value in extremes.items() if name not in ("k_min", "k_max")]
    for constants in [extremes, *alone]:
        last = rated(rows, Settings(rule, constants))[-50:]
        assert all(value is not None and math.isfinite(value) for step in last for value in step[1:]), constants
        assert all(step.learner_error_after > 0 and step.item_error_after > 0 for step in last)
