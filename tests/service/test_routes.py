import pickle
from dataclasses import asdict
from urllib.parse import quote

import pytest
from ray import cloudpickle

import eloledger
from eloledger.service import history
from eloledger_ledger.log import LARGE_ROWS
from eloledger_ledger.rows import BATCH_ROWS
from tests.traffic import attempt, attempts


@pytest.mark.parametrize("name", ["ada", "class/7/next", "50% é?#&+ 🙂", "..", "%2F", "a\nb\0"])
def test_a_game_loop_with_any_id(game, admin, engine, name):
    in_path = quote(name, safe="").replace(".", "%2E")
    learner = f"/v1/learners/{in_path}"
    assert game.get(learner).status_code == 404
    assert game.get(f"{learner}/next").json() == {"items": []}
    items = [{"item_id": name, "skill_ids": [name], "time_limit_ms": 9000}, {"item_id": "other"}]
    assert admin.post("/v1/items", json=items).json() == {"changed": 2}
    [item] = game.get(f"{learner}/next", params={"skill": name, "count": 5}).json()["items"]
    assert (item["item_id"], item["time_limit_ms"]) == (name, 9000)

    answered = game.post("/v1/answers", json=attempt("1", name, name, selection=item["selection"])).json()
    assert answered["next_item"] == asdict(engine.next_items(name)[0])
    assert game.get(learner).json() == asdict(engine.learner(name))
    assert game.get(f"/v1/items/{in_path}").json() == engine.items([name]).to_pylist()[0]
    [recorded] = game.get(f"{learner}/history").json()["attempts"]
    assert recorded | {"status": "applied", "reason": None} == answered["result"]

    game.put(f"{learner}/timing", json={"untimed": True}).raise_for_status()
    assert game.get(f"{learner}/next", params={"skill": name}).json()["items"][0]["time_limit_ms"] is None
    assert admin.delete(f"/v1/items/{in_path}").json() == {"changed": 1}
    assert game.get(f"{learner}/next", params={"skill": name}).json() == {"items": []}


def test_erasure_leaves_no_trace(game, admin, ledger):
    game.post("/v1/attempts", json=[attempt("1", "secret-child"), attempt("1", "bo")])
    assert game.get("/v1/learners/secret-child/history").json()["attempts"]
    assert admin.delete("/v1/learners/secret-child").json()["rows"] == 1
    assert game.get("/v1/learners/secret-child").status_code == 404
    assert game.get("/v1/learners/secret-child/history").json() == {"attempts": [], "next": None}
    assert "erased" in game.post("/v1/attempts", json=attempt("2", "secret-child")).json()["detail"]
    assert len(game.get("/v1/learners/bo/history").json()["attempts"]) == 1
    assert eloledger.replay(ledger).ok


def test_history_pages_through_frames_and_segments(game, engine, ledger):
    for seed, count in enumerate((BATCH_ROWS + 5000, 3000, 900, LARGE_ROWS, 900)):
        engine.submit(attempts(count, learners=300, seed=seed))
        engine.register_items([{"item_id": f"new-{seed}", "difficulty": 1400}])
        if seed < 2:
            engine.head()
    found, page = [], {"limit": 7}
    while page.get("before", True):
        answer = game.get("/v1/learners/learner-3/history", params=page).json()
        found += [it["attempt_id"] for it in answer["attempts"]]
        page["before"] = answer["next"]
    query = "SELECT attempt_id FROM attempts WHERE learner_id = 'learner-3' ORDER BY recorded_at DESC"
    assert found == eloledger.sql(ledger, query)["attempt_id"].to_pylist()


def test_history_opens_only_the_segments_that_it_needs(game, engine, monkeypatch):
    for number, learner in enumerate(["ada", "bo", "ada", "ada", "cy"]):
        engine.submit([attempt(str(number), learner)])
        engine.head()
    assert game.get("/v1/learners/nobody/history").json()["attempts"] == []
    opened, read_file = [], history.read_file
    monkeypatch.setattr(history, "read_file", lambda *file: opened.append(file) or read_file(*file))
    for path, files in (("nobody/history", 0), ("bo/history", 1), ("ada/history?limit=1", 2)):
        opened.clear()
        game.get(f"/v1/learners/{path}").raise_for_status()
        assert len(opened) == files


def test_items_come_in_pages(game, admin):
    admin.post("/v1/items", json=[{"item_id": f"{number:03}"} for number in range(150)])
    pages = [game.get("/v1/items", params={"offset": offset}).json() for offset in (0, 100, 2**63 - 1)]
    assert [item["item_id"] for page in pages for item in page["items"]] == [f"{number:03}" for number in range(150)]
    assert pages[2] == {"items": [], "total": 150}


def test_mistakes_are_named(admin):
    for method, path, body, status, cause in [
        ("GET", "/v1/learners/a/b/c", None, 404, "%2F"),
        ("GET", "/v1/attempts", None, 405, "POST"),
        ("GET", "/v1/learners/%FF", None, 400, "UTF-8"),
        ("GET", "/v1/learners/ada/next?count=101", None, 400, "count"),
        ("GET", "/v1/learners/ada/next?skil=x", None, 400, "skil"),
        ("DELETE", "/v1/items/none", None, 404, "item"),
        ("POST", "/v1/items", [{"item_id": "a"}, {"item_id": "b", "a": -1}], 422, "row 1"),
        ("POST", "/v1/answers", [attempt()], 422, "one attempt"),
        ("PUT", "/v1/learners/ada/timing", {"untimed": "yes"}, 422, "untimed"),
    ]:
        answer = admin.request(method, path, json=body)
        assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), answer.text


def test_every_job_and_result_can_cross_to_another_process(game, admin, engine, monkeypatch):
    send = engine.session._send

    def across(job, *others):
        job = cloudpickle.loads(cloudpickle.dumps(job))

        async def copied(coordinator):
            return pickle.loads(cloudpickle.dumps(await job(coordinator)))

        send(copied, *others)

    with monkeypatch.context() as patch:
        patch.setattr(engine.session, "_send", across)
        game.post("/v1/answers", json=attempt()).raise_for_status()
        for path in ("/v1/items", "/v1/learners/ada/history", "/v1/learners/ada", "/v1/status"):
            game.get(path).raise_for_status()
        admin.delete("/v1/learners/ada").raise_for_status()
