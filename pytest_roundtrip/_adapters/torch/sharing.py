"""torch moves a storage to shared memory to send it, so a copy is sent in its place."""

from typing import Any

import torch
from torch.multiprocessing import reductions


class StandIns:
    def __init__(self) -> None:
        self.by_storage: dict[int, tuple[Any, Any]] = {}

    def _for(self, storage: Any) -> Any:
        if storage._cdata not in self.by_storage:
            self.by_storage[storage._cdata] = reductions.StorageWeakRef(storage), storage.clone()
        return self.by_storage[storage._cdata][1]

    def reduce(self, obj: Any) -> Any:
        """A pickler's `reducer_override`."""
        kind = type(obj)
        if kind is torch.UntypedStorage and obj.device.type == "cpu":
            return reductions.reduce_storage(self._for(obj))
        is_plain = kind is torch.Tensor or kind is torch.nn.Parameter
        # The worker would map this very memory, and `use` would write to the caller's tensor.
        if is_plain and obj.is_cuda and obj.is_leaf and obj.layout is torch.strided:
            view = self._for(obj.untyped_storage()), obj.storage_offset(), obj.shape, obj.stride()
            twin = torch.empty(0, dtype=obj.dtype, device=obj.device).set_(*view)
            return reductions.reduce_tensor(
                torch.Tensor._make_subclass(kind, twin, obj.requires_grad)
            )
        return NotImplemented

    def release_temporaries(self) -> None:
        """A storage that a hook made for the dump is freed with it, which closes its descriptor."""
        self.by_storage = {k: pair for k, pair in self.by_storage.items() if not pair[0].expired()}
