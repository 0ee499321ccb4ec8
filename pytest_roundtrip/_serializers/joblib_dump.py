"""`joblib.dump` and `joblib.load`."""

import io
from typing import Any

import joblib

from .._compare.differences import Change, Difference
from .._system.real import pickle
from . import pickles
from .base import Codec


def _dumps(obj: object) -> bytes:
    joblib.dump(obj, buffer := io.BytesIO())
    return buffer.getvalue()


def _loads(data: bytes) -> Any:
    return joblib.load(io.BytesIO(data))


def _judge(difference: Difference) -> Difference:
    """joblib writes an array again at each place that holds it."""
    return difference.as_note("storage") if difference.change is Change.SPLIT else difference


def codec(name: str) -> Codec:
    pickler = pickles.watched(pickle.Pickler, pickle.DEFAULT_PROTOCOL)
    return Codec(name, _dumps, _loads, pickler, pickle_in=bytes, judge=_judge)
