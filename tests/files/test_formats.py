from pathlib import Path

import pytest

from eloledger.files import read_attempts
from eloledger.intake import attempts_from
from eloledger_model.errors import InputError

DATA = Path(__file__).parents[3] / "shared" / "data"


def tabs(text):
    return text.replace("|", "\t")


def test_assistments(save, any_blocks):
    file = read_attempts(
        save(
            b"order_id,user_id,problem_id,correct,ms_first_response,skill_id,hint_count,first_action,answer_text\n"
            b'100,u,p,1,-7,5.0,0,0,"\xe9,\n2"\n99,u,q,0,30,1_13,2,1,\n100,u,p,1,-7,2.0,0,0,\n100,u,p,1,-7,5.0,0,0,\n'
            b"101,u,r,0.25,40,,1,0,\n"
        )
    )
    assert (file.merged, file.ignored) == (2, ["hint_count", "answer_text"])
    assert file.table().drop_columns(["attempt_id", "learner_id"]).to_pydict() == {
        "item_id": ["q", "p", "r"],
        "correct": [False, True, False],
        "skill_ids": [["1", "13"], ["5", "2"], None],
        "response_time_ms": [30, None, 40],
        "hint_used": [True, False, False],
    }


def test_datashop_transactions(save, any_blocks):
    text = (
        "Anon Student Id|Session Id|Time|Duration (sec)|Problem Name|Step Name|Attempt At Step|Outcome"
        "|KC (Single-KC)|KC (Mine)|KC Category (Mine)|KC (Mine)\n"
        "s|x|2020-01-01 10:00:00|.|P|a|1|HINT|one|add||carry\n"
        "s|x|2020-01-01 10:00:01|1|P|a|2|HINT|one|add||carry\n"
        "s|x|2020-01-01 10:00:02|1.5|P|a|3|CORRECT|one|||carry|\n"
        "s|x|2020-01-01 10:00:03|1|P||||one|||\n"
        "s|y|2020-01-01 09:00:00|2|Q||1|INCORRECT|one|||\n"
    )
    file = read_attempts(save(tabs(text)))
    assert file.not_answers == 2
    assert file.table().drop_columns(["attempt_id", "learner_id", "timestamp"]).to_pydict() == {
        "item_id": ["Q", "P / a", "P / a"],
        "correct": [False, False, True],
        "skill_ids": [None, ["add", "carry"], ["carry"]],
        "response_time_ms": [2000, None, 1500],
        "hint_used": [False, True, False],
        "session_id": ["y", "x", "x"],
    }


def test_datashop_steps_with_a_skill_model_of_the_users_choice(read):
    text = (
        "Anon Student Id|Problem Name|Step Name|First Transaction Time|First Attempt|KC (Default)|KC (Fine)\n"
        "s|P|a|2020-01-01 10:00:00|hint|d|x; y~~z\n"
    )
    assert read(tabs(text))["skill_ids"] == [["d"]]
    rows = read(tabs(text), columns={"skill_ids": "KC (Fine)", "timestamp": ""})
    assert (rows["skill_ids"], rows["hint_used"], "timestamp" in rows) == ([["x; y", "z"]], [True], False)


def test_three_lines(read, save, any_blocks):
    text = "2\n5,07,\n0,1,\n0\n\n\n1\n5\n1\n"
    rows = read(text)
    assert (rows["item_id"], rows["correct"]) == (["5", "07", "5"], [False, True, True])
    assert len({*rows["learner_id"], *read(text.replace("0,1", "1,1"))["learner_id"]}) == 4
    assert read("2;\r\n5;07\r\n0;1\r\n1;\r\n5;\r\n1;\r\n") == rows
    with pytest.raises(InputError, match=r"line 3.*has 1 values where line 1 counts 2"):
        read("2\n5,7\n0\n")
    assert [row.line for row in read_attempts(save(text + "3\n1,2"), skip_invalid=True).skipped] == [10]


def test_anki(read):
    text = "card_id,review_rating,review_time\n1,1,1711684180217\n1,0,1711684180218\n1,3,1711684180219\n"
    assert read(text, learner_id="me")["correct"] == [False, True]
    with pytest.raises(InputError, match="--learner-id"):
        read(text)


def test_unknown_columns_are_ignored_and_the_default_limit_fills_gaps(read):
    rows = read("learner_id,item_id,correct,time,time_limit_ms\na,2,1,9,\na,1,1,8,5\na,3,STUDY,,\n", time_limit_ms=7)
    assert (rows["item_id"], rows["time_limit_ms"]) == (["2", "1"], [7, 5])


@pytest.mark.skipif(not DATA.exists(), reason="the real logs are absent")
@pytest.mark.parametrize(
    ("name", "answers", "not_answers"),
    [
        ("assistments09-raw/as.csv", 10_791, 0),
        ("cognitive-tutor/ct.csv", 18_220, 0),
        ("cloze/cloze.csv", 55_122, 3_194),
        ("assistments09-clean/preprocessed_data_test.csv", 58_266, 0),
        ("assistments09-piech/builder_test.csv", 117_567, 0),
    ],
)
def test_real_logs(name, answers, not_answers):
    file = read_attempts(DATA / name)
    rows = file.table()
    assert (len(file), len(rows["attempt_id"].unique()), file.not_answers) == (answers, answers, not_answers)
    assert attempts_from(rows) == (rows, None)
