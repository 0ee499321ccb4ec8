"""A real safetensors file, through the library's `save_model` and `load_model`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from safetensors.torch import load_model, save_model

from .._errors import OptionError
from .._system import files
from .._system.real import os
from .._text import type_name
from .base import Codec
from .checkpoints import has_state, into_fresh, is_plain_dict


class _Joined:
    """Gives those two calls one state dict, for what isn't a single module."""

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
                keys = member.load_state_dict(own, strict=strict)
                missing += (prefix + name for name in keys.missing_keys)
                unexpected += (prefix + name for name in keys.unexpected_keys)
            else:
                member.load_state_dict(own)
        return missing, unexpected


def _as_model(obj: object) -> Any:
    return obj if isinstance(obj, torch.nn.Module) else _Joined(obj)


def _dumps(obj: object) -> bytes:
    with files.scratch_folder() as folder:
        save_model(_as_model(obj), path := os.path.join(folder, "model.safetensors"))
        return files.read(path)


def _restore(data: bytes, obj: object) -> None:
    with files.scratch_folder() as folder:
        files.write(path := os.path.join(folder, "model.safetensors"), data)
        load_model(_as_model(obj), path)


def codec(name: str) -> Codec:
    general = into_fresh(name, _dumps, _restore)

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
        return general.bind(obj, fresh)  # type: ignore[misc]

    return replace(general, bind=bind)
