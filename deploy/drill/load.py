"""Games that play through whichever front end answers, and remember every result that they were given."""

import json
import random
import threading
import time
from collections import Counter
from http.client import HTTPConnection, HTTPException
from typing import Any

PORT = 8000

_GAMES = 4
_MOST_REQUESTS = 50_000
_MOST_SECONDS = 1800
_PAUSE_SECONDS = 0.05


def ask(host: str, token: str, path: str, body: object = None, method: str = "GET") -> Any:
    """None if there is no answer, or one that says to try again."""
    connection = HTTPConnection(host, PORT, timeout=120 if method == "DELETE" else 5)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    try:
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        answer = connection.getresponse()
        content = answer.read()
    except OSError, HTTPException:
        return None
    finally:
        connection.close()
    if answer.status not in (200, 429, 503):
        raise RuntimeError(f"{host} answered {answer.status}: {content!r}")
    return json.loads(content) if answer.status == 200 else None


class Load:
    def __init__(self, front_ends: list[str], token: str) -> None:
        self.acknowledged: dict[tuple[str, str], float] = {}
        """The rating that each attempt was said to lead to, by learner and attempt."""
        self.answers: Counter[str] = Counter()
        self.failure: Exception | None = None
        self._front_ends, self._token = front_ends, token
        self._stopping, self._deadline = threading.Event(), time.monotonic() + _MOST_SECONDS
        self._games = [threading.Thread(target=self._play, args=(game,), daemon=True) for game in range(_GAMES)]
        for game in self._games:
            game.start()

    def stop(self) -> None:
        self._stopping.set()
        for game in self._games:
            game.join()

    def _play(self, game: int) -> None:
        dice = random.Random(game)
        try:
            for request in range(_MOST_REQUESTS):
                attempts = [_attempt(dice, f"{game}-{request}-{row}") for row in range(dice.randint(1, 20))]
                results = None
                while results is None:  # The same attempts again, as a real game would send them.
                    if self._stopping.wait(_PAUSE_SECONDS) or time.monotonic() > self._deadline:
                        return
                    results = ask(host := dice.choice(self._front_ends), self._token, "/v1/attempts", attempts, "POST")
                assert all(it["status"] != "rejected" for it in results), results
                self.acknowledged |= {
                    (it["learner_id"], it["attempt_id"]): it["learner_rating_after"] for it in results
                }
                self.answers[host] += 1
        except Exception as error:
            self.failure = error


def _attempt(dice: random.Random, attempt_id: str) -> dict[str, object]:
    learner, item = f"learner-{dice.randrange(200)}", f"item-{dice.randrange(50)}"
    return {"attempt_id": attempt_id, "learner_id": learner, "item_id": item, "correct": dice.random() < 0.75}
