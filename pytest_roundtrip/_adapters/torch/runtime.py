"""torch's global state, and what a forked child needs."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any, Final

import torch
from xxhash import xxh3_64_intdigest

from ..._system.real import os, pickle
from . import devices
from .values import host_bytes

with suppress(ImportError):  # every load of a tensor would import it, in each child anew
    import torch.utils.serialization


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


def get_state() -> dict[str, Any]:
    return {"cpu": torch.get_rng_state(), "devices": devices.get_state(), "modes": _modes()}


def set_state(state: dict[str, Any]) -> None:
    torch.set_rng_state(state["cpu"])
    devices.set_state(state["devices"])
    for name, now in _modes().items():
        if (wanted := state["modes"].get(name, now)) != now:
            _MODES[name][1](wanted)


def only_random(state: dict[str, Any]) -> dict[str, Any]:
    """Leave out the modes, which a real worker doesn't get. The threads only steady its sums."""
    return state | {"modes": {"threads": state["modes"]["threads"]}}


def sample() -> object:
    """Run the code that most loads need, and leave no state behind."""
    return pickle.loads(pickle.dumps(torch.nn.Parameter(torch.zeros(1, device="cpu"))))


def seed() -> None:
    torch.manual_seed(0)


def seed_anew() -> None:
    """Give it a state of its own, as a new process has."""
    torch.default_generator.seed()


def random_digests() -> dict[str, int]:
    states = {"torch": torch.get_rng_state(), **devices.random_states()}
    return {whose: xxh3_64_intdigest(host_bytes(state)) for whose, state in states.items()}


def prepare_child() -> None:
    torch.set_num_threads(1)  # the thread pool is gone, and a large operation would wait for it


@cache
def audit_saves() -> None:
    """Make `torch.save` raise the audit event for its file, which it opens natively."""
    writer: Any = getattr(torch.serialization, "_open_zipfile_writer_file", None)
    if writer:
        open_file = writer.__init__

        @wraps(open_file)
        def audit_and_open(self: object, name: object) -> None:
            sys.audit("open", name, "w", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            open_file(self, name)

        writer.__init__ = audit_and_open
