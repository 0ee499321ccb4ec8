"""Hypothesis strategies. By default, each draws only what survives the default serializers."""

import typing as _typing
from importlib import import_module as _import_module

from .._warm_up import warm_up as _warm_up

__all__ = ["fx_graphs", "inputs_for", "jagged_tensors", "modules", "objects", "tensors"]

if _typing.TYPE_CHECKING:
    from ._fx import fx_graphs
    from ._modules import inputs_for, modules
    from ._objects import objects
    from ._tensors import jagged_tensors, tensors
else:
    # `objects` needs no torch, so each strategy loads when it is asked for.
    _HOMES = {
        "fx_graphs": "._fx",
        "inputs_for": "._modules",
        "modules": "._modules",
        "objects": "._objects",
    }

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module(_HOMES.get(name, "._tensors"), __name__), name)

    def __dir__():
        return sorted({*globals(), *__all__})


_warm_up()
