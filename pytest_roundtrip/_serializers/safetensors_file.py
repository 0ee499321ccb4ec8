"""The state dict through a safetensors file, tied weights included."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import safetensors.torch
import torch

from .._errors import OptionError
from .base import Codec
from .state_dict import members, resuming


def _prefix(key: object) -> str:
    return "" if key is None else f"{key}."


def _dumps(obj: object) -> bytes:
    """safetensors refuses shared memory, so a tied tensor is saved once, with its other names."""
    tensors, aliases = {}, {}
    first: dict[object, str] = {}
    for key, member in members(obj).items():
        for name, value in member.state_dict().items():
            name = _prefix(key) + name
            if not isinstance(value, torch.Tensor):
                raise TypeError(f"safetensors takes only tensors; {name!r} is {type(value)}")
            view = value.device, value.data_ptr(), value.dtype, value.shape, value.stride()
            if value.numel() and first.setdefault(view, name) != name:
                aliases[name] = first[view]
            else:
                tensors[name] = value.to("cpu", copy=True).contiguous()
    return bytes(safetensors.torch.save(tensors, aliases or None))


def _restore(data: bytes, obj: object) -> None:
    tensors = safetensors.torch.load(data)
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    tensors |= {name: tensors[first] for name, first in header.get("__metadata__", {}).items()}
    for key, member in members(obj).items():
        prefix = _prefix(key)
        # Its metadata holds each module's version, without which a load takes it for an old one.
        state = member.state_dict()
        state.clear()
        state.update(
            {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}
        )
        member.load_state_dict(state)


def codec(name: str) -> Codec:
    general = resuming(name, _dumps, _restore)

    def bind(obj: object, fresh: Callable[[], Any] | None) -> Codec:
        for member in members(obj).values():
            if isinstance(member, torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler):
                raise OptionError(
                    f"serializer {name!r} takes only tensors, and the state of "
                    f"{type(member).__name__} has other values; use 'state_dict'"
                )
        return general.bind(obj, fresh)  # type: ignore[misc]

    return replace(general, bind=bind)
