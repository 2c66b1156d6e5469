from datetime import UTC, datetime

import pytest

from eloledger_model.errors import InputError

WHEN = datetime(2024, 3, 1, 13, 5, tzinfo=UTC)


@pytest.fixture
def column(read, any_blocks):
    def column(name, *cells, separator="\t", **options):
        rows = [("learner_id", "item_id", "correct", name), *(("l", "i", "1", cell) for cell in cells)]
        return read("\n".join(map(separator.join, rows)), **options)[name]

    return column


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-01T15:05:00+02:00",
        "2024-03-01 13:05:00.000000000 UTC",
        "2024/3/1 13:05",
        "01.03.2024 13:05",
        "1-Mar-24 1:05 PM",
        "March 1st, 2024, 1:05:00 pm",
        "Fri, 01 Mar 2024 08:05:00 -0500",
        "1709298300",
        "1709298300000",
        "1709298300000000000",
    ],
)
def test_times(column, cell):
    assert column("timestamp", cell, "NA") == [WHEN, None]


def test_other_dates_settle_the_order_or_the_user_does(column):
    assert column("timestamp", "1/3/2024 13:05", "13/3/2024 12:00 AM") == [WHEN, datetime(2024, 3, 13, tzinfo=UTC)]
    assert column("timestamp", "3/1/2024 13:05", "3/13/2024")[0] == WHEN
    assert column("timestamp", "3/1/24 13:05", date_order="mdy") == [WHEN]
    with pytest.raises(InputError, match=r"line 2.*'01/02/2024'.*--date-order"):
        column("timestamp", "01/02/2024", skip_invalid=True)
    with pytest.raises(InputError, match="is not a time"):
        column("timestamp", "13/3/2024", "3/13/2024")


def test_a_number_that_is_no_recent_date_needs_its_unit(column):
    with pytest.raises(InputError, match="--timestamp-unit"):
        column("timestamp", "45352.545138889")
    assert column("timestamp", "45352.545138889", timestamp_unit="excel") == [WHEN]
    assert [time.second for time in column("timestamp", "5", "0", timestamp_unit="s")] == [0, 5]


def test_numbers(column):
    name = "response_time_ms"
    assert column(name, "1,234", "1,234.5", "1 234", "1e3") == [1234, 1234.5, 1234, 1000]
    assert column(name, "1.234", "2,5", separator=";") == [1234, 2.5]
    assert column(name, "1.234", "2.5", separator=";") == [1.234, 2.5]
    assert column(name, "1,234", decimal=",") == [1.234]
    assert column(name, "1.1", response_time_unit="s") == [1100]
    for cell, separator in [("1,234", "\t"), ("1.234", ";")]:
        with pytest.raises(InputError, match="--decimal"):
            column(name, cell, separator=separator)
    for cell in ("inf", "nan", "1,2,3", "5 s"):
        with pytest.raises(InputError, match="line 2"):
            column(name, cell)


def test_a_header_that_says_seconds_is_believed(read):
    rows = read("learner_id,item_id,correct,Time (sec)\nl,i,1,2.5\n", columns={"response_time_ms": "Time (sec)"})
    assert rows["response_time_ms"] == [2500]


def test_skills(column):
    cells = ("a~~b", "a; b;", "['a', 'b']", '["a","b"]', "[]", "Find Y, any form")
    assert column("skill_ids", *cells) == [["a", "b"]] * 4 + [None, ["Find Y, any form"]]
