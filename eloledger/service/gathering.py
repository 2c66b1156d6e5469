"""Requests that arrive together share one call to the engine, and none can spoil another's answer.

A request never waits for company: it leaves at once if no call is under way, and otherwise as soon as that call ends.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from eloledger_model.errors import InputError

_OVERTAKE_SECONDS = 0.05
"""A call that takes longer may be waiting for a lost shard, which the next requests may not need."""


class Gatherer[Question, Answer]:
    def __init__(self, call: Callable[[list[Question]], Awaitable[Sequence[Answer]]]) -> None:
        """`call` answers each question, in order. It may raise `InputError` only if it has changed nothing."""
        self._call = call
        self._questions: list[Question] = []
        self._answers: list[asyncio.Future[Answer]] = []
        self._departure: asyncio.Handle | None = None
        self._latest: asyncio.Task[None] | None = None
        self._calls: set[asyncio.Task[Any]] = set()

    def ask(self, question: Question) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        self._questions.append(question)
        self._answers.append(answer := loop.create_future())
        self._departure = self._departure or loop.call_later(_OVERTAKE_SECONDS if self._latest else 0, self._leave)
        return answer

    def _leave(self) -> None:
        call = self._latest = asyncio.create_task(self._send(self._questions, self._answers))
        self._questions, self._answers, self._departure = [], [], None
        self._calls.add(call)
        call.add_done_callback(self._returned)

    def _returned(self, call: asyncio.Task[None]) -> None:
        self._calls.remove(call)
        if call is self._latest:
            self._latest = None
            if self._departure:
                self._departure.cancel()
                self._leave()

    async def _send(self, questions: list[Question], answers: list[asyncio.Future[Answer]]) -> None:
        try:
            for answer, result in zip(answers, await self._call(questions), strict=True):
                if not answer.done():
                    answer.set_result(result)
        except Exception as error:
            if isinstance(error, InputError) and (half := len(questions) // 2):  # Halving finds whose fault it is.
                parts = slice(half), slice(half, None)
                await asyncio.gather(*(self._send(questions[part], answers[part]) for part in parts))
            for answer in answers:
                if not answer.done():
                    answer.set_exception(error)
