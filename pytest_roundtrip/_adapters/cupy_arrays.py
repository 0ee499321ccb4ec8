"""CuPy's arrays, by their values. The general rules would compare their addresses too."""

from typing import Any

from .._snapshot.parts import ITEMS, Adapter, Parts, fact


def _array(array: Any) -> Parts:
    return {ITEMS: array.get(), fact("device"): array.device.id}


ADAPTERS = {"cupy.ndarray": Adapter(_array)}
