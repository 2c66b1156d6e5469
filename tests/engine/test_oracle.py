"""On real logs, what the ledger stores is what an independent plain-Python implementation computes."""

import pytest

import eloledger
from eloledger.files import read_attempts
from eloledger_model.settings import RULES
from tests.oracle import Oracle

COMPARED = ("learner_rating_after", "item_difficulty_after", "k_factor_used")


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("log", ["assistments09-raw/as.csv", "cognitive-tutor/ct.csv", "cloze/cloze.csv"])
def test_imported_ratings_match_the_oracle(shared_data, ledger, log, rule):
    eloledger.import_file(ledger, shared_data / log, rule=rule, time_limit_ms=30_000)
    stored = eloledger.sql(ledger, f"SELECT {', '.join(COMPARED)} FROM attempts ORDER BY recorded_at").to_pylist()
    given = read_attempts(shared_data / log, time_limit_ms=30_000).table().to_pylist()
    expected = map(Oracle(rule).rate, given)
    assert (
        max(abs(ours[name] - its[name]) for ours, its in zip(stored, expected, strict=True) for name in COMPARED) < 1e-6
    )
