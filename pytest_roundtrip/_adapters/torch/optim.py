"""Optimizers and `GradScaler`, whose restored form differs in its bookkeeping."""

from typing import Any, Final

from ..._snapshot.classes import attributes
from ..._snapshot.parts import Adapter, Label, Parts, Text, fact

_BOOKKEEPING: Final = frozenset(
    {
        *("_opt_called", "_zero_grad_profile_name", "_numel_cache"),
        *("_warned_capturable_if_run_uncaptured", "_need_device_dtype_check_for_fused"),
        "_step_supports_amp_scaling",
    }
)
# A scheduler wraps `step` to count its calls: the wrapper's mark, and what it adds.
_COUNTERS: Final = {"_wrapped_by_lr_sched": ("step",), "_with_counter": ("step", "_step_count")}


def _optimizer(optimizer: Any) -> Parts:
    parts: Parts = {}
    state = attributes(optimizer)
    marks = getattr(state.get("step"), "__dict__", ())
    bookkeeping = _BOOKKEEPING.union(*(_COUNTERS[mark] for mark in _COUNTERS if mark in marks))
    for name, value in state.items():
        if name in bookkeeping:
            parts[Label(name, "metadata")] = Text("set")
        elif name.startswith("_optimizer_") and name.endswith("_hooks"):
            parts[Label(name)] = list(value.values())
        else:
            parts[name] = value
    defaults = dict(optimizer.defaults)
    differentiable = defaults.pop("differentiable", None)
    return parts | {
        "defaults": defaults,
        Label("defaults['differentiable']", None if differentiable else "metadata"): differentiable,
    }


def _scaler(scaler: Any) -> Parts:
    parts = attributes(scaler)
    if not parts["_enabled"]:
        return parts
    # A restored scaler holds the current values as its initial ones.
    for name in ("scale", "growth_tracker"):
        initial, current = parts.pop(f"_init_{name}"), parts.pop(f"_{name}")
        parts[fact(name)] = initial if current is None else current.item()
        # As a part, the tensor is copied to the host for a child that can't use its device.
        parts[Label(f"_{name}", "metadata")] = current
    return parts


def _one_cycle(scheduler: Any) -> Parts:
    """torch reads the older `anneal_func` where this is absent."""
    parts = attributes(scheduler)
    if "_anneal_func_type" in parts and "anneal_func" not in parts:
        parts[fact("anneal strategy")] = parts.pop("_anneal_func_type")
    return parts


ADAPTERS = {
    "torch.optim.lr_scheduler.OneCycleLR": Adapter(_one_cycle, complete=True),
    "torch.optim.optimizer.Optimizer": Adapter(_optimizer),
    "torch.amp.grad_scaler.GradScaler": Adapter(_scaler, complete=True),
}
