"""One object of the suite."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch


class Case(NamedTuple):
    """Both functions run with the requested device as torch's default."""

    build: Callable[[], Any]
    use: Callable[[Any], object] | None = None
    # A dotted name under `torch` that only some releases have.
    needs: str = ""


Cases = dict[str, Case]


def lookup(name: str) -> Any:
    found = torch
    for step in filter(None, name.split(".")):
        found = getattr(found, step, None)
    return found


def on(*shapes: tuple[int, ...]) -> Callable[[Any], object]:
    """Call the object on random inputs; each use starts from the same random state."""
    return lambda function: function(*(torch.rand(shape) for shape in shapes))


def here() -> Any:
    return torch.empty(0).device
