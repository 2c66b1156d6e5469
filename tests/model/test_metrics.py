import math

import numpy as np
import pytest

from eloledger_model.metrics import Bin, auc, calibration, calibration_error, log_loss


def test_auc_counts_every_pair_and_halves_ties():
    random = np.random.default_rng(0)
    forecasts = random.random(200).round(1)
    correct = random.random(200) < forecasts
    wins = [(right > wrong) + (right == wrong) / 2 for right in forecasts[correct] for wrong in forecasts[~correct]]
    assert auc(correct, forecasts) == pytest.approx(np.mean(wins))
    assert auc(np.ones(3, bool), forecasts[:3]) is None


def test_log_loss_and_calibration():
    correct, forecasts = np.array([True, False, True, True]), np.array([0.25, 0.25, 0.9, 1.0])
    assert log_loss(correct, forecasts) == pytest.approx(-math.log(0.25 * 0.75 * 0.9) / 4)
    assert math.isfinite(log_loss(~correct, forecasts))
    assert calibration(correct, forecasts) == [Bin(2, 0.25, 0.5), Bin(2, 0.95, 1.0)]
    assert calibration_error(calibration(correct, forecasts)) == pytest.approx(0.15)
