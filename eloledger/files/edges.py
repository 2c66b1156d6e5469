"""Looks at just the two ends of each text, which spares most columns a search that would find nothing."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def may_start_with(text: pa.StringArray, words: Iterable[str]) -> bool:
    """False only if no value starts with any of these words, none of which is empty."""
    starts, _, data = _parts(text)
    firsts = data.take(starts, mode="clip").tobytes() if len(data) else b""
    return any(word.encode()[:1] in firsts for word in words)


def may_be_padded(text: pa.StringArray) -> bool:
    """False only if no value starts or ends with white space. As signed bytes, all such are at most a space."""
    starts, ends, data = _parts(text)
    if not len(data) or data.min() > ord(" "):
        return False
    return any(data.take(places, mode="clip").min() <= ord(" ") for places in (starts, ends - 1))


def without_empty(text: pa.StringArray) -> pa.StringArray:
    """The text, with null for each empty value."""
    starts, ends, _ = _parts(text)
    if len(starts) < len(text):
        return pa.nulls(len(text), text.type)
    if (filled := ends > starts).all():
        return text
    valid = filled & text.is_valid().to_numpy(zero_copy_only=False) if text.null_count else filled
    bits = np.packbits(np.append(np.zeros(text.offset, bool), valid), bitorder="little")
    return pa.Array.from_buffers(text.type, len(text), [pa.py_buffer(bits), *text.buffers()[1:]], offset=text.offset)


def _parts(text: pa.StringArray) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int8]]:
    """Where each value starts and ends, in the bytes of them all."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.int8)
    places = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    own = np.frombuffer(data, np.int8)[places[0] : places[-1]]
    places = places - places[0] if places[0] else places
    return places[:-1], places[1:], own
