"""An adaptive test: always the unasked item that tells most at the ability estimated so far, until enough is known."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_model.errors import InputError
from eloledger_model.mastery.item_curves import GRID, Curves, estimates, posterior


class AdaptiveTest:
    """One learner's test. Ask `next_item`, and give `answer` the outcome, until `next_item` gives None."""

    def __init__(self, items: pa.Table, target_error: float, most_items: int) -> None:
        self._ids, self._curves = items["item_id"], Curves.of(items)
        self._target_error, self._most_items = target_error, min(most_items, len(items))
        self._asked = np.zeros(len(items), np.bool_)
        self._log_likelihood = np.zeros(len(GRID))

    @property
    def ability(self) -> float:
        return float(estimates(posterior(self._log_likelihood))[0])

    @property
    def standard_error(self) -> float:
        return float(estimates(posterior(self._log_likelihood))[1])

    @property
    def answered(self) -> int:
        return int(self._asked.sum())

    def next_item(self) -> str | None:
        if self.standard_error <= self._target_error or self.answered >= self._most_items:
            return None
        information = np.where(self._asked, -1, self._curves.information(self.ability))
        return str(self._ids[int(information.argmax())].as_py())

    def answer(self, item_id: str, correct: bool) -> None:
        item = pc.index(self._ids, str(item_id)).as_py()
        if item < 0:
            raise InputError(f"The test has no item {item_id!r}.")
        if self._asked[item]:
            raise InputError(f"The item {item_id!r} has been answered already.")
        if correct not in (True, False):
            raise InputError(f"correct is {correct!r}, but must be true or false.")
        self._asked[item] = True
        curve = Curves(*(values[item : item + 1] for values in self._curves))
        self._log_likelihood += curve.log_likelihoods(GRID)[int(correct)]
