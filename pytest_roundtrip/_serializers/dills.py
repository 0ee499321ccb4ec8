"""dill."""

import copyreg
import io
import sys
from collections import ChainMap
from dataclasses import replace
from typing import Any

from . import capsules, pickles
from .base import Codec

_WAS_IMPORTED = "dill" in sys.modules
import dill  # noqa: E402

if not _WAS_IMPORTED:  # its import teaches Python's own pickler new types, and so joblib too
    dill.extend(use_dill=False)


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
