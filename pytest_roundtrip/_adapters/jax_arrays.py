"""JAX's arrays, by their values."""

from typing import Any

import jax
import numpy as np

from .._snapshot.parts import ITEMS, Adapter, Parts, Text, fact
from .._text import type_name


def _array(array: Any) -> Parts:
    if array.is_deleted():  # it was donated to a compiled function
        return {fact("values"): Text("deleted")}
    return {ITEMS: np.array(array), fact("weak type"): array.weak_type}


ADAPTERS = {type_name(jax._src.array.ArrayImpl): Adapter(_array, mutable=False, owned=False)}
