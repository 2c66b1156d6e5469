import random

import pytest

from eloledger.files import read_attempts
from eloledger_model.errors import InputError

pytestmark = pytest.mark.usefixtures("any_blocks")

TIMED = "learner_id,item_id,correct,timestamp\n"
UNTIMED = "learner_id,item_id,correct\n"


def attempts(rows):
    return set(zip(*rows.values(), strict=True))


def test_a_grown_and_shuffled_export_adds_only_its_new_rows(read):
    draw = random.Random(2)
    lines = [f"{draw.randrange(2)},i,{draw.randrange(2)},2024-01-0{draw.randint(1, 4)}\n" for _ in range(60)]
    old, grown = read(TIMED + "".join(lines[:40])), read(TIMED + "".join(draw.sample(lines, 60)))
    assert attempts(old) < attempts(grown)
    assert (len(set(old["attempt_id"])), len(set(grown["attempt_id"]))) == (40, 60)


@pytest.mark.parametrize(("header", "end"), [(UNTIMED, "\n"), (TIMED, ",0\n")])
def test_files_without_times_never_share_an_id(read, header, end):
    first, second = (read(header + end.join(["a,i,1", "a,i,1", last, ""])) for last in ("b,i,1", "b,i,0"))
    assert len({*first["attempt_id"], *second["attempt_id"]}) == 6


def test_derived_ids_never_change(read):
    assert read(TIMED + "a,i,1,2024-01-01\n")["attempt_id"] == ["524e938a36634022"]
    assert read(UNTIMED + "a,i,1\n")["attempt_id"] == ["a31f034aea7cf3d7"]


def test_the_sort_is_stable_and_a_row_without_a_time_stays_with_the_one_above(save):
    path = save(TIMED + "a,3,1,2024-01-02\na,4,1,\na,1,1,2024-01-01\na,2,1,2024-01-01\n")
    batches = read_attempts(path, time_limit_ms=9).batches(3)
    assert [batch["item_id"].to_pylist() for batch in batches] == [["1", "2", "3"], ["4"]]


@pytest.mark.parametrize("step", [1, 1000, 10**6, 10**15 + 1])
def test_any_spread_of_times_is_sorted_stably(read, step):
    times = [step * count for count in random.Random(4).choices(range(1, 200), k=70)]
    rows = read(TIMED + "".join(f"a,{n},1,{time}\n" for n, time in enumerate(times)), timestamp_unit="us")
    assert list(map(int, rows["item_id"])) == sorted(range(70), key=times.__getitem__)


def test_a_files_own_id_cannot_mean_two_answers(save):
    path = save("attempt_id," + UNTIMED + "1,a,i,1\n1,b,i,0\n1,a,i,1\n1,a,i,0\n")
    with pytest.raises(InputError, match=r"line 5.*different answer on line 2"):
        read_attempts(path)
    assert read_attempts(path, skip_invalid=True).table()["learner_id"].to_pylist() == ["a", "b", "a"]
