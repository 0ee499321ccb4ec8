"""numpy arrays, masked arrays, scalars and dtypes."""

from functools import lru_cache
from typing import Any

import numpy as np

from .._snapshot.classes import attributes
from .._snapshot.elements import KEPT_BYTES, Elements, Tolerance, Unequal, rounding, stored_view
from .._snapshot.parts import ITEMS, Adapter, Label, Numbers, Parts, Text, fact

_DTYPE, _SHAPE, _VALUES, _METADATA = map(fact, ("dtype", "shape", "values", "dtype metadata"))
_STRIDES, _FLAGS = fact("strides", "layout"), fact("flags", "layout")
_WRITEABLE, _READ_ONLY = Text("writeable"), Text("read-only")


class ArrayElements(Elements):
    __slots__ = ()

    def compare(
        self, mine: Any, other: Elements, theirs: Any, tolerance: Tolerance
    ) -> Unequal | None:
        before, after = np.broadcast_arrays(
            np.frombuffer(mine, self.dtype).reshape(self.stored),
            np.frombuffer(theirs, self.dtype).reshape(other.stored),
        )
        with np.errstate(all="ignore"):
            unequal = _unequal(before, after, tolerance)
        if not unequal.any():
            return None
        first = tuple(map(int, np.unravel_index(unequal.argmax(), unequal.shape)))
        close = None
        if self.dtype.kind in "fc":
            known = ~(np.isnan(before) & np.isnan(after))
            with np.errstate(all="ignore"):
                close = rounding(before[known], after[known], float(np.finfo(self.dtype).eps))
        return Unequal(int(unequal.sum()), first, before[first].item(), after[first].item(), close)

    def numbers(self) -> list[Any]:
        array = np.frombuffer(self.contents(), self.dtype).reshape(self.stored)
        flat = np.broadcast_to(array, self.shape).reshape(-1)
        if self.dtype.kind == "c":
            flat = np.stack([flat.real, flat.imag], -1).reshape(-1)
        return list(flat.tolist() if self.dtype.kind in "biufc" else map(str, flat))


def _unequal(before: Any, after: Any, tolerance: Tolerance) -> Any:
    # By value and not by bytes, since records and long doubles have padding.
    if before.dtype.names:
        fields = (_unequal(before[name], after[name], tolerance) for name in before.dtype.names)
        return np.any([field.reshape(*before.shape, -1).any(-1) for field in fields], axis=0)
    if before.dtype.kind in "fc" and any(tolerance):
        return ~np.isclose(after, before, *tolerance, equal_nan=True)
    if before.dtype.kind == "c":
        real, imaginary = (
            _unequal(get(before), get(after), tolerance) for get in (np.real, np.imag)
        )
        return real | imaginary
    if before.dtype.kind == "f":
        same = (before == after) & (np.signbit(before) == np.signbit(after))
        return ~(same | (np.isnan(before) & np.isnan(after)))
    if before.dtype.kind in "mM":
        return before.astype("i8") != after.astype("i8")
    return np.asarray(before != after)


@lru_cache(256)
def _spelling(dtype: Any, _: object) -> Text:
    return Text(dtype)


def _name(dtype: Any) -> Text:
    """Printing a dtype takes longer than all the rest of a small array."""
    # Some equal dtypes print differently, and some can't be hashed.
    is_plain = dtype.kind in "biufcV"
    return _spelling(dtype, (dtype.char, dtype.isalignedstruct)) if is_plain else Text(dtype)


def _memory(array: Any) -> int | None:
    if not array.size or not array.flags.writeable:
        return None
    while isinstance(array.base, np.ndarray):
        array = array.base
    return int(array.ctypes.data)


def _values(array: Any, memory: int | None) -> Elements:
    if array.nbytes <= KEPT_BYTES and 0 not in array.strides:  # most are, and this is quicker
        return ArrayElements(array.dtype, array.shape, array.shape, array.tobytes, memory)
    stored, strides = stored_view(array.shape, array.strides, array.itemsize or 1)
    view = array
    if len(stored) != array.ndim:
        view = np.lib.stride_tricks.as_strided(array, stored, strides)
    elif stored != array.shape:
        view = array[tuple(map(slice, stored))]

    def read() -> Any:
        return np.ascontiguousarray(view).reshape(-1).view("u1").data if view.nbytes else b""

    return ArrayElements(array.dtype, array.shape, stored, read, memory)


def _array(obj: Any) -> Parts:
    array = np.ndarray.view(obj, type=np.ndarray)  # runs none of a subclass's code
    dtype, shape, strides = array.dtype, array.shape, array.strides
    if 0 in shape or 1 in shape:  # no step is ever taken along these
        strides = tuple(s for s, n in zip(strides, shape, strict=True) if n > 1 and array.size)
    parts: Parts = {
        _DTYPE: _name(dtype),
        _SHAPE: Numbers(shape),
        _STRIDES: Numbers(strides),
        _FLAGS: _WRITEABLE if array.flags.writeable else _READ_ONLY,
    }
    if dtype.metadata:
        parts[_METADATA] = dict(dtype.metadata)
    if dtype.hasobject:
        parts[ITEMS] = array.tolist()
    else:
        parts[_VALUES] = _values(array, _memory(array))
    # A matrix keeps `_getitem` only to tell itself that it is being indexed.
    return parts if type(obj) is np.ndarray else parts | attributes(obj, without=["_getitem"])


def _masked(array: Any) -> Parts:
    parts = _array(array)
    fill, mask, hard = (parts.pop(name, None) for name in ("_fill_value", "_mask", "_hardmask"))
    for name in ("_sharedmask", "_isfield", "_basedict"):
        parts.pop(name, None)
    dtype = np.ndarray.view(array, type=np.ndarray).dtype
    # "No mask" and "no fill value" come back spelt out.
    fill = np.ma.default_fill_value(dtype) if fill is None else fill
    if not np.ndim(mask):
        mask = np.full(array.shape, mask, np.ma.make_mask_descr(dtype))
    return parts | {
        Label("mask"): np.array(mask, order="C"),
        Label("fill_value"): np.array(fill).astype(dtype),
        Label("hardmask"): hard,
    }


def _scalar(scalar: Any) -> Parts:
    array = np.asarray(scalar)
    values = array.tolist() if array.dtype.hasobject else _values(array, None)
    return {_DTYPE: _name(array.dtype), fact("value"): values} | attributes(scalar)


def _dtype(dtype: Any) -> Parts:
    return {fact("name"): Text(dtype), _METADATA: dict(dtype.metadata or {})}


ADAPTERS = {
    "numpy.ndarray": Adapter(_array, complete=True),
    "numpy.ma.MaskedArray": Adapter(_masked, complete=True),
    "numpy.ma.core.MaskedArray": Adapter(_masked, complete=True),
    "numpy.ma.core.MaskedConstant": Adapter(lambda _: {}, mutable=False, complete=True),
    "numpy.generic": Adapter(_scalar, mutable=False, complete=True),
    # `long` and `long long` have two classes even where they are the same type.
    "numpy.dtype": Adapter(
        _dtype, mutable=False, owned=False, complete=True, type_name="numpy.dtype"
    ),
    "numpy.ufunc": Adapter(
        lambda f: {fact("name"): Text(f.__name__)}, mutable=False, complete=True
    ),
}
