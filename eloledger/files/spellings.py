"""Reads numbers, truth values and lists as people spell them. What cannot be read becomes null.

A spelling with two meanings takes the one that other values in its column prove, and is never guessed.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from eloledger.files.edges import may_start_with
from eloledger.intake.casts import cast_all, cast_or_null, matching
from eloledger_model.coding import dictionary_of

_TRUE = ("1", "true", "t", "yes", "y", "correct", "right", "1.0", "1,0", "1.00", "1,00")
_FALSE = ("0", "false", "f", "no", "n", "incorrect", "wrong", "0.0", "0,0", "0.00", "0,00")
_ABSENT = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaT", "\\N", ".", "-")
_GAP = "[ '’\u00a0\u202f]"
_TWO_MEANINGS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


class AmbiguousError(Exception):
    """Holds the position of a value with two meanings, and what to tell the user."""


class Convention[T]:
    """How a column is written: as the user said, or else as the first values that leave no doubt show."""

    def __init__(self, stated: T | None, proofs: dict[T, str], column: Callable[[], Iterator[pa.Array]]) -> None:
        self.choice, self._proofs, self._column = stated, proofs, column

    def settle(self, doubtful: pa.Array, advice: str) -> T | None:
        """The convention, looked for through the whole column if any value is `doubtful`."""
        if self.choice is None and doubtful.true_count:
            for text in (values for values in self._column() if values.type == pa.string()):
                votes = {key: pc.match_substring_regex(text, proof).true_count for key, proof in self._proofs.items()}
                if any(votes.values()):
                    self.choice = max(votes, key=votes.__getitem__)
                    return self.choice
            raise AmbiguousError(pc.index(doubtful, True).as_py(), advice)
        return self.choice


DECIMAL_PROOFS = {
    mark: rf"\d[{mark}](\d{{1,2}}|\d{{4,}})$|(^-?0|\d{{4}}|[{other}]\d{{3}})[{mark}]\d+$|\d([{other}]\d{{3}}){{2}}$"
    for mark, other in (".,", ",.")
}


def among(text: pa.Array, words: tuple[str, ...]) -> pa.Array:
    return pc.is_in(text, pa.array(words))


def without(text: pa.Array, words: tuple[str, ...]) -> pa.Array:
    """The text, with null in place of these words."""
    return pc.if_else(among(text, words), None, text) if may_start_with(text, words) else text


def present(text: pa.Array) -> pa.Array:
    """The text without the words that tools write for a missing value."""
    return without(text, _ABSENT)


def truths(text: pa.Array) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return cast_all(text, pa.bool_())
    return pc.less(pc.index_in(pc.ascii_lower(text), pa.array(_TRUE + _FALSE)), len(_TRUE))


def numbers(text: pa.Array, decimal: Convention[str], doubt_points: bool = False) -> pa.Array:
    """`doubt_points` is for files from places where 1.234 may well be over a thousand."""
    if (decimal.choice != "," and not doubt_points) or not pc.match_substring(text, ".").true_count:
        with suppress(pa.ArrowInvalid):
            return cast_all(text, pa.float64())
    text = pc.replace_substring(text, "−", "-")
    doubtful = pc.match_substring_regex(text, _TWO_MEANINGS if doubt_points else _TWO_MEANINGS.replace("[.,]", ","))
    mark = decimal.settle(doubtful, "may have a decimal mark or a thousands mark: say which with --decimal . or ,")
    readings = [_with_mark(text, each) for each in mark or ".,"]
    return pc.coalesce(*readings)


def _with_mark(text: pa.Array, mark: str) -> pa.Array:
    group = f"({_GAP}|[{',' if mark == '.' else '.'}])"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)"
    text = matching(text, rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$")
    return cast_or_null(pc.replace_substring(pc.replace_substring_regex(text, group, ""), mark, "."), pa.float64())


def ids(values: pa.Array) -> pa.Array:
    """Numbers as text. A column of integers with a gap is saved as floats by pandas, so 7.0 is 7 here."""
    if not pa.types.is_floating(values.type):
        return values
    values = values.cast(pa.float64())
    whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**53))
    text = pc.if_else(whole, values.cast(pa.int64(), safe=False).cast(pa.string()), values.cast(pa.string()))
    return pc.if_else(pc.is_nan(values), None, text)


def split(text: pa.Array, separator: str) -> pa.Array:
    """Lists of the parts between matches of the pattern `separator`. Spaces around them, and empty parts, go."""
    distinct = text.dictionary_encode()
    gap = rf"\s*(?:(?:{separator})\s*)+"
    inner = pc.replace_substring_regex(distinct.dictionary, f"^{gap}|{gap}$", "")
    return pc.split_pattern_regex(matching(inner, "."), gap).take(distinct.indices)


def skills(text: pa.Array) -> pa.Array:
    """Skills joined by ~~, ; or |, or written as a JSON or Python list. A bare comma is part of a skill's name."""
    distinct = dictionary_of(text)
    spelled = distinct.dictionary
    strict = matching(spelled, r'^\["([^"\\]|\\.)+"(,"([^"\\]|\\.)+")*\]$').to_pylist()
    exact = pa.array(map(_json_list, strict), pa.list_(pa.string()))
    return pc.coalesce(exact, _loose_skills(spelled)).take(distinct.indices)


def _json_list(text: str | None) -> list[str] | None:
    try:
        return [skill.encode().decode() for skill in json.loads(text)] if text else None
    except ValueError:
        return None


def _loose_skills(text: pa.Array) -> pa.Array:
    listed = pc.and_(pc.starts_with(text, "["), pc.ends_with(text, "]"))
    if not listed.true_count:
        return split(text, r"~~|[;|]")
    item = r"""\s*(?:"([^"]*)"|'([^']*)'|([^,\s][^,]*))\s*,?"""
    parts = pc.replace_substring_regex(pc.utf8_slice_codeunits(text, 1, -1), item, "\\1\\2\\3\x1f")
    return split(pc.if_else(listed, parts, pc.replace_substring_regex(text, r"~~|[;|]", "\x1f")), "\x1f")
