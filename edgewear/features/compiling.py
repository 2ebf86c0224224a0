"""How the kernels are compiled, and three operations that Numba's own would spoil or slow down."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import numba
import numba.core.event
import numba.extending
from llvmlite import ir

# Numba looks for BLAS by importing scipy.linalg, which keeps 15 MB for good. No kernel needs it.
if (blas := "scipy.linalg.cython_blas") not in sys.modules:
    sys.modules[blas] = None  # type: ignore[assignment]
    try:
        importlib.import_module("numba.np.arraymath")
    finally:
        del sys.modules[blas]

COMPILER = numba.core.event.TimingListener()  # `done` once a kernel was not found in the cache
numba.core.event.register("numba:compile", COMPILER)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile with only those fastmath flags that let NaN and infinity through."""
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, nogil=True, **options)
    except RuntimeError:  # a read-only install with no cache directory
        return numba.njit(function, nogil=True, **options)


def _difference(context: Any, a: Any, b: Any) -> Any:
    return a(a, b), lambda context, builder, signature, values: builder.fsub(*values, flags=["nsz"])


def _extreme(name: str) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = values[0].type
        function = builder.module.declare_intrinsic(name, [kind], ir.FunctionType(kind, [kind, kind]))
        return builder.call(function, values, fastmath=["nnan", "nsz"])

    return numba.extending.intrinsic(lambda context, a, b: (a(a, b), build))


# `a - b`, rounded on the spot: fastmath would regroup it with its neighbours, and lose a small result.
difference: Any = numba.extending.intrinsic(_difference)
# `max` and `min` that vectorise. If either value is NaN, the result means nothing.
larger, smaller = _extreme("llvm.maxnum"), _extreme("llvm.minnum")
