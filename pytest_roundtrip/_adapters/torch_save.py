"""`torch.save` and `torch.load` as serializers."""

import io
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from .._serializers import registry
from .._serializers.base import Serializer


def _save(obj: object) -> bytes:
    torch.save(obj, buffer := io.BytesIO())
    return buffer.getvalue()


def _load(data: bytes, weights_only: bool) -> Any:
    return torch.load(io.BytesIO(data), weights_only=weights_only)


def full(name: str) -> Serializer:
    pickler = registry.get("pickle2").pickler  # what torch.save runs on
    return Serializer(name, _save, partial(_load, weights_only=False), pickler, keeps_storage=True)


def weights_only(name: str) -> Serializer:
    # What it allows depends on which of torch's modules have been imported.
    return replace(full(name), loads=partial(_load, weights_only=True), loads_alone=True)
