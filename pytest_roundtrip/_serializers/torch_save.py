"""`torch.save`, with a full or a weights-only `torch.load`."""

import io
import zipfile
from functools import partial
from typing import Any

import torch

from .._system.real import pickle
from . import pickles
from .base import Codec


def save(obj: object) -> bytes:
    torch.save(obj, buffer := io.BytesIO())
    return buffer.getvalue()


def load(data: bytes, weights_only: bool, map_location: str | None = None) -> Any:
    return torch.load(io.BytesIO(data), map_location, weights_only=weights_only)


def _pickle_in(data: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return archive.read(next(n for n in archive.namelist() if n.endswith("/data.pkl")))


def codec(name: str) -> Codec:
    weights_only = name == "torch_weights_only"
    return Codec(
        name,
        save,
        partial(load, weights_only=weights_only),
        pickles.watched(pickle.Pickler, 2),  # what torch.save runs on
        # A weights-only load imports nothing, and what it allows depends on what is imported.
        pickle_in=None if weights_only else _pickle_in,
        loads_on_cpu=partial(load, weights_only=weights_only, map_location="cpu"),
        runs_only_object_hooks=True,
        keeps_storage=True,
    )
