"""dill."""

import io
from typing import Any

import dill

from . import capsules, pickles
from .base import Codec


class _Pickler(dill.Pickler):  # type: ignore[misc]
    def save(self, obj: object, *args: Any) -> None:
        capsules.refuse_if_owning(obj)
        super().save(obj, *args)


def _dumps(obj: object, protocol: int) -> Any:
    data = dill.dumps(obj, protocol)
    if capsules.MARK in data:
        _Pickler(io.BytesIO(), protocol).dump(obj)
    return data


def codec(name: str) -> Codec:
    return pickles.bare(name, _dumps, dill.loads, _Pickler, dill.settings["protocol"])
