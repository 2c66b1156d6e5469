import pytest

from eloledger_ledger.ahead import ahead, map_ahead


@pytest.mark.parametrize("work", [lambda parts: map_ahead(abs, parts, threads=2), ahead])
def test_an_error_comes_after_every_result_before_it(work):
    results = []
    with pytest.raises(ZeroDivisionError):
        results.extend(work(12 // (4 - number) for number in range(9)))
    assert results == [3, 4, 6, 12]
