"""A large batch names the same few learners, items and skills again and again. Coding has each name handled once.

Codes are Arrow's dictionary encoding, made at about half Arrow's cost. A dictionary holds just the names that its rows
use, in order of arrival, so the same rows always get the same codes, and a row that was left out leaves no name behind.
"""

import itertools
import os
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from eloledger_model.arrays import BYTE, OFFSET, fixed
from eloledger_model.blocks import empty
from eloledger_model.compiled import formula, kernel
from eloledger_model.keys import Word, keys_of, little_endian
from eloledger_model.machine import ROWS_AHEAD, folded_product, prefetch
from eloledger_model.state import Array
from eloledger_model.table import MISSING, Distinct, distinct, empty_buckets

_MANY_ROWS = 2048

_SECRETS = np.frombuffer(os.urandom(16), np.uint64)
"""They change no code. They only keep anyone from making up names that all want the same bucket."""


def coded(values: pa.Array, *, wide: bool = False) -> pa.Array:
    """Takes text or lists of text, coded or not, without nulls. Codes are the narrowest type, or int32 if `wide`."""
    if isinstance(values, pa.ListArray):
        offsets, elements = _opened(values)
        return pa.ListArray.from_arrays(offsets, coded(elements, wide=wide))
    names, codes = _names_and_codes(values)
    codes = codes if wide else codes.astype(np.min_scalar_type(len(names)))
    return pa.DictionaryArray.from_arrays(codes, names, safe=False)


def dictionary_of(text: pa.Array) -> pa.DictionaryArray:
    """Arrow's `dictionary_encode`, and quicker if there are no nulls."""
    return text.dictionary_encode() if text.null_count else coded(text, wide=True)


def coded_together(pieces: Sequence[pa.Array]) -> pa.Array:
    """Joins pieces that are coded already, into what `coded` would make of all their rows if `wide`."""
    if len(pieces) == 1:
        return coded(pieces[0], wide=True)
    if isinstance(pieces[0], pa.ListArray):
        offsets, elements = zip(*map(_opened, pieces), strict=True)
        ends = np.concatenate([[0], *map(np.diff, offsets)]).cumsum(dtype=OFFSET)
        return pa.ListArray.from_arrays(ends, coded_together(elements))
    dictionaries = [piece.dictionary for piece in pieces]
    names, new_codes = _names_and_codes(pa.concat_arrays(dictionaries))
    starts = itertools.accumulate(map(len, dictionaries[:-1]), initial=0)
    codes = [new_codes[start:].take(piece.indices.to_numpy()) for start, piece in zip(starts, pieces, strict=True)]
    return coded(pa.DictionaryArray.from_arrays(np.concatenate(codes), names, safe=False), wide=True)


def distinct_ids(ids: pa.Array) -> Distinct:
    """`distinct(keys_of(ids))`."""
    if len(ids) < _MANY_ROWS or ids.null_count:
        return distinct(keys_of(ids))
    names, codes = _names_and_codes(ids)
    return Distinct(keys_of(names), codes)


def uncoded(values: pa.Array) -> pa.Array:
    """The values as plain as they were before any coding."""
    return values.cast(plain_type(values.type))


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type that a coded column stands for."""
    if pa.types.is_list(kind):
        return pa.list_(plain_type(kind.value_type))
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _opened(lists: pa.ListArray) -> tuple[Array, pa.Array]:
    """The lists' offsets, from 0, and their elements."""
    offsets = lists.offsets.to_numpy()
    return offsets - offsets[0] if offsets[0] else offsets, lists.values[offsets[0] : offsets[-1]]


