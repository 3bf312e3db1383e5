"""Users' arrays, of any integer type and layout, as the kernel's int32 buffers."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError, InputTypeError
from .ring import Ring

INT32 = np.dtype(np.int32)
_CACHE_LINE = 64


def polynomials(values: ArrayLike, name: str, ring: Ring, axes: tuple[str, ...] = ()) -> NDArray[Any]:
    """`values` as an integer array of shape (..., *axes, n). A NumPy integer array is not copied."""
    array = (
        values if type(values) is np.ndarray and values.dtype.kind in "iub" else _integers(values, name, ring)
    )
    if array.ndim <= len(axes) or array.shape[-1] != ring.n:
        expected = ", ".join(("...", *axes, str(ring.n)))
        raise InputError(
            f"{name} has shape {array.shape}; expected ({expected}), with the coefficients last. "
            "Pad a shorter polynomial with zeros, or open NTTOverlay(n=...) for another size."
        )
    return array


def kernel_input(array: NDArray[Any], ring: Ring) -> NDArray[np.int32]:
    """Contiguous int32 that equal `array` modulo q."""
    kind, size = array.dtype.kind, array.itemsize
    if size < 4 or (size == 4 and kind == "i"):
        return _contiguous(array, np.int32)
    return _narrowing()(_contiguous(array, np.uint64 if size == 8 and kind == "u" else np.int64), ring)


def without_repeats(array: NDArray[Any], core_axes: int) -> NDArray[Any]:
    """Undoes `np.broadcast_to` on the batch axes, so that an operand is seen to be shared."""
    strides = array.strides[:-core_axes]
    return array[tuple(slice(None if stride else 1) for stride in strides)] if 0 in strides else array


def batch_slice(array: NDArray[Any], batch: tuple[int, ...], core_axes: int, items: range) -> NDArray[Any]:
    """These items of the flattened batch, with `array` broadcast to it. Copies no more than them."""
    core = array.shape[-core_axes:]
    flattens_in_place = array.flags.c_contiguous or array.ndim == core_axes + 1
    if flattens_in_place and math.prod(array.shape[:-core_axes]) == math.prod(batch):
        return array.reshape(-1, *core)[items.start : items.stop]
    positions = np.unravel_index(np.arange(items.start, items.stop), batch)
    return np.broadcast_to(array, batch + core)[positions]


def check_out(out: object, shape: tuple[int, ...]) -> None:
    if not isinstance(out, np.ndarray) or out.dtype.kind not in "iu" or out.itemsize < 4:
        found = getattr(out, "dtype", type(out).__name__)
        raise InputTypeError(f"out must be an array of 32- or 64-bit integers, not {found}. Use int32.")
    if out.shape != shape:
        raise InputError(f"out has shape {out.shape}; the result has shape {shape}.")
    if not out.flags.writeable:
        raise InputError("out is read-only. Pass a writable array, or leave it out.")


def aligned_empty(shape: tuple[int, ...]) -> NDArray[np.int32]:
    """Starts on a cache line, so that no vector straddles two."""
    padded = np.empty(4 * math.prod(shape) + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, INT32, padded, -padded.ctypes.data % _CACHE_LINE)


def _contiguous(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


@functools.cache
def _narrowing() -> Callable[[NDArray[Any], Ring], NDArray[np.int32]]:
    """Imported late, so that int32 on a device never loads Numba."""
    from .narrowing import narrow

    return narrow


def _integers(values: Any, name: str, ring: Ring) -> NDArray[Any]:
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked coefficients. Give them values with .filled(0).")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "iub":
            return array
        if array.dtype == object or isinstance(values, list | tuple):
            # NumPy makes floats of a list with both -1 and 2^63, so Python's own integers are reduced.
            exact = np.asarray(values, object)
            return np.array([operator.index(x) % ring.q for x in exact.flat], INT32).reshape(exact.shape)
        problem = f"it holds {array.dtype}"
    except (TypeError, ValueError) as error:
        problem = str(error).split(". ")[0]
    raise InputTypeError(
        f"{name} must be an array of integers, but {problem}. "
        "If its values are whole numbers, convert them with .astype(np.int64)."
    )
