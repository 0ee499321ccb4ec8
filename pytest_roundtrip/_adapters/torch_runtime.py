"""torch's global state, and what a forked child needs."""

import copyreg
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final

import torch


def _autocast(device: str) -> dict[str, tuple[Callable[[], Any], Callable[[Any], object]]]:
    return {
        f"{device} autocast": (
            lambda: torch.is_autocast_enabled(device),
            lambda enabled: torch.set_autocast_enabled(device, enabled),
        ),
        f"{device} autocast dtype": (
            lambda: torch.get_autocast_dtype(device),
            lambda dtype: torch.set_autocast_dtype(device, dtype),
        ),
    }


# Getters and setters. A result depends on these too, so the other interpreter needs them.
_MODES: Final = {
    "threads": (torch.get_num_threads, torch.set_num_threads),
    "grad": (torch.is_grad_enabled, torch.set_grad_enabled),
    "dtype": (torch.get_default_dtype, torch.set_default_dtype),
    "device": (torch.get_default_device, torch.set_default_device),
    "precision": (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    **_autocast("cpu"),
    **_autocast("cuda"),
}


def _modes() -> dict[str, Any]:
    found = {}
    for name, (get, _) in _MODES.items():
        # torch 2.3 spells some otherwise, and a precision that was set by back end can't be read.
        with suppress(AttributeError, TypeError, RuntimeError):
            found[name] = get()
    return found


def _accelerators() -> dict[str, Any]:
    """Only those in use: asking for a device's random state would initialise it."""
    modules = {name: getattr(torch, name, None) for name in ("cuda", "xpu")}
    return {name: module for name, module in modules.items() if module and module.is_initialized()}


def get_state() -> dict[str, Any]:
    return {
        "cpu": torch.get_rng_state(),
        "devices": {name: module.get_rng_state_all() for name, module in _accelerators().items()},
        "modes": _modes(),
    }


def set_state(state: dict[str, Any]) -> None:
    torch.set_rng_state(state["cpu"])
    for name, module in _accelerators().items():
        if name not in state["devices"]:  # a use initialised it, so it goes back to its start
            module.manual_seed_all(module.initial_seed())
    for name, states in state["devices"].items():
        getattr(torch, name).set_rng_state_all(states)
    for name, now in _modes().items():
        if (wanted := state["modes"].get(name, now)) != now:
            _MODES[name][1](wanted)


def prepare_child() -> None:
    torch.set_num_threads(1)  # the thread pool is gone, and a large operation would wait for it
    for cls in (torch.UntypedStorage, torch.TypedStorage):
        copyreg.pickle(cls, _reduce_on_host)


def _reduce_on_host(storage: Any) -> Any:
    """A forked child can't touch a device's memory, so zeros on the host stand in for it."""
    untyped = getattr(storage, "_untyped_storage", storage)
    if untyped.device.type != "cpu":
        zeros = torch.zeros(untyped.nbytes(), dtype=torch.uint8, device="cpu").untyped_storage()
        if storage is untyped:
            return zeros.__reduce__()
        storage = torch.TypedStorage(wrap_storage=zeros, dtype=storage.dtype, _internal=True)
    return storage.__reduce__()


def why_unavailable(name: str) -> str | None:
    """Raises ValueError if `name` is no device at all."""
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise ValueError(str(error).splitlines()[0]) from None
    backend: Any = getattr(torch, device.type, None)
    if hasattr(backend, "is_available") and hasattr(backend, "device_count"):
        if not backend.is_available():
            return f"torch.{device.type}.is_available() is false"
        found = backend.device_count()
        return f"there are only {found}" if (device.index or 0) >= found else None
    try:
        torch.empty(0, device=device)
    except Exception as error:
        return str(error).partition("\n")[0][:100]
    return None
