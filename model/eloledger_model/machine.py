"""Two instructions that numba has no words for."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from eloledger_model.state import Array

ROWS_AHEAD = 8

_CACHE_LINE_BYTES = 64


def prefetch(array: Array, index: Any) -> None:
    """Hints that an element will be needed a few rows from now. Uncompiled, it does nothing."""


def folded_product(left: np.uint64, right: np.uint64) -> np.uint64:
    """The two halves of the 128-bit product, laid over each other."""
    high, low = divmod(int(left) * int(right), 2**64)
    return np.uint64(high ^ low)


@numba.extending.overload(prefetch, {"forceinline": True, "_nrt": False}, strict=False)  # type: ignore[untyped-decorator]
def _compiled_prefetch(array: Any, index: Any) -> Any:
    return lambda array, index: _prefetch(array, index)


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        word, width = ir.IntType(32), context.get_abi_sizeof(context.get_data_type(array.dtype))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        given = context.make_array(array)(context, builder, arguments[0])
        element = cgutils.get_item_pointer(context, builder, array, given, [arguments[1]])
        start = builder.bitcast(element, cgutils.voidptr_t)
        for offset in {*range(0, width, _CACHE_LINE_BYTES), width - 1}:
            builder.call(function, [builder.gep(start, [word(offset)]), word(0), word(3), word(1)])

    return numba.void(array, numba.intp), generate


@numba.extending.overload(folded_product, {"forceinline": True}, strict=False)  # type: ignore[untyped-decorator]
def _compiled_product(left: Any, right: Any) -> Any:
    return lambda left, right: _folded_product(left, right)


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def _folded_product(_: Any, left: Any, right: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(word, wide) for word in arguments))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), ir.IntType(64))

    return numba.uint64(numba.uint64, numba.uint64), generate
