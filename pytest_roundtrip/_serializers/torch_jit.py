"""`torch.jit.save` and `torch.jit.load`."""

import io
from typing import Any

import torch

from .._errors import OptionError
from .._text import type_name
from .base import Codec


def _dumps(obj: object) -> bytes:
    torch.jit.save(obj, buffer := io.BytesIO())
    return buffer.getvalue()


def _loads(data: bytes) -> Any:
    return torch.jit.load(io.BytesIO(data))


def codec(name: str) -> Codec:
    def bind(obj: object, _: object) -> Codec:
        if not isinstance(obj, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            raise OptionError(
                f"serializer {name!r} takes a ScriptModule, which torch.jit.script or "
                f"torch.jit.trace returns; got a {type_name(type(obj))}"
            )
        return made

    made = Codec(name, _dumps, _loads, bind=bind)
    return made
