"""What the formats that load into `fresh()` have in common."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Final

import torch
from torch.nn.modules.lazy import LazyModuleMixin

from .._compare.differences import Change, Difference
from .._errors import OptionError
from .._snapshot.places import is_within
from .._text import type_name
from .base import Codec

Steps = tuple[str, ...]
Restore = Callable[[Any, Any], None]  # takes the data and the new object

_STREAM_ADVICE: Final = (
    "A data loader or a stream restores its state only when it is next read, so a checkpoint of it "
    "can't be judged here. Check the whole run with roundtrip.resumes."
)


def has_state(obj: object) -> bool:
    return all(hasattr(type(obj), name) for name in ("state_dict", "load_state_dict"))


def is_plain_dict(obj: object) -> bool:
    return isinstance(obj, Mapping) and not has_state(obj)


def entries(obj: Any) -> Iterable[tuple[Any, Any]]:
    """Return the keys and values of a dict, list or tuple that has no state dict of its own."""
    if is_plain_dict(obj):
        return list(obj.items())
    return list(enumerate(obj)) if type(obj) in (list, tuple) else ()


def members(obj: object, steps: Steps = ()) -> Iterator[tuple[Steps, Any]]:
    """Yield what has a state dict: `obj` itself, or what its containers hold."""
    if has_state(obj):
        yield steps, obj
    for key, value in entries(obj):
        yield from members(value, (*steps, f"[{key!r}]"))


def _modules(obj: object) -> Iterator[tuple[tuple[Steps, str], Any]]:
    for steps, member in members(obj):
        if isinstance(member, torch.nn.Module):
            named = torch.nn.Module.named_modules(member)
            yield from (((steps, name), part) for name, part in named)


def into_fresh(name: str, dumps: Callable[[Any], Any], restore: Restore, **traits: Any) -> Codec:
    """Make a serializer that loads into what `fresh()` returns."""

    def bind(obj: object, fresh: Callable[[], Any] | None) -> Codec:
        if fresh is None:
            raise OptionError(
                f"serializer {name!r} needs fresh=, a function that builds an object to load into"
            )
        if not (has_state(obj) or (is_plain_dict(obj) and obj)):
            raise OptionError(
                f"serializer {name!r} needs an object with state_dict and load_state_dict, or "
                f"a dict of such; obj is a {type_name(type(obj))}"
            )
        modes = _modes_of_whole_models(obj)
        known = frozenset(id(member) for _, member in members(obj)) | {id(obj)}
        loads = partial(_load_into_fresh, restore, fresh, modes, known)
        advice = partial(_advice, dict(members(obj)))
        return replace(unbound, loads=loads, loads_on_cpu=loads, builtin=False, advice=advice)

    unbound = Codec(
        name,
        dumps,
        id,
        bind=bind,
        loads_on_cpu=id,
        loads_into_fresh=True,
        judge=_judge,
        **traits,
    )
    return unbound


def _load_into_fresh(
    restore: Restore,
    fresh: Callable[[], Any],
    modes: dict[tuple[Steps, str], bool | None],
    originals: frozenset[int],
    data: Any,
) -> Any:
    obj = fresh()
    if id(obj) in originals or any(id(member) in originals for _, member in members(obj)):
        raise ValueError("fresh() returned the original, and not a new object")
    restore(data, obj)
    _finish_lazy_modules(obj)
    for key, module in _modules(obj):  # parents first, and each may keep a part frozen
        if modes.get(key) not in (None, module.training):
            module.train(modes[key])
    return obj


def _modes_of_whole_models(obj: object) -> dict[tuple[Steps, str], bool | None]:
    """Return the modes that a program's one call of `train` or `eval` on each model would give."""
    modes = {key: vars(part).get("training") for key, part in _modules(obj)}
    odd = [(at, f"{name}.") for (at, name), mode in modes.items() if mode != modes[at, ""]]
    return {
        (steps, name): mode
        for (steps, name), mode in modes.items()
        if not any(steps == at and f"{name}.".startswith(above) for at, above in odd)
    }


def needs_assign(module: Any, state: Mapping[str, Any]) -> bool:
    """Say whether it has tensors on the meta device, into which a load would copy nothing."""
    if not isinstance(module, torch.nn.Module):
        return False
    tensors = (*module.named_parameters(), *module.named_buffers())
    return any(t.is_meta and not getattr(state.get(name), "is_meta", True) for name, t in tensors)


def _finish_lazy_modules(obj: object) -> None:
    """Do what a filled one does at its first call: drop its hooks, and take its final class."""
    for _, module in _modules(obj):
        if isinstance(module, LazyModuleMixin) and not module.has_uninitialized_params():
            for name in ("_initialize_hook", "_load_hook"):
                if handle := vars(module).pop(name, None):
                    handle.remove()
            if isinstance(module, torch.nn.Linear):
                module.in_features = module.weight.shape[1]
            module.__class__ = module.cls_to_become or type(module)


def _judge(difference: Difference) -> Difference:
    attribute = difference.attribute
    if attribute and attribute.name == "training" and isinstance(attribute.mine, torch.nn.Module):
        message = (
            f"is {attribute.before}, unlike its model's; no checkpoint keeps that, so the program "
            "must set it again after a load"
        )
        return difference._replace(message=message).as_note("bookkeeping")
    return difference.as_note("layout") if difference.change is Change.ORDER else difference


def _advice(by_steps: dict[Steps, Any], difference: Difference) -> str:
    if difference.topic == "bookkeeping":
        return "Set the part's mode in the model's own train(), or in fresh()."
    steps = difference.place.steps()
    member = next((each for at, each in by_steps.items() if is_within(steps, at)), None)
    if not isinstance(member, torch.nn.Module):
        if hasattr(type(member), "__iter__"):
            return _STREAM_ADVICE
        return "" if member is None else "A value is saved only if its object's state_dict has it."
    if difference.of_tensor:
        return "A tensor is in the state dict only as a parameter, or through register_buffer."
    return (
        "A value is in the state dict only through get_extra_state and set_extra_state, or the "
        "object's own state_dict."
    )
