import pytest

from eloledger_model.priors import LEVEL_STEP, level_difficulty
from eloledger_model.settings import Settings


@pytest.mark.parametrize(
    ("level", "means", "levels", "expected"),
    [
        ("2", {"2": 1234}, ["1", "2"], 1234),
        ("fractions", {"2": 1234}, ["fractions", "2"], 1500),
        ("2", {}, ["1", "2", "10"], 1500),
        ("10", {}, ["1", "2", "10"], 1500 + LEVEL_STEP),
        ("grade-1", {}, ["grade-1", "grade-2", "grade-3"], 1500 - LEVEL_STEP),
        ("-1", {}, ["-1", "0", "1"], 1500 - LEVEL_STEP),
        ("Hard", {}, ["Easy", "Medium", "Hard"], 1500 + LEVEL_STEP),
        ("2", {"1": 1000, "3": 1400}, ["1", "2", "3"], 1200),
        ("5", {"1": 1000, "3": 1400}, ["1", "3", "4", "5"], 1400 + 2 * LEVEL_STEP),
    ],
)
def test_where_a_tagged_item_starts(level, means, levels, expected):
    assert level_difficulty(Settings(), level, means, levels) == pytest.approx(expected)
