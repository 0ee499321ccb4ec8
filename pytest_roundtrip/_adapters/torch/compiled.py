"""Modules from `torch.compile`: by the module, the settings and the wrapper's own hooks."""

import inspect
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any, Final

from ..._snapshot.parts import Adapter, Label, Parts, Text, fact
from .modules import LABELS, module_parts

# Made anew from the context whenever a wrapper is built.
_REBUILT: Final = ("forward", "_forward", "dynamo_ctx", "get_compiler_config")
_REBUILT_PREFIXES: Final = ("_torchdynamo_", "_is_torch_compile")
_LINKS: Final = ("_torchdynamo_orig_backend", "_torchdynamo_orig_callable")


def _callbacks(context: Any) -> Iterator[Any]:
    """From the context's callback inwards; the last is the backend."""
    callback = context.callback
    while callback is not None:
        yield callback
        state = getattr(callback, "__dict__", {})
        callback = next((state[link] for link in _LINKS if link in state), None)


def _context(context: Any) -> Parts:
    callbacks = list(_callbacks(context)) or [None]
    backend = callbacks[-1]
    state = getattr(backend, "__dict__", {})
    is_wrapper = type(backend).__name__.startswith("_TorchCompile")
    return {
        fact("mode"): Text(type(context).__name__),
        fact("backend"): backend.compiler_name if is_wrapper else backend,
        fact("backend options"): dict(state.get("config") or state.get("kwargs") or {}),
        fact("dynamic"): context._dynamic,
        # A restored context says fullgraph=False, but its callback still enforces it.
        fact("fullgraph"): any(getattr(callback, "_one_graph", False) for callback in callbacks),
    }


def _forward(module: Any) -> Text | None:
    """Whether `forward` is still the compiler's wrapper around the module."""
    state = vars(module)
    if (forward := state.get("forward")) is None:
        return None
    if getattr(forward, "__self__", None) is module:  # it initialises a lazy module first
        forward = state.get("_forward", forward)
    if type(forward) is FunctionType and "_dynamo" in forward.__code__.co_filename:
        inner = inspect.unwrap(forward, stop=_is_no_function)
        wrapped = state["_modules"]["_orig_mod"]
        if (inner.__self__ if type(inner) is MethodType else inner) is wrapped:
            return Text("the compiled module")
    return Text("another function")


def _is_no_function(value: object) -> bool:
    return type(value) is not FunctionType


def _compiled(module: Any) -> Parts:
    rebuilt = (name for name in vars(module) if name.startswith(_REBUILT_PREFIXES))
    parts = module_parts(module, (*_REBUILT, *rebuilt)) | {Label("forward"): _forward(module)}
    return parts | _context(vars(module)["dynamo_ctx"])


ADAPTERS = {
    "torch._dynamo.eval_frame.OptimizedModule": Adapter(_compiled, LABELS),
    "torch._dynamo.eval_frame._TorchDynamoContext": Adapter(_context, owned=False),
}
