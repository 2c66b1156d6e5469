"""Which arm of a trial a learner is in. It depends on their id and the salt alone, so it is stored nowhere."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pyarrow as pa

from eloledger_model.errors import InputError
from eloledger_model.keys import attempt_keys
from eloledger_model.state import Array

MOST_SALT_CHARACTERS = 256


@dataclass(frozen=True)
class Trial:
    share: float
    """Of the learners, those who are on the staircase. Raising it moves nobody off."""
    salt: str

    @classmethod
    def checked(cls, share: object, salt: object) -> Trial:
        if isinstance(share, bool) or not (isinstance(share, Real) and 0 <= float(share) <= 1):
            raise InputError(f"The staircase's share is {share!r}, but must be a number from 0 to 1.")
        if not (isinstance(salt, str) and 0 < len(salt) <= MOST_SALT_CHARACTERS and salt.isprintable()):
            raise InputError(f"A salt has 1 to {MOST_SALT_CHARACTERS} printable characters.")
        return cls(float(share), salt)

    def on_staircase(self, learner_keys: Array) -> Array:
        hashes = attempt_keys(learner_keys, pa.repeat(self.salt, len(learner_keys)))["hash"]
        return np.asarray((hashes >> np.uint64(11)) / 2**53 < self.share)
