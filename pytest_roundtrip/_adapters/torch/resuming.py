"""What a training run's state is in torch's terms, and how sharded tensors fit together."""

import weakref
from collections.abc import Collection, Sequence
from typing import Any, Final, NamedTuple

import torch
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from ..._snapshot.classes import attributes, imported, package_of
from ..._snapshot.elements import Elements
from ..._snapshot.parts import Label, Record
from ..frameworks import FRAMEWORKS
from .values import values_of

# A scheduler counts its calls only to warn, and starts anew if it is rebuilt with `last_epoch`.
_NOT_A_SCHEDULERS_STATE: Final = frozenset(
    {"optimizer", "_step_count", "_get_lr_called_within_step", "_is_initial"}
)


def _is_a(obj: object, module: str, name: str) -> bool:
    cls = imported(module, name)
    return cls is not None and issubclass(type(obj), cls)


def state_attributes(obj: object) -> Collection[str]:
    """Return those that hold the state of a module, optimizer, scheduler, scaler or metric."""
    if _is_a(obj, "torchmetrics", "Metric") and package_of(type(obj)) not in FRAMEWORKS:
        return *attributes(obj).get("_defaults", ()), *weight_attributes(obj)
    if _is_a(obj, "torch.amp", "GradScaler"):
        return "scale", "growth_tracker", "_growth_factor", "_backoff_factor", "_growth_interval"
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


def state_of(optimizer: Any) -> Record:
    """Return an optimizer's weights and state, as the very objects that it holds."""
    weights = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    is_split = attributes_split_by_rank(optimizer)  # the optimizer inside it has the state
    state = [] if is_split else [optimizer.state.get(parameter, {}) for parameter in weights]
    parts = {"weights": weights, "state": state, "param_groups": optimizer.param_groups}
    return Record(type(optimizer).__name__, {Label(name): part for name, part in parts.items()})


def is_random_state(obj: object) -> bool:
    """Say whether it has the form of what `get_rng_state` returns, on the CPU or on a GPU."""
    is_bytes = isinstance(obj, torch.Tensor) and obj.dtype is torch.uint8 and obj.dim() == 1
    return is_bytes and len(obj) in (len(torch.get_rng_state()), 16)  # type: ignore[arg-type]


class Shard(NamedTuple):
    shape: tuple[int, ...]  # of the whole
    indices: list[Any]  # for each dimension, those that this rank has
    values: Any


def shard_of(obj: Any) -> Shard | None:
    """Return this rank's share of a DTensor. It needs no collective, as the group may be gone."""
    if not any(_is_a(obj, f"torch.distributed.{m}", "DTensor") for m in ("tensor", "_tensor")):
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


def prepare_exit() -> None:
    """Spare an ending run the unregistering of each operator, which changes nothing outside it."""
    for finalizer, entry in list(weakref.finalize._registry.items()):  # type: ignore[attr-defined]
        if getattr(entry.func, "__module__", None) == "torch.library":
            finalizer.atexit = False
