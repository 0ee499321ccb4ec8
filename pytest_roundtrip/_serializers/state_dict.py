"""A checkpoint: save the state dicts, and load them into an object that `fresh()` builds."""

from typing import Any

import torch

from .._attempt import attempt
from . import torch_save
from .base import Codec
from .checkpoints import Steps, entries, has_state, into_fresh, is_plain_dict, needs_assign


def _is_restored_in_place(obj: object) -> bool:
    is_stateful = has_state(obj) or isinstance(obj, torch.Generator)
    return is_stateful or any(_is_restored_in_place(value) for _, value in entries(obj))


def _state_of(obj: Any) -> Any:
    if has_state(obj):
        return obj.state_dict()
    if isinstance(obj, torch.Generator):
        return obj.get_state()
    if _is_restored_in_place(obj):
        return {key: _state_of(value) for key, value in entries(obj)}
    return obj


def _restored(obj: Any, state: Any) -> Any:
    """Load the state into the object where that can be done, and return what takes its place."""
    if needs_assign(obj, state):
        obj.load_state_dict(state, assign=True)
    elif has_state(obj):
        obj.load_state_dict(state)
    elif isinstance(obj, torch.Generator):
        obj.set_state(state.cpu())
    elif _is_restored_in_place(obj):
        return _with_entries(obj, state)
    elif isinstance(obj, torch.Tensor) and obj.requires_grad and torch.is_tensor(state):
        obj.detach().copy_(state)  # an optimizer may hold it
    else:
        return state
    return obj


def _with_entries(obj: Any, state: Any) -> Any:
    if type(obj) is tuple:
        return tuple(_with_entries(list(obj), state))
    present = dict(entries(obj))
    for key, value in state.items():
        if (restored := _restored(present.get(key), value)) is not present.get(key, state):
            obj[key] = restored
    return obj


def _dumps(obj: object) -> bytes:
    return torch_save.save(_state_of(obj))


def _restore(data: bytes, obj: object) -> None:
    state = torch_save.load(data, True, None if torch.cuda.is_available() else "cpu")
    (_with_entries if is_plain_dict(obj) else _restored)(obj, state)


def _refused_entry(obj: Any, steps: Steps = ()) -> Steps:
    """Return the steps to the innermost entry that `weights_only` refuses, or none."""
    if not attempt(lambda: torch_save.load(_dumps(obj), weights_only=True))[1]:
        return ()
    if has_state(obj):
        obj, steps = obj.state_dict(), (*steps, ".state_dict()")
    inner = (_refused_entry(value, (*steps, f"[{key!r}]")) for key, value in entries(obj))
    return next(filter(None, inner), steps)


def codec(name: str) -> Codec:
    return into_fresh(name, _dumps, _restore, refused_entry=_refused_entry)
