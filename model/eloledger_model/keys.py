"""Ids become 128-bit keys, so that everything past the front door is fixed-width.

The hash is SipHash-1-3 with 128 bits of output (Aumasson & Bernstein). It is part of the ledger format: digests and
erasures are made of these keys.
"""

import struct

import numpy as np
import pyarrow as pa

from eloledger_model.arrays import BYTE, OFFSET, fixed, grown
from eloledger_model.blocks import empty
from eloledger_model.compiled import formula, kernel
from eloledger_model.state import Array, Record, record

KEY = record(hash="u8", owner="u8")
"""`owner` decides the shard, and is the same in all the keys of one learner."""

Word = np.uint64
type _Lanes = tuple[Word, Word, Word, Word]

NO_KEYS = np.zeros(0, KEY)

_SPAN = struct.Struct("=ii")


def keys_of(ids: pa.Array) -> Array:
    """The key of each id in an array of text, plain or dictionary-encoded. A null id has the key zero."""
    if isinstance(ids, pa.DictionaryArray):
        known = grown(keys_of(ids.dictionary), len(ids.dictionary) + 1)
        positions: Array = (ids.indices.fill_null(-1) if ids.null_count else ids.indices).to_numpy()
        return known.take(positions)
    if ids.null_count == len(ids):
        return np.zeros(len(ids), KEY)
    keys = attempt_keys(NO_KEYS, ids)
    if ids.null_count:
        keys[ids.is_null().to_numpy(zero_copy_only=False)] = 0
    return keys


def key_of(text: str) -> Array:
    """`keys_of` for one id."""
    keys, data = np.empty(1, KEY), text.encode()
    _hash_all(keys, NO_KEYS, np.frombuffer(_SPAN.pack(0, len(data)), OFFSET), 0, np.frombuffer(data, BYTE))
    return keys


def attempt_keys(learners: Array, attempt_ids: pa.StringArray) -> Array:
    """An attempt's identity: its id, hashed under its learner's key. With `NO_KEYS`, that key is zero."""
    keys, (_, offsets, text) = empty(len(attempt_ids), KEY), attempt_ids.buffers()
    _hash_all(keys, learners, fixed(offsets, OFFSET), attempt_ids.offset, fixed(text or b"", BYTE))
    return keys


def within(keys: Array, parts: Array) -> Array:
    """The keys of learners' states in one scale or skill each, or all in one. The part zero leaves a key as it is."""
    combined = empty(len(keys), KEY)
    _combine(combined, keys, parts)
    return combined


def order_of(hashes: Array) -> Array:
    """A stable `argsort`. NumPy is several times quicker to sort plain numbers, so each carries its place along."""
    low_bits = Word((1 << len(hashes).bit_length()) - 1)
    order = hashes & ~low_bits
    order |= np.arange(len(hashes), dtype=Word)
    order.sort()
    _finish_order(order, low_bits, hashes)
    return order.view(np.int64)


def tags_of(keys: Array) -> Array:
    """32 bits of each key, for a rule to remember an item or a skill by."""
    return keys["owner"].astype(np.uint32)


@kernel
def _hash_all(keys: Array, under: Array, starts: Array, first: int, text: Array) -> None:
    for row in range(len(keys)):
        k0, k1 = (under[row].hash, under[row].owner) if len(under) else (Word(0), Word(0))
        key = keys[row]
        key.hash, key.owner = _siphash(k0, k1, text, Word(starts[first + row]), Word(starts[first + row + 1]))


@kernel
def _combine(combined: Array, keys: Array, parts: Array) -> None:
    for row in range(len(keys)):
        set_within(combined[row], keys[row], parts[row if len(parts) > 1 else 0])


@kernel
def _finish_order(order: Array, low_bits: Word, hashes: Array) -> None:
    """Leaves only the places, and settles the few whose high bits are alike."""
    start, high_bits = 0, Word(0)
    for end in range(len(order)):
        if order[end] & ~low_bits != high_bits:
            start, high_bits = end, order[end] & ~low_bits
        place, at = order[end] & low_bits, end
        while at > start and hashes[order[at - 1]] > hashes[place]:
            order[at], at = order[at - 1], at - 1
        order[at] = place


@formula
def set_within(combined: Record, key: Record, part: Record) -> None:
    combined.hash, combined.owner = key.hash + part.hash, key.owner


@formula
def _siphash(k0: Word, k1: Word, text: Array, start: Word, end: Word) -> tuple[Word, Word]:
    lanes = (
        k0 ^ Word(0x736F6D6570736575),
        k1 ^ Word(0x646F72616E646F6D ^ 0xEE),
        k0 ^ Word(0x6C7967656E657261),
        k1 ^ Word(0x7465646279746573),
    )
    at = start
    while at + Word(8) <= end:
        lanes = _absorb(lanes, little_endian(text, at, 8))
        at += Word(8)
    v0, v1, v2, v3 = _absorb(lanes, little_endian(text, at, int(end - at)) | (end - start) << Word(56))
    v0, v1, v2, v3 = _round(_round(_round((v0, v1, v2 ^ Word(0xEE), v3))))
    first = v0 ^ v1 ^ v2 ^ v3
    v0, v1, v2, v3 = _round(_round(_round((v0, v1 ^ Word(0xDD), v2, v3))))
    return first, v0 ^ v1 ^ v2 ^ v3


@formula
def little_endian(text: Array, start: Word, size: int) -> Word:
    word = Word(0)
    for byte in range(size):
        word |= Word(text[start + Word(byte)]) << Word(8 * byte)
    return word


@formula
def _absorb(lanes: _Lanes, word: Word) -> _Lanes:
    v0, v1, v2, v3 = lanes
    v0, v1, v2, v3 = _round((v0, v1, v2, v3 ^ word))
    return v0 ^ word, v1, v2, v3


@formula
def _round(lanes: _Lanes) -> _Lanes:
    v0, v1, v2, v3 = lanes
    v0, v2 = v0 + v1, v2 + v3
    v1, v3 = _rotate(v1, 13) ^ v0, _rotate(v3, 16) ^ v2
    v0, v2 = _rotate(v0, 32) + v3, v2 + v1
    return v0, _rotate(v1, 17) ^ v2, _rotate(v2, 32), _rotate(v3, 21) ^ v0


@formula
def _rotate(word: Word, bits: int) -> Word:
    return word << Word(bits) | word >> Word(64 - bits)
