"""One contract for every accelerator: its random state, its memory, and what a fork does to it."""

import copyreg
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Final

import torch
from torch.overrides import TorchFunctionMode

from ..._snapshot.model import Recording
from ..._snapshot.parts import Shared

# By the name of torch's module for it: whether this build has it. Asking starts no driver.
_BUILT: Final[dict[str, Callable[[], bool]]] = {
    "cuda": torch.backends.cuda.is_built,
    "xpu": lambda: bool(getattr(torch._C, "_has_xpu", False)),
    "mps": lambda: torch.backends.mps.is_built() and torch.backends.mps.is_available(),
}
_HOST: Final = ("cpu", "meta")


def _accelerators() -> Iterator[tuple[str, Any]]:
    return ((name, getattr(torch, name)) for name, is_built in _BUILT.items() if is_built())


def _is_in_use(module: Any) -> bool:
    """MPS has no such question: its generator is there from the start."""
    return bool(getattr(module, "is_initialized", lambda: True)())


def _pending_seed(module: Any) -> int:
    """Return the seed of a device that is not yet in use, which waits in a closure."""
    tracker = getattr(module, "_lazy_seed_tracker", None)
    calls = [call[0] for call in tracker.get_calls() if call] if tracker else []
    seeds = [inspect.getclosurevars(call).nonlocals.get("seed") for call in calls]
    return int(next((seed for seed in reversed(seeds) if seed is not None), torch.initial_seed()))


def get_state() -> dict[str, Any]:
    """By accelerator: each generator's state and the current device, or a seed if it is unused."""
    state: dict[str, Any] = {}
    for name, module in _accelerators():
        if not _is_in_use(module):
            state[name] = _pending_seed(module)
        elif hasattr(module, "get_rng_state_all"):
            state[name] = module.get_rng_state_all(), module.current_device()
        else:
            state[name] = [module.get_rng_state()], None
    return state


def set_state(state: dict[str, Any]) -> None:
    for name, saved in state.items():
        module = getattr(torch, name)
        if isinstance(saved, int):
            module.manual_seed_all(saved)
        elif saved[1] is None:
            module.set_rng_state(saved[0][0])
        else:
            module.set_rng_state_all(saved[0])
            # Setting it starts the device, which a use that stays on the host needn't pay for.
            if saved[1] or _is_in_use(module):
                module.set_device(saved[1])


def random_states() -> dict[str, Any]:
    """Return the state of each generator of the accelerators that are in use."""
    used = ((n, m) for n, m in _accelerators() if _is_in_use(m) and hasattr(m, "get_rng_state_all"))
    return {
        f"torch on {name}:{index}": state
        for name, module in used
        for index, state in enumerate(module.get_rng_state_all())
    }


def is_any_in_use() -> bool:
    return any(_is_in_use(module) for name, module in _accelerators() if name != "mps")


def memory_in_use() -> int:
    used = (module for _, module in _accelerators() if _is_in_use(module))
    counted = (module for module in used if hasattr(module, "memory_allocated"))
    return sum(m.memory_allocated(index) for m in counted for index in range(m.device_count()))


def lost_to_fork() -> list[Any]:
    """The modules of the accelerators that this process can't use, since its parent did."""
    modules = (getattr(torch, name, None) for name in _BUILT)
    return [module for module in modules if getattr(module, "_is_in_bad_fork", bool)()]


def on_device_call(callback: Callable[[], object]) -> None:
    """In a child: call this when something asks for a device that is lost."""
    for module in lost_to_fork():
        if hasattr(module, "_lazy_init"):
            module._lazy_init = callback
        else:  # MPS starts in native code, so the calls that name it are watched
            module.synchronize = module.empty_cache = callback
            _NoticingDevice(module.__name__.rpartition(".")[2], callback).__enter__()


class _NoticingDevice(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, kind: str, callback: Callable[[], object]) -> None:
        super().__init__()
        self.kind, self.callback = kind, callback

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        names = (each for each in (*args, *kwargs.values()) if type(each) in (str, torch.device))
        if any(str(name).partition(":")[0] == self.kind for name in names):
            self.callback()
        return func(*args, **kwargs)


def _is_off_host(tensor: Any) -> bool:
    if tensor.device.type == "cpu":  # the driver keeps pinned memory from a child
        return bool(
            torch.cuda.is_initialized() and tensor.layout is torch.strided and tensor.is_pinned()
        )
    return tensor.device.type not in _HOST


def _tensors(parts: Iterable[Any]) -> dict[int, Any]:
    return {id(part): part for part in parts if issubclass(type(part), torch.Tensor)}


def stage(record: Recording) -> list[tuple[Any, Any]]:
    """Each tensor that a child couldn't read, with a twin on the host. Views share one copy."""
    if not (record.is_on_a_device or torch.cuda.is_initialized()):
        return []
    # An adapter that records a tensor without its class names it in a token.
    objects = _tensors(part.key if type(part) is Shared else part for part in record.objects)
    # A jagged tensor keeps its lengths as the sizes of empty tensors, which aren't recorded.
    caches = (vars(tensor).get("_metadata_cache") for tensor in objects.values())
    objects |= _tensors(each for cache in caches if type(cache) is dict for each in cache.values())
    storages: dict[int, Any] = {}
    staged = []
    with torch._C.DisableTorchFunction(), torch.no_grad():
        for tensor in objects.values():
            is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
            if is_wrapper or not _is_off_host(tensor):
                continue
            if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
                staged.append((tensor, tensor.detach().to("cpu", copy=True)))
                continue
            storage = tensor.untyped_storage()
            if storage._cdata not in storages:
                host = torch.UntypedStorage(storage.nbytes(), device="cpu")
                storages[storage._cdata] = host.copy_(storage)
            shape = torch.Tensor.size(tensor)  # an uninitialized parameter's own `shape` raises
            view = storages[storage._cdata], tensor.storage_offset(), shape, tensor.stride()
            staged.append((tensor, torch.empty(0, dtype=tensor.dtype, device="cpu").set_(*view)))
    return staged


class _OnHost(TorchFunctionMode):  # type: ignore[misc]
    """Sends to the CPU whatever asks for an accelerator."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        name = getattr(func, "__name__", "")
        if name in (*_BUILT, "pin_memory"):
            return args[0]
        if _names_an_accelerator(kwargs.get("device")):
            kwargs["device"] = "cpu"
        if name == "to":
            args = ["cpu" if _names_an_accelerator(each) else each for each in args]
        return func(*args, **kwargs)


def _names_an_accelerator(value: object) -> bool:
    is_name = isinstance(value, str | torch.device)
    return type(value) is int or (is_name and str(value).partition(":")[0] in _BUILT)


_kept: Final[list[Any]] = []


def move_to_host(staged: list[tuple[Any, Any]]) -> None:
    """In a child: put the twins' values in place, and let the host stand in for the device."""
    with torch._C.DisableTorchFunction(), torch.no_grad():
        for tensor, twin in staged:
            # One that stays on the device is noticed if a serializer touches it.
            with suppress(RuntimeError):
                # Freeing it could call the driver. A sparse one's parts are staged, and kept, too.
                if twin.layout is torch.strided:
                    _kept.append(torch.Tensor.detach(tensor))
                torch._C.TensorBase.data.__set__(tensor, twin)
    for module in lost_to_fork():
        module.synchronize = module.empty_cache = module.set_device = lambda *_, **__: None
        module.current_device = int
    # A device's generator can't be read here, and its state makes no hook crash.
    copyreg.pickle(torch.Generator, lambda generator: (torch.Generator, ()))
    _OnHost().__enter__()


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
