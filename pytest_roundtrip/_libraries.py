"""Which adapters belong to which library. None loads before its library is imported."""

import re
import sys
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Final

# Each module has `ADAPTERS`, keyed by the qualified name of a class.
_ADAPTERS: Final = {
    "cupy": ("cupy_arrays",),
    "fsspec": ("fsspec_file_systems",),
    "jax": ("jax_arrays",),
    "jaxlib": ("jax_arrays",),
    "lightning": ("lightning_modules",),
    "numpy": ("numpy_arrays", "numpy_random"),
    "pandas": ("pandas_frames",),
    "polars": ("polars_frames",),
    "pyarrow": ("pyarrow_arrays",),
    "pytorch_lightning": ("lightning_modules",),
    "scipy": ("scipy_objects",),
    "tensordict": ("tensordicts",),
    "thunder": ("thunder_traces",),
    "torchmetrics": ("torchmetrics_metrics",),
    "torch": (
        "torch.tensors",
        "torch.jagged",
        "torch.modules",
        "torch.compiled",
        "torch.optim",
        "torch.distributions",
        "torch.fx",
        "torch.script",
        "torch.distributed",
    ),
}

# Each module has the same functions, for a library's global state and for what a process needs.
RUNTIMES: Final = {"numpy": "numpy_runtime", "torch": "torch.runtime"}

# Each module has `fault_in`, which recognizes a fault of the library in a finding.
_FAULTS: Final = {"torch": "torch.faults"}
# Their classes are the material that other libraries' objects are made of.
ARRAY_LIBRARIES: Final = frozenset({"numpy", "pandas", "torch"})

ARRAY_CLASSES: Final = frozenset({"numpy.ndarray", "numpy.generic", "torch.Tensor", "jax.Array"})
TABLE_LIBRARIES: Final = frozenset({"pandas", "polars", "pyarrow", "tensordict"})

# Classes, and modules of classes, whose dump, load, printing and finalizer can do no harm.
INERT: Final = (
    *("numpy.ndarray", "numpy.dtype", "numpy.generic", "numpy.ufunc"),
    *("torch.Tensor", "torch._C.TensorBase", "torch.nn.parameter.Parameter", "torch.nn.modules."),
    *("torch.dtype", "torch.device", "torch.layout", "torch.Size"),
)

# The last step to a list of dicts whose keys are only ever looked up, so their order is layout.
LISTS_OF_SETTINGS: Final = ((".param_groups",), ("['param_groups']",))

GENERATORS: Final = frozenset(
    {"random.Random", "torch._C.Generator"}
    | {"numpy.random.mtrand.RandomState", "numpy.random._generator.Generator"}
)

# Slow to import and needed by many loads, so the other interpreter imports these first.
SLOW_IMPORTS: Final = ("numpy", "torch", "pandas", "pytest", "hypothesis")

# For a process that only imports. Or asking whether there is a GPU would start the driver.
IMPORT_ONLY_ENVIRONMENT: Final = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}

# What the libraries and the drivers say when a forked child makes a call to a device.
_FORK_ERROR: Final = re.compile(
    r"re-initialize \w+ in forked|CUDA (driver )?error|CUDA_ERROR|cudaError"
    r"|autograd's threading in combination with fork"
)


def load(module: str) -> ModuleType:
    name = f"pytest_roundtrip._adapters.{module}"
    return sys.modules.get(name) or import_module(name)


def is_imported(library: str) -> bool:
    return sys.modules.get(library) is not None


def adapter_modules(library: str) -> list[ModuleType]:
    return [load(module) for module in _ADAPTERS.get(library, ()) if is_imported(library)]


def runtimes() -> Iterator[tuple[str, ModuleType]]:
    return ((name, load(module)) for name, module in RUNTIMES.items() if is_imported(name))


def known_faults() -> Iterator[tuple[str, ModuleType]]:
    return ((name, load(module)) for name, module in _FAULTS.items() if is_imported(name))


def devices() -> ModuleType | None:
    """Return the adapter that knows accelerators, if anything could be using one."""
    return load("torch.devices") if is_imported("torch") else None


def is_fork_error(text: str) -> bool:
    return bool(_FORK_ERROR.search(text))


def training() -> ModuleType | None:
    """Return the adapter that knows what a training run's state is, if there could be any."""
    return load("torch.resuming") if is_imported("torch") else None


def alignment() -> ModuleType | None:
    """Return the adapter that moves tensors in memory, if there could be any."""
    return load("torch.alignment") if is_imported("torch") else None


def ranks() -> ModuleType | None:
    """Return the adapter that knows process groups, if there could be any."""
    return load("torch.ranks") if is_imported("torch") else None


def process_group() -> ModuleType:
    """Return that adapter, for an object that is known to need the group."""
    return load("torch.ranks")


def load_for_children() -> None:
    """Import here, once, what each child would otherwise import for itself."""
    list(runtimes())
    devices()
    ranks()


def prepare_child() -> None:
    """In a fork of the test's process: make the libraries work again."""
    for _, runtime in runtimes():
        runtime.prepare_child()
