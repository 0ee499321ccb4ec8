"""Whether a device can be used, and whether a tensor is on it."""

from collections.abc import Collection
from typing import Final

from .. import _libraries
from .._errors import unknown

# Known without asking torch, which a run that doesn't use the plugin must not import.
_TYPES: Final = ("cpu", "cuda", "meta", "mps", "xpu", "xla", "hpu", "mtia")


def why_unavailable(device: str) -> str | None:
    """Raises OptionError if there is no such kind of device."""
    kind = device.partition(":")[0]
    if kind == "cpu":
        return None
    try:
        return _libraries.load("torch.devices").why_unavailable(device)  # type: ignore[no-any-return]
    except (ImportError, ValueError) as error:
        if kind not in _TYPES:
            raise unknown("device", device, _TYPES) from None
        return "torch can't be imported" if isinstance(error, ImportError) else str(error)


def validate(device: str) -> None:
    if device.partition(":")[0] not in _TYPES:
        why_unavailable(device)


def is_among(device: str, met: Collection[str]) -> bool:
    """A name without an index stands for any index."""
    kind, _, index = device.partition(":")
    return any(
        k == kind and (not index or not i or i == index)
        for k, _, i in (m.partition(":") for m in met)
    )
