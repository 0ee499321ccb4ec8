"""`torch.jit.save` and `torch.jit.load`."""

import io
from dataclasses import replace
from typing import Any

import torch

from .._compare.differences import Change, Difference
from .._errors import OptionError
from .._text import type_name
from .base import Codec


def _dumps(obj: object) -> bytes:
    torch.jit.save(obj, buffer := io.BytesIO())
    return buffer.getvalue()


def _loads(data: bytes) -> Any:
    return torch.jit.load(io.BytesIO(data))


def _as_module(difference: Difference) -> Difference:
    """The format has only modules, so a function comes back as one."""
    is_root = difference.change is Change.TYPE and not difference.place.steps()
    return difference.as_note("metadata") if is_root else difference


def codec(name: str) -> Codec:
    def bind(obj: object, _: object) -> Codec:
        if not hasattr(torch.jit, "save"):
            raise OptionError(
                f"serializer {name!r} needs torch.jit.save and torch.jit.load, which torch "
                f"{torch.__version__} no longer has; use 'torch_export'"
            )
        if not isinstance(obj, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            raise OptionError(
                f"serializer {name!r} takes a ScriptModule, which torch.jit.script or "
                f"torch.jit.trace returns; got a {type_name(type(obj))}"
            )
        is_function = isinstance(obj, torch.jit.ScriptFunction)
        return replace(made, judge=_as_module) if is_function else made

    made = Codec(name, _dumps, _loads, bind=bind)
    return made
