"""tensordict's containers, with paths that read `obj['next']['reward']`."""

from typing import Any, Final

from .._snapshot.classes import attributes
from .._snapshot.parts import Adapter, Label, Parts, Style

# tensordict drops these when it pickles, and builds them again as needed.
_CACHES: Final = (
    *("_last_op", "_cache", "_locked_schema", "_is_initialized"),
    "__lock_parents_weakrefs",
)
_PUBLIC: Final = {f"_{name}": Label(name) for name in ("batch_size", "device", "is_locked")}


def _state(obj: Any) -> Parts:
    parts = attributes(obj, without=_CACHES)
    return parts | {"_is_locked": bool(parts.get("_is_locked"))}


def _adapter(style: Style) -> Adapter:
    contents = {name: Label(name, style=style) for name in ("_tensordict", "_non_tensordict")}
    return Adapter(_state, _PUBLIC | contents, complete=True)


ADAPTERS = {
    "tensordict.base.TensorDictBase": _adapter(Style.INLINE),
    "tensordict.tensorclass._getstate": _adapter(Style.MEMBERS),
}
