"""Where a tensor's memory starts. Math libraries choose the order of their sums by that."""

from typing import Any, Final

import torch

_BOUNDARY: Final = 64  # torch's own allocations start at a multiple of this


def misalignment(obj: Any) -> int:
    """Return how many bytes after a boundary its storage starts, or 0 if it is no plain tensor."""
    return int(obj.untyped_storage().data_ptr() % _BOUNDARY) if _is_plain(obj) else 0


def move(tensors: list[tuple[Any, int]]) -> None:
    """Give each tensor a storage with that misalignment. Those that share one still do."""
    moved = {}
    for tensor, wanted in tensors:
        if _is_plain(tensor):
            old = tensor.untyped_storage()
            if old not in moved:
                room = torch.UntypedStorage(old.nbytes() + _BOUNDARY, device="cpu")
                moved[old] = room[wanted : wanted + old.nbytes()].copy_(old)
            view = moved[old], tensor.storage_offset(), tensor.shape, tensor.stride()
            tensor.data = torch.empty(0, dtype=tensor.dtype, device="cpu").set_(*view)


def _is_plain(obj: Any) -> bool:
    is_tensor = type(obj) is torch.Tensor or type(obj) is torch.nn.Parameter
    return bool(is_tensor and obj.is_cpu and obj.layout is torch.strided and not obj.is_nested)
