"""Which adapters belong to which library. None loads before its library is imported."""

import sys
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Final

# Each module has `ADAPTERS`, keyed by the qualified name of a class.
_ADAPTERS: Final = {
    "numpy": ("numpy_arrays",),
    "pandas": ("pandas_frames",),
    "scipy": ("scipy_objects",),
    "tensordict": ("tensordicts",),
    "thunder": ("thunder_traces",),
    "torch": (
        "torch_tensors",
        "torch_jagged",
        "torch_modules",
        "torch_compiled",
        "torch_optim",
        "torch_distributions",
        "torch_fx",
        "torch_script",
    ),
}

# Each module has `get_state()`, `set_state(state)` and `prepare_child()`.
_RUNTIMES: Final = {"numpy": "numpy_runtime", "torch": "torch_runtime"}

# Their pickling hooks and native types raise rather than crash, so they need no guard.
VETTED: Final = frozenset({"numpy", "pandas", "torch"})

# Slow to import and the same for every check, so the other interpreter keeps them warm.
PRELOADED: Final = ("numpy", "torch", "pandas", "dill", "cloudpickle", "pytest", "hypothesis")


def load(module: str) -> ModuleType:
    name = f"pytest_roundtrip._adapters.{module}"
    return sys.modules.get(name) or import_module(name)


def is_imported(library: str) -> bool:
    return sys.modules.get(library) is not None


def adapter_modules(library: str) -> list[ModuleType]:
    return [load(module) for module in _ADAPTERS.get(library, ()) if is_imported(library)]


def runtimes() -> Iterator[tuple[str, ModuleType]]:
    return ((name, load(module)) for name, module in _RUNTIMES.items() if is_imported(name))
