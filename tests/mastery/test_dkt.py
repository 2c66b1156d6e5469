import numpy as np
import pytest

from eloledger_model.mastery.practice import Practice
from tests.mastery.learners import attempts, fitted

torch = pytest.importorskip("torch")


def test_it_learns_that_one_skill_foretells_another_and_leaves_torch_as_it_was():
    random = np.random.default_rng(12)
    answers = np.repeat(random.random((700, 3)) < 0.5, 2, axis=1)
    table = attempts(np.arange(700)[:, None], "i", answers, np.tile(["first", "second"], 2100))
    before = torch.get_rng_state(), torch.get_num_threads()
    chances = fitted("dkt", table[:3600]).predict(Practice.of(table[3600:])).reshape(-1, 6)
    assert np.abs(chances - answers[600:])[:, 1::2].mean() < 0.1
    assert np.abs(chances[:, ::2] - 0.5).mean() < 0.1
    assert torch.equal(torch.get_rng_state(), before[0]) and torch.get_num_threads() == before[1]
