"""TorchScript: by code and state."""

from typing import Any, Final

import torch

from .._snapshot.classes import attributes
from .._snapshot.parts import PRINT_TRACE, Adapter, Label, Parts, Text, fact
from .torch_modules import LABELS, module_parts

_WRAPPING: Final = (
    *("_c", "_concrete_type", "_initializing", "_actual_script_module", "_name", "training"),
    *LABELS,
)


def _module(module: Any) -> Parts:
    state = attributes(module)
    if "_actual_script_module" in state:  # what torch.jit.trace returns only forwards to this
        return _module(state["_actual_script_module"])
    native = state["_c"]
    methods = tuple(name for name, value in state.items() if isinstance(value, torch.ScriptMethod))
    parts = module_parts(module, (*_WRAPPING, *methods))
    parts |= {name: dict(state[name].items()) for name in LABELS}
    members = {name for label in LABELS for name in parts[label]}
    for name, _ in torch._C._jit_debug_module_iterators(native)["named_attributes"]:
        if name not in members:
            parts[Label(name)] = native.getattr(name)
    return parts | {
        Label(f"{name}.code"): _code(native._get_method(name)) for name in native._method_names()
    }


def _code(function: Any) -> str:
    return str(function.code)


def _object(native: Any) -> Parts:
    """A TorchScript class's instance, such as the packed weights of a quantized layer."""
    parts: Parts = {fact("name"): Text(native._type().qualified_name())}
    if native._has_method("__getstate__"):
        parts[fact("state")] = native.__getstate__()
    return parts


ADAPTERS = {
    "torch.jit._script.ScriptModule": Adapter(_module, LABELS, wraps="_c", probe=PRINT_TRACE),
    "torch.jit.ScriptFunction": Adapter(
        lambda function: {Label("code"): _code(function)}, mutable=False
    ),
    "torch.ScriptMethod": Adapter(lambda method: {Label("code"): _code(method)}, mutable=False),
    "torch.Graph": Adapter(lambda graph: {fact("text"): str(graph)}),
    "torch.ScriptObject": Adapter(_object),
}
