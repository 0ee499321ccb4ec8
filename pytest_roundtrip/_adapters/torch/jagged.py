"""Nested jagged tensors."""

import sys
from typing import Any, Final

import torch

from ..._snapshot.parts import Adapter, Parts, Shared, Text, fact
from .tensors import READ_SHAPE, subclass_parts

# Not imported here: that would change what a weights-only load allows.
_HOME: Final = "torch.nested._internal.nested_tensor"
# `_size` and `_strides` follow from the rest, but for the symbol's name, which doesn't count.
_DERIVED: Final = ("_size", "_strides", "_metadata_cache")
_NAMES: Final = {"_values": "values", "_offsets": "offsets", "_lengths": "lengths"}


def _symbol(size: Any) -> int:
    return int(size.node.nested_int())


def _stated_lengths(state: dict[str, Any], source: Any) -> Parts:
    """A cached longest or shortest row that can't be computed again is state: padding obeys it."""
    cache, has_holes = state.get("_metadata_cache"), state["_lengths"] is not None
    is_readable = type(source) is torch.Tensor and source.untyped_storage().data_ptr()
    if not (cache and is_readable and source.numel() > 1 - has_holes):
        return {}
    rows = source if has_holes else source.diff()
    parts: Parts = {}
    for name, real in (("max_seqlen", rows.max()), ("min_seqlen", rows.min())):
        cached = cache.get(name)
        length = cached.size(0) if torch.is_tensor(cached) else cached
        if length not in (None, real.item()):
            parts[fact(f"stated {name}")] = length
    return parts


def _jagged(tensor: Any) -> Parts:
    state = vars(tensor)
    parts = subclass_parts(tensor, without=(*_DERIVED, *_NAMES, "_ragged_idx"))
    parts |= {fact(shown): state[name] for name, shown in _NAMES.items()}
    symbol = _symbol(state["_size"][state["_ragged_idx"]])
    # Operations take the result's symbol from this tensor, and fail if it isn't the input's.
    source = state["_offsets"] if state["_lengths"] is None else state["_lengths"]
    parts |= _stated_lengths(state, source)
    registered = sys.modules[_HOME]._tensor_symint_registry.get(source)
    is_bound = registered is not None and _symbol(registered) == symbol
    return parts | {
        fact("ragged dimension"): state["_ragged_idx"],
        fact("ragged size"): Shared(("ragged size", symbol)),
        fact("ragged symbol"): Text(
            "that of its offsets" if is_bound else "one unknown to its offsets"
        ),
    }


ADAPTERS = {
    f"{_HOME}.NestedTensor": Adapter(_jagged, probe=READ_SHAPE),
}
