"""How text is kept as text in the CSV files that we write, and how it is got back exactly."""

import json
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from eloledger.files.spellings import present

_FORMULA = r"'*[=+\-@\t\r]"
_PLAIN_NUMBER = r"^[+-]\d+(\.\d+)?$"
_FRAGILE = r"""^'"|[\x00\r]"""


def as_text(values: pa.StringArray) -> pa.StringArray:
    """Puts an apostrophe before whatever a spreadsheet would run. Removing one such apostrophe undoes it."""
    risky = pc.match_substring_regex(values, f"^{_FORMULA}")
    if not pc.any(risky).as_py():
        return values
    risky = pc.and_not(risky, pc.match_substring_regex(values, _PLAIN_NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", values, ""), values)


def sheltered(values: pa.StringArray, *, optional: bool) -> pa.StringArray:
    """Text that readers of CSV would trim, change or take for missing becomes an apostrophe and a JSON string."""
    fragile = pc.or_(pc.match_substring_regex(values, _FRAGILE), pc.not_equal(pc.utf8_trim_whitespace(values), values))
    if optional:
        fragile = pc.or_(fragile, present(values).is_null())
    return rewritten(values, fragile, lambda text: "'" + json.dumps(text))


def original(values: pa.StringArray) -> pa.StringArray:
    """Undoes `as_text` and `sheltered`."""
    if not pc.any(pc.starts_with(values, "'")).as_py():
        return values
    values = pc.replace_substring_regex(values, f"^'({_FORMULA})", r"\1")
    return rewritten(values, pc.starts_with(values, "'\""), _unsheltered)


def rewritten(values: pa.StringArray, chosen: pa.BooleanArray, change: Callable[[str], str]) -> pa.StringArray:
    """The values with the chosen ones changed. `change` sees each distinct one once."""
    chosen = chosen.fill_null(False)
    if not chosen.true_count:
        return values
    distinct = values.filter(chosen).dictionary_encode()
    changed = pa.array(map(change, distinct.dictionary.to_pylist()), pa.string())
    return pc.replace_with_mask(values, chosen, changed.take(distinct.indices))


def _unsheltered(text: str) -> str:
    try:
        return str(json.loads(text[1:]).encode().decode())
    except ValueError:
        return text
