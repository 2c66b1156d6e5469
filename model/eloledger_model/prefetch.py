"""A hint that a state will be needed a few rows from now. It changes no result, only how long memory is waited for."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils

from eloledger_model.state import Array

ROWS_AHEAD = 8

_CACHE_LINE_BYTES = 64


def prefetch(array: Array, index: Any) -> None:
    """Asks for an element of a contiguous array. Uncompiled, it does nothing."""


@numba.extending.overload(prefetch, {"forceinline": True, "_nrt": False}, strict=False)  # type: ignore[untyped-decorator]
def _compiled(array: Any, index: Any) -> Any:
    return lambda array, index: _instruction(array, index)


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def _instruction(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        word, width = ir.IntType(32), context.get_abi_sizeof(context.get_data_type(array.dtype))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        data = context.make_array(array)(context, builder, arguments[0]).data
        start = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        for offset in {*range(0, width, _CACHE_LINE_BYTES), width - 1}:
            builder.call(function, [builder.gep(start, [word(offset)]), word(0), word(3), word(1)])

    return numba.void(array, numba.intp), generate
