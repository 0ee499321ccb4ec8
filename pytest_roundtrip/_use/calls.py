"""Call the test's `use` function and record what comes of it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._attempt import attempt, without_machinery
from .._snapshot.model import Snapshot
from .._snapshot.walk import Camera
from .._text import describe_error
from . import conditions

Use = Callable[[Any], object]


class Used(NamedTuple):
    result: Snapshot | None  # None if it raised
    is_the_object: bool = False  # it returned nothing, or its argument
    text: str = ""
    error: BaseException | None = None


def _record(obj: object, result: object, camera: Camera) -> Used:
    is_the_object = result is None or result is obj
    return Used(camera.take(obj if is_the_object else result), is_the_object)


def on_original(use: Use, obj: object, camera: Camera, under: conditions.Conditions) -> Used:
    __tracebackhide__ = True
    conditions.restore(under)
    return _record(obj, use(obj), camera)


def on_copy(use: Use, copy: object, camera: Camera, under: conditions.Conditions) -> Used:
    conditions.restore(under)
    result, error = attempt(use, copy)
    if error is not None:
        return Used(None, text=describe_error(error), error=without_machinery(error))
    return _record(copy, result, camera)
