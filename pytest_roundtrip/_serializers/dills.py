"""dill."""

import copyreg
import io
from collections import ChainMap
from dataclasses import replace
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
    bare = pickles.bare(name, _dumps, dill.loads, _Pickler, dill.settings["protocol"])
    reducers = ChainMap(dill.Pickler.dispatch, copyreg.dispatch_table)
    return replace(bare, reducers=reducers, is_slow=True)
