"""What a training run's state is in torch's terms, and how sharded tensors fit together."""

from collections.abc import Collection, Sequence
from typing import Any, Final, NamedTuple

import torch
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from .._snapshot.classes import attributes, imported
from .._snapshot.elements import Elements
from .torch_values import values_of

# A scheduler counts its calls only to warn, and starts anew if it is rebuilt with `last_epoch`.
_NOT_A_SCHEDULERS_STATE: Final = frozenset(
    {"optimizer", "_step_count", "_get_lr_called_within_step", "_is_initial"}
)


def _is_a(obj: object, module: str, name: str) -> bool:
    cls = imported(module, name)
    return cls is not None and issubclass(type(obj), cls)


def state_attributes(obj: object) -> Collection[str]:
    """Return the names under which a module, an optimizer or a scheduler keeps its state."""
    if attributes_split_by_rank(obj):  # the optimizer inside it has the state
        return ("param_groups",)
    if issubclass(type(obj), torch.optim.Optimizer):
        return "state", "param_groups"
    if issubclass(type(obj), LRScheduler | ReduceLROnPlateau):
        return attributes(obj).keys() - _NOT_A_SCHEDULERS_STATE
    return weight_attributes(obj)


def weight_attributes(obj: object) -> Collection[str]:
    return ("_parameters", "_buffers") if issubclass(type(obj), torch.nn.Module) else ()


def attributes_split_by_rank(obj: object) -> Collection[str]:
    is_split = _is_a(obj, "torch.distributed.optim", "ZeroRedundancyOptimizer")
    return ("optim", "state", "_all_state_dicts") if is_split else ()


class Shard(NamedTuple):
    shape: tuple[int, ...]  # of the whole
    indices: list[Any]  # for each dimension, those that this rank has
    values: Any


def shard_of(obj: Any) -> Shard | None:
    """Return this rank's share of a DTensor. It needs no collective, as the group may be gone."""
    if not _is_a(obj, "torch.distributed.tensor", "DTensor"):
        return None
    mesh, coordinate = obj.device_mesh, obj.device_mesh.get_coordinate()
    if coordinate is None or any(placement.is_partial() for placement in obj.placements):
        return None
    indices = [torch.arange(size, device="cpu") for size in obj.shape]
    for axis, placement in enumerate(obj.placements):
        if not placement.is_replicate():
            along = indices[placement.dim].reshape(*[1] * placement.dim, -1)
            pieces, _ = placement._split_tensor(along, mesh.size(axis), with_padding=False)
            indices[placement.dim] = pieces[coordinate[axis]].flatten()
    return Shard(tuple(obj.shape), indices, obj._local_tensor.detach().to("cpu", copy=True))


def joined(shards: Sequence[Shard]) -> Elements | None:
    """Return the whole tensor's values, or None if some are in none of the shards.

    Where two shards hold the same values, as replicas do, the later one counts.
    """
    shape, dtype = shards[-1].shape, shards[-1].values.dtype
    whole = torch.zeros(shape, dtype=dtype, device="cpu")
    is_filled = torch.zeros(shape, dtype=torch.bool, device="cpu")
    for shard in shards:
        if shard.shape == shape and shard.values.numel():
            grid = torch.meshgrid(*shard.indices, indexing="ij") if shape else ()
            whole[grid], is_filled[grid] = shard.values.to(dtype), True
    values = values_of(whole, whole.untyped_storage(), shape, whole.stride(), "cpu", (False, False))
    return values if isinstance(values, Elements) and is_filled.all() else None
