"""JAX's arrays, by their values."""

from functools import cache
from typing import Any

import jax
import numpy as np

from .._snapshot.parts import ITEMS, Adapter, Parts, Text, fact
from .._system.real import os
from .._text import type_name


@cache
def _pid_with_its_threads() -> int:
    """JAX has started them by the time that an array is first read."""
    return os.getpid()


def _array(array: Any) -> Parts:
    if os.getpid() != _pid_with_its_threads():  # a child would wait for them forever
        raise RuntimeError("can't re-initialize JAX in forked processes")
    if array.is_deleted():  # it was donated to a compiled function
        return {fact("values"): Text("deleted")}
    return {ITEMS: np.array(array), fact("weak type"): array.weak_type}


ADAPTERS = {type_name(jax._src.array.ArrayImpl): Adapter(_array, mutable=False, owned=False)}
