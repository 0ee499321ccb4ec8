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
    # Given the device's type, says why the object can't be had there or on this build.
    why_not: Callable[[str], str | None] = lambda _: None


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


def has_any_accelerator() -> bool:
    return has_cuda_or_xpu() or bool(torch.backends.mps.is_available())


def has_cuda_or_xpu() -> bool:
    """Say whether an optimizer's step looks for a graph capture, which MPS doesn't have."""
    return bool(torch.cuda.is_available() or (hasattr(torch, "xpu") and torch.xpu.is_available()))


def only_with_mkldnn(device: str) -> str | None:
    is_there = device == "cpu" and torch.backends.mkldnn.is_available()
    return None if is_there else "it needs the CPU, and a build with mkldnn"


def only_with_quantized_engine(device: str) -> str | None:
    is_there = device == "cpu" and torch.backends.quantized.engine != "none"
    return None if is_there else "it needs the CPU, and a build with a quantized engine"
