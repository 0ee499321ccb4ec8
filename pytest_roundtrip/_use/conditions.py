"""The global state that a use's result depends on: above all, the random generators."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import _libraries

Conditions = dict[str, Any]


def current() -> Conditions:
    states = {name: runtime.get_state() for name, runtime in _libraries.runtimes()}
    return {"random": random.getstate(), **states}


def restore(conditions: Conditions) -> None:
    random.setstate(conditions["random"])
    for name, runtime in _libraries.runtimes():
        if name in conditions:
            runtime.set_state(conditions[name])


@contextmanager
def preserved() -> Iterator[Conditions]:
    conditions = current()
    try:
        yield conditions
    finally:
        restore(conditions)
