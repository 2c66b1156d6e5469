"""Requests that arrive together share one call to the engine, and none can spoil another's answer.

A request never waits for company: it leaves at once if no call is under way, and otherwise as soon as that call ends.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

from eloledger_model.errors import InputError

Question = TypeVar("Question")
Answer = TypeVar("Answer")

_OVERTAKE_SECONDS = 0.05
"""A call that takes longer may be waiting for a lost shard, which the next requests may not need."""


class Gatherer(Generic[Question, Answer]):
    def __init__(self, call: Callable[[list[Question]], Awaitable[Sequence[Answer]]]) -> None:
        """`call` answers each question, in order. It may raise `InputError` only if it has changed nothing."""
        self._call = call
        self._questions: list[Question] = []
        self._answers: list[asyncio.Future[Answer]] = []
        self._sender: asyncio.Task[None] | None = None
        self._calls: set[asyncio.Task[Any]] = set()

    def ask(self, question: Question) -> asyncio.Future[Answer]:
        answer: asyncio.Future[Answer] = asyncio.Future()
        self._questions.append(question)
        self._answers.append(answer)
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_all())
        return answer

    async def _send_all(self) -> None:
        while self._questions:
            call = asyncio.create_task(self._send(self._questions, self._answers))
            self._questions, self._answers = [], []
            self._calls.add(call)
            call.add_done_callback(self._calls.remove)
            await asyncio.wait([call], timeout=_OVERTAKE_SECONDS)
        self._sender = None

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
