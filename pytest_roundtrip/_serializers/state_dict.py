"""A checkpoint: save the state dict, and load it into an object that `fresh()` builds."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.nn.modules.lazy import LazyModuleMixin

from .._compare.differences import Change, Difference
from .._errors import OptionError
from .._text import type_name
from . import torch_save
from .base import Codec

Restore = Callable[[Any, Any], None]  # takes the data and the new object


def members(obj: Any) -> dict[Any, Any]:
    """What has a state dict, by its key in `obj`. None stands for `obj` itself."""
    return dict(obj) if isinstance(obj, Mapping) and not _has_state(obj) else {None: obj}


def _has_state(obj: object) -> bool:
    return all(hasattr(type(obj), name) for name in ("state_dict", "load_state_dict"))


def _modules(obj: object) -> Iterator[tuple[tuple[Any, str], Any]]:
    for key, member in members(obj).items():
        if isinstance(member, torch.nn.Module):
            yield from (((key, name), part) for name, part in torch.nn.Module.named_modules(member))


def resuming(name: str, dumps: Callable[[Any], Any], restore: Restore) -> Codec:
    """A serializer that loads into `fresh()`."""

    def bind(obj: object, fresh: Callable[[], Any] | None) -> Codec:
        if fresh is None:
            raise OptionError(
                f"serializer {name!r} needs fresh=, a function that builds an object to load into"
            )
        for key, member in members(obj).items() or [(None, obj)]:
            if not _has_state(member):
                where = "obj" if key is None else f"obj[{key!r}]"
                raise OptionError(
                    f"serializer {name!r} needs an object with state_dict and load_state_dict, or "
                    f"a dict of such; {where} is a {type_name(type(member))}"
                )
        modes = {key: vars(part).get("training") for key, part in _modules(obj)}
        known = frozenset(map(id, members(obj).values()))
        loads = partial(_resume, restore, fresh, modes, known)
        return replace(unbound, loads=loads, loads_on_cpu=loads, builtin=False)

    unbound = Codec(
        name,
        dumps,
        id,
        bind=bind,
        loads_on_cpu=id,
        loads_into_fresh=True,
        judge=_judge,
        advice=_advice,
    )
    return unbound


def _resume(
    restore: Restore,
    fresh: Callable[[], Any],
    modes: dict[tuple[Any, str], bool | None],
    originals: frozenset[int],
    data: Any,
) -> Any:
    obj = fresh()
    if not originals.isdisjoint(map(id, members(obj).values())):
        raise ValueError("fresh() returned the original, and not a new object")
    restore(data, obj)
    _finish_lazy_modules(obj)
    for key, module in _modules(obj):  # parents first, so that a frozen part keeps its own mode
        if modes.get(key) not in (None, module.training):
            module.train(modes[key])
    return obj


def _finish_lazy_modules(obj: object) -> None:
    """One that a load has filled drops its hooks and takes its final class at its first call."""
    for _, module in _modules(obj):
        if isinstance(module, LazyModuleMixin) and not module.has_uninitialized_params():
            for name in ("_initialize_hook", "_load_hook"):
                if handle := vars(module).pop(name, None):
                    handle.remove()
            if isinstance(module, torch.nn.Linear):
                module.in_features = module.weight.shape[1]
            module.__class__ = module.cls_to_become or type(module)


def _dumps(obj: object) -> bytes:
    states = {key: member.state_dict() for key, member in members(obj).items()}
    return torch_save.save(states.get(None, states))


def _restore(data: bytes, obj: object) -> None:
    state = torch_save.load(data, True, None if torch.cuda.is_available() else "cpu")
    for key, member in members(obj).items():
        member.load_state_dict(state if key is None else state[key])


def _judge(difference: Difference) -> Difference:
    return difference.as_note("layout") if difference.change is Change.ORDER else difference


def _advice(is_tensor: bool) -> str:
    if is_tensor:
        return "A tensor is in the state dict only as a parameter, or through register_buffer."
    return (
        "A value is in the state dict only through get_extra_state and set_extra_state, or the "
        "object's own state_dict."
    )


def codec(name: str) -> Codec:
    return resuming(name, _dumps, _restore)
