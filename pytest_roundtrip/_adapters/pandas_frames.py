"""pandas objects, by their values, dtypes, axes, names and `attrs`, and not by their blocks."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._snapshot.classes import attributes
from .._snapshot.parts import ITEMS, Adapter, Label, Pairs, Parts, Text, fact
from .._text import type_name

_INTERNAL = ("_mgr", "_attrs", "_flags", "_item_cache", "_is_copy", "_cacher", "_cache")


def _column(values: Any) -> object:
    """The array behind a Series or an Index."""
    if not isinstance(values.dtype, np.dtype):
        return values.array
    # How columns share and order their memory is pandas's own business.
    array = np.ascontiguousarray(values.to_numpy()).view()
    array.flags.writeable = False
    return array


def _common(obj: Any, *without: str) -> Parts:
    own = attributes(obj, without=_INTERNAL + without)
    # pandas lists this name as its own, but on a frame it can only be the user's.
    return {Label(n) if n == "_name" else n: part for n, part in own.items()} | {
        Label("index"): obj.index,
        Label("attrs"): dict(obj.attrs),
        Label("flags.allows_duplicate_labels"): obj.flags.allows_duplicate_labels,
    }


def _frame(frame: Any) -> Parts:
    names = frame.columns.tolist()
    # Going through a plain view keeps pandas from caching the columns on the original.
    columns = [_column(column) for _, column in pd.DataFrame(frame, copy=False).items()]
    by_name = len(set(map(repr, names))) == len(names)
    return _common(frame) | {
        Label("columns"): frame.columns,
        ITEMS: Pairs(names if by_name else range(len(names)), columns),
    }


def _series(series: Any) -> Parts:
    return _common(series, "_name") | {Label("name"): series.name, ITEMS: _column(series)}


def _index(index: Any) -> Parts:
    parts: Parts = {
        Label("names"): tuple(index.names),
        Label("freq"): getattr(index, "freq", None),
    }
    if isinstance(index, pd.MultiIndex):
        return parts | {
            Label("levels"): tuple(index.levels),
            Label("codes"): tuple(map(np.array, index.codes)),
        }
    if isinstance(index, pd.RangeIndex):
        return parts | {fact("range"): Text(range(index.start, index.stop, index.step))}
    return parts | {ITEMS: _column(index)}


def _extension_array(array: Any) -> Parts:
    parts: Parts = {Label("dtype"): array.dtype}
    if isinstance(array, pd.Categorical):
        return parts | {Label("codes"): np.array(array.codes)}
    if hasattr(array, "asi8"):
        return parts | {fact("values"): np.array(array.asi8)}
    return parts | {ITEMS: list(array)}


def _extension_dtype(dtype: Any) -> Parts:
    parts: Parts = {fact("name"): Text(dtype)}
    if isinstance(dtype, pd.CategoricalDtype):
        parts |= {Label("categories"): dtype.categories, Label("ordered"): dtype.ordered}
    return parts


def _offset(offset: Any) -> Parts:
    fields = {"n": offset.n, "normalize": offset.normalize, **offset.kwds}
    if (calendar := fields.pop("calendar", None)) is not None:
        fields |= {f"calendar.{n}": getattr(calendar, n).tolist() for n in ("weekmask", "holidays")}
    return {Label(name): value for name, value in fields.items()}


def _value(parts: Callable[[Any], Parts]) -> Adapter:
    return Adapter(parts, mutable=False, owned=False)


ADAPTERS = {
    type_name(pd.DataFrame): Adapter(_frame),
    type_name(pd.Series): Adapter(_series),
    type_name(pd.Index): _value(_index),
    type_name(pd.api.extensions.ExtensionArray): _value(_extension_array),
    type_name(pd.api.extensions.ExtensionDtype): _value(_extension_dtype),
    type_name(pd.offsets.BaseOffset): _value(_offset),
    type_name(pd.Period): _value(lambda period: {fact("name"): Text(repr(period))}),
}
