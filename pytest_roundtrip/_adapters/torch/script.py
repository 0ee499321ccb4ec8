"""TorchScript: by code and state. The Python objects around them are only wrappers."""

from types import MethodType
from typing import Any, Final

import torch

from ..._snapshot.classes import attributes
from ..._snapshot.parts import PRINT_TRACE, Adapter, Label, Parts, Text, fact
from .modules import LABELS, module_parts
from .script_code import code_of
from .tensors import without_class

_WRAPPING: Final = ("_c", "_concrete_type", "_initializing", "training", *LABELS)


def _member(value: object) -> object:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_member, value))
    if isinstance(value, dict):
        return {key: _member(item) for key, item in value.items()}
    return without_class(value) if isinstance(value, torch.Tensor) else value


def _module(module: Any) -> Parts:
    state = attributes(module)
    if "_actual_script_module" in state:  # what torch.jit.trace returns only forwards to this
        return _module(state["_actual_script_module"])
    native = state["_c"]
    methods = (
        n for n, value in state.items() if isinstance(value, torch.ScriptMethod | MethodType)
    )
    parts = module_parts(module, (*_WRAPPING, *methods))
    parts |= {kind: {n: _member(value) for n, value in state[kind].items()} for kind in LABELS}
    members = {name for kind in LABELS for name in parts[kind]}
    for name, _ in torch._C._jit_debug_module_iterators(native)["named_attributes"]:
        if name in members:
            continue
        value = native.getattr(name)
        if isinstance(value, torch._C.ScriptModule):  # freezing leaves it unlisted until a load
            parts["_modules"][name] = torch.jit._recursive.wrap_cpp_module(value)
        else:
            parts[Label(name)] = _member(value)
    for name in native._method_names():
        parts[Label(f"{name}.code")] = code_of(native._get_method(name))
    return parts


def _object(native: Any) -> Parts:
    """A TorchScript class's instance, such as the packed weights of a quantized layer."""
    parts: Parts = {fact("name"): Text(native._type().qualified_name())}
    if native._has_method("__getstate__"):
        parts[fact("state")] = _member(native.__getstate__())
    return parts


_FUNCTION: Final = Adapter(lambda function: {Label("code"): code_of(function)}, mutable=False)

ADAPTERS = {
    "torch.jit._script.ScriptModule": Adapter(
        _module,
        LABELS,
        probe=PRINT_TRACE,
        type_name="torch.jit.ScriptModule",
        wraps=("_c", "_actual_script_module._c"),
    ),
    "torch.jit.ScriptFunction": _FUNCTION,
    "torch.ScriptMethod": _FUNCTION,
    "torch.Graph": Adapter(lambda graph: {fact("text"): str(graph)}),
    # Packed weights are replaced and never changed, so a copy may share them.
    "torch.ScriptObject": Adapter(_object, owned=False),
}
