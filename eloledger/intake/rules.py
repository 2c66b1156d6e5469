"""What makes a value acceptable. `submit`, `register_items` and every file reader hold rows to these same rules.

Each test is written so that it reads a Python number and a NumPy array alike.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from eloledger_ledger.schema import ATTEMPT, CATALOG, REQUIRED

MAX_TEXT_BYTES = 4096
"""Of one id or other text, in UTF-8. Some logs use a whole question as its id."""
MAX_SKILLS = 64
MAX_OPTIONS = 32_767
MAX_SEQUENCE_INDEX = 2**53 - 1
MAX_DIFFICULTY = 100_000
MAX_DISCRIMINATION = 100
EARLIEST_US, LATEST_US = -62_135_596_800_000_000, 253_402_300_799_999_999
"""The years 1 to 9999, which are all that a Python datetime can hold."""

TYPES = {field.name: field.type for field in (*ATTEMPT, *CATALOG)}
NEEDED = frozenset(REQUIRED)


class Rule(NamedTuple):
    holds: Callable[[Any], Any]
    cause: str
    has_gaps: bool = False
    """Otherwise a rule holds for every number between two for which it holds."""


_FINITE = Rule(lambda value: abs(value) < math.inf, "is not finite")
_NOT_NEGATIVE = Rule(lambda value: value >= 0, "is negative")
_POSITIVE = Rule(lambda value: value > 0, "is not above zero")


def _at_most(limit: int) -> Rule:
    return Rule(lambda value: value <= limit, f"is above the limit of {limit:,}")


RULES: dict[str, tuple[Rule, ...]] = {
    "response_time_ms": (_FINITE, _NOT_NEGATIVE),
    "time_limit_ms": (_FINITE, _POSITIVE),
    "option_count": (
        _NOT_NEGATIVE,
        Rule(lambda count: count != 1, "leaves no choice: give 2 or more, or 0 for a typed answer", has_gaps=True),
        _at_most(MAX_OPTIONS),
    ),
    "sequence_index_in_session": (_NOT_NEGATIVE, _at_most(MAX_SEQUENCE_INDEX)),
    "difficulty": (_FINITE, Rule(lambda points: abs(points) <= MAX_DIFFICULTY, f"is beyond ±{MAX_DIFFICULTY:,}")),
    "a": (_FINITE, _POSITIVE, _at_most(MAX_DISCRIMINATION)),
}
"""For each numeric field. The first rule that a value breaks gives the reason."""

WHOLE = Rule(lambda value: value == value.round(), "is not a whole number", has_gaps=True)
ZERO_OR_ONE = Rule(lambda value: (value == 0) | (value == 1), "is not true, false, 1 or 0", has_gaps=True)
IN_CALENDAR = Rule(lambda us: (us >= EARLIEST_US) & (us <= LATEST_US), "is outside the years 1 to 9999")
NOT_EMPTY = Rule(lambda size: size > 0, "is empty")
SHORT = Rule(lambda size: size <= MAX_TEXT_BYTES, f"is longer than {MAX_TEXT_BYTES:,} bytes")
FEW_SKILLS = Rule(lambda count: count <= MAX_SKILLS, f"has more than {MAX_SKILLS} skills")

MISSING = "is missing"
NOT_UTF8 = "is not valid UTF-8"


def shown(value: object) -> str:
    """A value as a message quotes it: short, on one line, and safe to print."""
    if isinstance(value, int) and value.bit_length() > 128:
        return f"a number of {value.bit_length():,} bits"
    text = repr(value[:80] if isinstance(value, str | bytes | list) else value)
    return text if len(text) <= 60 else text[:57] + "..."


def reason(name: str, value: object, cause: str) -> str:
    return f"{name} {cause}" if value is None or cause == NOT_EMPTY.cause else f"{name} {shown(value)} {cause}"
