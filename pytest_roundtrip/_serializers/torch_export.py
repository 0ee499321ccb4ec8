"""`torch.export.save` and `torch.export.load`."""

import io
from typing import Any

import torch

from .._errors import OptionError
from .._text import type_name
from .base import Codec


def _dumps(obj: object) -> bytes:
    torch.export.save(obj, buffer := io.BytesIO())
    return buffer.getvalue()


def _loads(data: bytes) -> Any:
    return torch.export.load(io.BytesIO(data))


def codec(name: str) -> Codec:
    def bind(obj: object, _: object) -> Codec:
        if not isinstance(obj, torch.export.ExportedProgram):
            raise OptionError(
                f"serializer {name!r} takes an ExportedProgram, which torch.export.export "
                f"returns; got a {type_name(type(obj))}"
            )
        return made

    made = Codec(name, _dumps, _loads, bind=bind, keeps_storage=True)
    return made
