"""`nn.Module`, with paths that read `obj.encoder[1].weight`."""

import sys
from types import FunctionType
from typing import Any, Final

from ..._snapshot.classes import attributes, mro
from ..._snapshot.parts import Adapter, Label, Parts, Style, Text, fact
from ..._text import type_name

LABELS: Final = {
    name: Label(name, style=Style.MEMBERS) for name in ("_parameters", "_buffers", "_modules")
}
_KEYED: Final = LABELS | {
    name: Label(name, style=Style.INLINE) for name in ("_parameters", "_modules")
}

_HOOKS: Final = tuple(
    (f"_{kind}_hooks", Label(f"_{kind}_hooks"))
    for kind in (
        *("forward_pre", "forward", "backward_pre", "backward"),
        *("state_dict_pre", "state_dict", "load_state_dict_pre", "load_state_dict_post"),
    )
)
# Each marks some of the hooks in another dict, by their keys.
_HOOK_FLAGS: Final = (
    ("_forward_pre_hooks_with_kwargs", "_forward_pre_hooks"),
    ("_forward_hooks_with_kwargs", "_forward_hooks"),
    ("_forward_hooks_always_called", "_forward_hooks"),
)
_RECOMPUTING: Final = (
    "torch.nn.utils.spectral_norm.SpectralNorm",
    "torch.nn.utils.weight_norm.WeightNorm",
    "torch.nn.utils.prune.BasePruningMethod",
)
_PERSISTENCE: Final = Label("persistence", style=Style.ASPECTS)
_PERSISTENT, _TRANSIENT = Text("a persistent buffer"), Text("a non-persistent buffer")
_REGISTRIES, _COMPLETE = fact("hook registries"), Text("complete")


def module_parts(module: Any, without: tuple[str, ...] = ()) -> Parts:
    parts = attributes(module, without)
    if "torch.distributed.fsdp" in sys.modules:
        parts |= {name: _without_fsdps(parts[name]) for name, _ in _HOOKS if parts.get(name)}
    # Hooks count by their order. Their keys come from a global counter, and mean nothing.
    for name, hooks in _HOOK_FLAGS:
        if marked := parts.pop(name, None):
            parts[Label(name)] = [key in marked for key in parts[hooks]]
    parts[_REGISTRIES] = _COMPLETE
    for name, label in _HOOKS:
        if hooks := parts.pop(name, None):
            parts[label] = list(hooks.values())
            if name == "_forward_pre_hooks":
                _mark_recomputed(parts, hooks.values())
        elif hooks is None:
            parts[_REGISTRIES] = Text(f"without {name}")
    transient = parts.pop("_non_persistent_buffers_set", ())
    if buffers := parts.get("_buffers"):
        parts[_PERSISTENCE] = {n: _TRANSIENT if n in transient else _PERSISTENT for n in buffers}
    if parts.pop("_compiled_call_impl", None) is not None:
        parts[fact("Module.compile()", "metadata")] = Text("in effect")
    return parts


def _without_fsdps(hooks: dict[int, Any]) -> dict[int, Any]:
    """Leave out FSDP2's own hooks. It adds them as it runs, and they hold its run-time state."""
    functions = {key: attributes(hook).get("hook", hook) for key, hook in hooks.items()}
    plain = {key: each for key, each in functions.items() if type(each) is FunctionType}
    own = {k for k, f in plain.items() if str(f.__module__).startswith("torch.distributed.fsdp.")}
    return {key: hook for key, hook in hooks.items() if key not in own}


def _mark_recomputed(parts: Parts, hooks: Any) -> None:
    """Pruning and the older norms compute a weight anew before each call."""
    for hook in hooks:
        if any(type_name(base) in _RECOMPUTING for base in mro(type(hook))):
            name = vars(hook).get("name") or vars(hook).get("_tensor_name")
            if name in parts:
                parts[Label(name, "cache")] = parts.pop(name)


def _wrapped_hook(wrapper: Any) -> Parts:
    state = attributes(wrapper)
    parts: Parts = {
        Label(name): state.pop(name, None) for name in ("hook", "with_module", "module")
    }
    # The rest is copied from the hook, to make the wrapper look like it.
    copied = Text("those of the hook" if state else "the wrapper's own")
    return parts | {fact("the wrapper's name and docstring", "metadata"): copied}


def _handle(handle: Any) -> Parts:
    keys = list(handle.hooks_dict_ref() or ())
    # Only a forward hook's handle has extra dicts. Any other may be a tensor's, whose hooks go.
    label = fact("the hook that it removes", None if handle.extra_dict_ref else "grad")
    return {label: Text(f"number {keys.index(handle.id)}") if handle.id in keys else None}


ADAPTERS = {
    "torch.nn.modules.module.Module": Adapter(module_parts, LABELS, complete=True),
    "torch.nn.modules.container.ModuleDict": Adapter(module_parts, _KEYED, complete=True),
    "torch.nn.modules.container.ParameterDict": Adapter(module_parts, _KEYED, complete=True),
    "torch.nn.modules.module._WrappedHook": Adapter(_wrapped_hook, complete=True),
    "torch.utils.hooks.RemovableHandle": Adapter(_handle, owned=False, complete=True),
}