def _names_and_codes(ids: pa.Array) -> tuple[pa.StringArray, Array]:
    firsts = empty(len(ids), OFFSET)
    if isinstance(ids, pa.DictionaryArray):
        source, codes = ids.dictionary, ids.indices.to_numpy().astype(OFFSET)
        count, unchanged = _renumber(codes, np.full(len(source), MISSING, OFFSET), firsts)
        if count == MISSING:
            raise pa.ArrowIndexError("A code names nothing in its dictionary.")
        return source if unchanged else source.take(firsts[:count]), codes
    _, offsets, text = ids.buffers()
    starts, text = fixed(offsets, OFFSET)[ids.offset : ids.offset + len(ids) + 1], fixed(text or b"", BYTE)
    if len(ids) and _all_alike(starts, text):
        return pa.concat_arrays([ids[:1]]), np.zeros(len(ids), OFFSET)
    codes = empty(len(ids), OFFSET)
    count = _number(starts, text, _SECRETS, empty_buckets(len(ids), empty), codes, firsts)
    return ids.take(firsts[:count]), codes


@kernel
def _renumber(codes: Array, new_codes: Array, old_codes: Array) -> tuple[int, bool]:
    """Returns how many of the names are used, or `MISSING` for a bad code, and whether all were, and in order."""
    count, in_order = 0, True
    for row in range(len(codes)):
        old = Word(codes[row])
        if old >= Word(len(new_codes)):
            return MISSING, False
        if new_codes[old] == MISSING:
            new_codes[old], old_codes[count] = count, old
            in_order &= old == Word(count)
            count += 1
        codes[row] = new_codes[old]
    return count, in_order and count == len(new_codes)


@kernel
def _all_alike(starts: Array, text: Array) -> bool:
    """Many columns hold one name alone. The loops have no exit, so that they can take many rows at a time."""
    (first, size), last, unlike = _span(starts, Word(0)), _span(starts, Word(len(starts) - 2)), 0
    if not _same(text, first, size, last):
        return False
    for row in range(len(starts) - 1):
        unlike |= starts[row + 1] - starts[row] != np.int32(size)
    for at in range(first, last[0] if not unlike else first):
        unlike |= text[Word(at)] != text[Word(at) + size]
    return not unlike


@kernel
def _number(starts: Array, text: Array, secrets: Array, buckets: Array, codes: Array, firsts: Array) -> int:
    """Gives each row its code, and each code its first row. Returns how many codes there are."""
    count, mask = 0, Word(len(buckets) - 1)
    for row in range(len(codes)):
        start, size = _span(starts, Word(row))
        codes[row] = _hash(text, start, size, secrets) & mask
    for row in range(len(codes)):
        prefetch(buckets, codes[min(row + 2 * ROWS_AHEAD, len(codes) - 1)])
        (start, size), bucket = _span(starts, Word(row)), Word(codes[row])
        while buckets[bucket] != MISSING and not _same(text, start, size, _span(starts, Word(buckets[bucket]))):
            bucket = (bucket + Word(1)) & mask
        first = buckets[bucket]
        if first == MISSING:
            buckets[bucket], firsts[count], codes[row] = row, row, count
            count += 1
        else:
            codes[row] = codes[Word(first)]
    return count


@formula
def _span(starts: Array, row: Word) -> tuple[Word, Word]:
    return Word(starts[row]), Word(starts[row + Word(1)] - starts[row])


@formula
def _last_word(text: Array, start: Word, size: Word) -> Word:
    """The last eight bytes, or as many as there are."""
    if size >= Word(8):
        return little_endian(text, start + size - Word(8), 8)
    if size >= Word(4):
        return little_endian(text, start, 4) | little_endian(text, start + size - Word(4), 4) << Word(32)
    return little_endian(text, start, int(size))


@formula
def _hash(text: Array, start: Word, size: Word, secrets: Array) -> Word:
    mixed, at = secrets[0] + size, Word(0)
    while at + Word(8) < size:
        mixed = folded_product(mixed ^ little_endian(text, start + at, 8), secrets[1])
        at += Word(8)
    return folded_product(folded_product(mixed ^ _last_word(text, start, size), secrets[1]), secrets[0])


@formula
def _same(text: Array, start: Word, size: Word, other: tuple[Word, Word]) -> bool:
    other_start, other_size = other
    if size != other_size:
        return False
    at = Word(0)
    while at + Word(8) < size:
        if little_endian(text, start + at, 8) != little_endian(text, other_start + at, 8):
            return False
        at += Word(8)
    return bool(_last_word(text, start, size) == _last_word(text, other_start, size))
