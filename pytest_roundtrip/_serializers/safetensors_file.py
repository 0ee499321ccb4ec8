"""A real safetensors file, through the library's `save_model` and `load_model`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from safetensors.torch import load_model, save_model

from .._errors import OptionError
from .._system import files
from .._system.real import os
from .._text import type_name
from .base import Codec
from .checkpoints import has_state, into_fresh, is_plain_dict, members, needs_assign


class _Joined:
    """Gives those two calls one state dict, for what isn't one module or needs `assign`."""

    def __init__(self, obj: Any) -> None:
        self.members = {f"{k}.": v for k, v in obj.items()} if is_plain_dict(obj) else {"": obj}

    def state_dict(self) -> dict[str, Any]:
        states = ((prefix, member.state_dict()) for prefix, member in self.members.items())
        return {prefix + name: value for prefix, state in states for name, value in state.items()}

    def load_state_dict(self, state: dict[str, Any], strict: bool) -> tuple[list[str], list[str]]:
        missing: list[str] = []
        unexpected = [name for name in state if not name.startswith(tuple(self.members))]
        for prefix, member in self.members.items():
            own = {n.removeprefix(prefix): t for n, t in state.items() if n.startswith(prefix)}
            if isinstance(member, torch.nn.Module):
                assign = {"assign": True} if needs_assign(member, own) else {}
                keys = member.load_state_dict(own, strict=strict, **assign)
                missing += (prefix + name for name in keys.missing_keys)
                unexpected += (prefix + name for name in keys.unexpected_keys)
            else:
                member.load_state_dict(own)
        return missing, unexpected


def _as_model(obj: Any) -> Any:
    is_plain = isinstance(obj, torch.nn.Module) and not _is_on_meta(obj)
    return obj if is_plain else _Joined(obj)


def _is_on_meta(module: Any) -> bool:
    return any(tensor.is_meta for tensor in (*module.parameters(), *module.buffers()))


def _dumps(obj: object) -> bytes:
    with files.scratch_folder() as folder:
        save_model(_as_model(obj), path := os.path.join(folder, "model.safetensors"))
        return files.read(path)


def _restore(device: str, data: bytes, obj: object) -> None:
    with files.scratch_folder() as folder:
        files.write(path := os.path.join(folder, "model.safetensors"), data)
        # Tensors that are assigned stay where they are loaded. Old releases have no such option.
        load_model(_as_model(obj), path, **({} if device == "cpu" else {"device": device}))


def codec(name: str) -> Codec:
    def loading_on(device: str) -> Codec:
        return into_fresh(name, _dumps, partial(_restore, device))

    def bind(obj: Any, fresh: Callable[[], Any] | None) -> Codec:
        for key, member in obj.items() if is_plain_dict(obj) else [(None, obj)]:
            if isinstance(member, torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler):
                raise OptionError(
                    f"serializer {name!r} takes only tensors, and the state of "
                    f"{type(member).__name__} has other values; use 'state_dict'"
                )
            if key is not None and not has_state(member):
                raise OptionError(
                    f"serializer {name!r} needs objects with state_dict and load_state_dict; "
                    f"obj[{key!r}] is a {type_name(type(member))}"
                )
        modules = (each for _, each in members(obj) if isinstance(each, torch.nn.Module))
        device = next((str(p.device) for each in modules for p in each.parameters()), "cpu")
        return loading_on(device.replace("meta", "cpu")).bind(obj, fresh)  # type: ignore[misc]

    return replace(loading_on("cpu"), bind=bind)
