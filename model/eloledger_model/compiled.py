"""Compiles kernels so that they give the same bits on every CPU and never run stale code.

Without `fastmath`, numba neither reorders nor fuses float operations. Its cache notices a change only in a
function's own file, though, so ours sits in a folder named after all the source that a kernel could inline.
"""

import functools
import hashlib
import inspect
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import platformdirs
from numba.core import event
from numba.extending import overload

CACHE_ROOT = Path(os.environ.get("ELOLEDGER_CACHE_DIR") or platformdirs.user_cache_dir("eloledger"))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A compiled loop that Python calls. It releases the GIL.

    Give it the same kinds of record every time: numba's cache can confuse versions that differ in nothing else.
    """
    if numba.config.DISABLE_JIT:
        return np.errstate(over="ignore")(function)  # Hashes wrap around on purpose.
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder(Path(inspect.getfile(function)).parent))
    try:
        return cast(Function, numba.njit(cache=_can_cache(), nogil=True, error_model="numpy")(function))
    finally:
        numba.config.CACHE_DIR = users_folder


def formula[Function: Callable[..., Any]](function: Function) -> Function:
    """A small function that is inlined into the kernels that call it. Called from Python, it runs as Python.

    It may make an array only if it returns one. All others are spared counting references to the arrays that they are
    given, which costs ten table lookups.
    """
    returns_array = "Array" in str(function.__annotations__["return"])
    options = {"forceinline": True, "error_model": "numpy", "_nrt": returns_array}
    # With `prefer_literal`, a loop over a constant argument unrolls.
    overload(function, options, strict=False, prefer_literal=True)(lambda *_: function)
    return function


@functools.cache
def cache_folder(package: Path) -> Path:
    """Where the kernels of a package are kept, until its source or the model's changes."""
    sources = sorted({*package.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    digest = hashlib.sha256(b"".join([bytes(package), *(source.read_bytes() for source in sources)]))
    return CACHE_ROOT / digest.hexdigest()[:16]


@functools.cache
def _can_cache() -> bool:
    with suppress(OSError):
        CACHE_ROOT.mkdir(parents=True, exist_ok=True)
    return os.access(CACHE_ROOT, os.W_OK)


def when_compiling(tell: Callable[[], None]) -> AbstractContextManager[Any]:
    """Calls `tell` the first time that a kernel has to be compiled, because it is not in the cache."""
    once = functools.cache(tell)
    listener = type("Listener", (event.Listener,), {"on_start": lambda *_: once(), "on_end": lambda *_: None})
    installed: AbstractContextManager[Any] = event.install_listener("numba:compile", listener())
    return installed
