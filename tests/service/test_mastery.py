import eloledger
from tests.mastery.learners import classroom


def test_mastery_is_served_until_an_erasure(served, engine, ledger):
    engine.submit(classroom())
    assert "eloledger mastery" in served.game.get("/v1/learners/17/mastery").json()["detail"]
    done = eloledger.mastery(ledger)
    found, expected = served.game.get("/v1/learners/17/mastery").json(), eloledger.progress(ledger, "17")
    assert (found["learner_id"], found["model"], found["head"]) == ("17", "bkt", done.head)
    assert [skill["mastery"] for skill in found["skills"]] == expected["mastery"].to_pylist()
    assert found["skills"][0]["due_at"] == f"{expected['due_at'][0].as_py():%Y-%m-%dT%H:%M:%S.%fZ}"
    page = served.game.get("/v1/learners/17/progress")
    assert page.headers["content-type"].startswith("text/html") and "Progress of 17" in page.text
    assert served.game.get("/v1/learners/nobody/mastery").status_code == 404
    assert served.stranger.get("/v1/learners/17/progress").status_code == 401
    served.admin.delete("/v1/learners/17").raise_for_status()
    assert {served.game.get(f"/v1/learners/17/{page}").status_code for page in ("mastery", "progress")} == {404}
