"""Tensors of every layout, their subclasses, and torch's small value types."""

from dataclasses import replace
from functools import cache, partial
from typing import Any, Final

import torch

from ..._snapshot.classes import attributes, find
from ..._snapshot.elements import Elements
from ..._snapshot.parts import (
    GLOBAL_GENERATOR,
    Adapter,
    Label,
    Numbers,
    Parts,
    Probe,
    Record,
    Shared,
    Text,
    fact,
)
from .devices import lost_to_fork
from .values import TensorElements, upstream_memory, values_of

_DTYPE, _SHAPE, _LAYOUT, _DEVICE, _VALUES = map(
    fact, ("dtype", "shape", "layout", "device", "values")
)
_REQUIRES_GRAD: Final = fact("requires_grad")
_STRIDES: Final = fact("strides", "layout")
_MEMORY: Final = fact("memory", "layout")
_GRAD: Final = Label("grad", "grad")
_HISTORY: Final = fact("autograd history", "grad")
_HOOKS: Final = fact("hooks", "grad")
_HAS_GRAD_DTYPE: Final = hasattr(torch.Tensor, "grad_dtype")
_COMPRESSED: Final = {
    **dict.fromkeys((torch.sparse_csr, torch.sparse_bsr), ("crow_indices", "col_indices")),
    **dict.fromkeys((torch.sparse_csc, torch.sparse_bsc), ("ccol_indices", "row_indices")),
}
_PER_CHANNEL: Final = ("per_channel_scales", "per_channel_zero_points", "per_channel_axis")
# torch leaves these on a subclass whose sizes it has looked at.
_SIZE_CACHES: Final = ("_sym_sizes_capsule", "_sym_strides_capsule", "_symint_")


def _shape_and_device(tensor: Any) -> str:
    """A wrapper's can't be recorded without running its code, so they are compared in use."""
    shape = tensor.shape
    sizes = (str(n) if type(n) is int else "*" for n in (shape if isinstance(shape, tuple) else ()))
    return f"({', '.join(sizes)}) on {tensor.device}"


READ_SHAPE: Final = Probe("reading the shape of", _shape_and_device, compared="shape and device")


@cache
def _kind(dtype: Any, layout: Any, device: Any, requires_grad: bool) -> tuple[Parts, str]:
    parts = {_LAYOUT: Text(layout), _DTYPE: Text(dtype), _DEVICE: Text(device)}
    return parts | {_REQUIRES_GRAD: requires_grad}, str(device)


def _add_autograd(parts: Parts, tensor: Any) -> None:
    is_leaf = tensor.is_leaf
    if not is_leaf:
        parts[_HISTORY] = Text(type(tensor.grad_fn).__name__)
    if (is_leaf or tensor.retains_grad) and (grad := tensor.grad) is not None:
        parts[_GRAD] = grad
    if hooks := len(tensor._backward_hooks or ()) + len(tensor._post_accumulate_grad_hooks or ()):
        parts[_HOOKS] = hooks
    if is_leaf and _HAS_GRAD_DTYPE and tensor.grad_dtype is not tensor.dtype:
        parts[fact("grad_dtype", "grad")] = Text(tensor.grad_dtype)


def _python_attributes(tensor: Any, without: tuple[str, ...] = ()) -> Parts:
    return {
        # Marks that the compiler leaves on whatever it sees.
        Label(name, "metadata") if name.startswith("_dynamo_") else name: value
        for name, value in attributes(tensor, without).items()
        if not name.startswith(_SIZE_CACHES)
    }


def tensor_parts(tensor: Any) -> Parts:
    parts = _stored(tensor)
    return parts | _python_attributes(tensor) if tensor.__dict__ else parts


def _stored(tensor: Any) -> Parts:
    layout = tensor.layout
    kind, device = _kind(tensor.dtype, layout, tensor.device, tensor.requires_grad)
    parts = kind.copy()
    _add_autograd(parts, tensor)
    if tensor.is_nested:
        parts[fact("components")] = [part.clone() for part in tensor.detach().unbind()]
    else:
        parts[_SHAPE] = shape = Numbers(tensor.shape)
        if layout is torch.strided:
            _add_strided(parts, tensor, shape, device)
        else:
            parts |= _unstrided(tensor.detach(), layout)
    return parts


def _add_strided(parts: Parts, tensor: Any, shape: Numbers, device: str) -> None:
    strides = tensor.stride()
    parts[_STRIDES] = Numbers(strides)
    storage, lazy = tensor.untyped_storage(), (tensor.is_conj(), tensor.is_neg())
    parts[_VALUES] = values = values_of(tensor, storage, shape, strides, device, lazy)
    if _HISTORY in parts and isinstance(values, Elements):
        values.upstream = partial(upstream_memory, tensor)
    if lazy != (False, False):
        parts[fact("lazy conjugation", "layout")] = Text("pending")
    if device == "cpu" and storage.is_shared():
        parts[_MEMORY] = Text("shared")
    elif device == "cpu" and torch.cuda.is_initialized() and tensor.is_pinned():
        parts[_MEMORY] = Text("pinned")
    if tensor.is_quantized:
        scheme = tensor.qscheme()
        per_tensor = scheme in (torch.per_tensor_affine, torch.per_tensor_symmetric)
        names = ("scale", "zero_point") if per_tensor else _PER_CHANNEL
        parts[fact("quantization scheme")] = Text(scheme)
        for name in names:
            value = getattr(tensor, f"q_{name}")()
            parts[fact(f"quantization {name}")] = (
                value.tolist() if torch.is_tensor(value) else value
            )


def _unstrided(tensor: Any, layout: Any) -> Parts:
    if layout is torch.sparse_coo:
        return {
            fact("indices"): tensor._indices(),
            _VALUES: tensor._values(),
            fact("is_coalesced"): tensor.is_coalesced(),
        }
    if layout in _COMPRESSED:
        return {fact(name): getattr(tensor, name)() for name in (*_COMPRESSED[layout], "values")}
    return {_VALUES: tensor.to_dense()}


def subclass_parts(tensor: Any, without: tuple[str, ...] = ()) -> Parts:
    own = _python_attributes(tensor, without)
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        plain = _Unhooked(tensor)
        if _is_wrapper(tensor):
            # Its shape may be computed in Python, and reading it then changes the tensor.
            parts: Parts = {_DTYPE: Text(plain.dtype), _REQUIRES_GRAD: plain.requires_grad}
            _add_autograd(parts, plain)
            return parts | own
        return _stored(plain) | own


def without_class(tensor: Any) -> Record:
    """For where a tensor's Python class and attributes are no part of the state."""
    return Record("torch.Tensor", _stored(tensor) | {fact("identity"): Shared(tensor)})


def _fake(tensor: Any) -> Parts:
    shape = {_SHAPE: Text(tuple(tensor.shape))}
    return shape | subclass_parts(tensor, without=("fake_mode", "constant", "real_tensor"))


class _Unhooked:
    """Reads a subclass's tensor through `Tensor`'s own members, whatever it overrides."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor

    def __getattr__(self, name: str) -> Any:
        return find(torch.Tensor, name)[1].__get__(self._tensor)


def _is_wrapper(tensor: Any) -> bool:
    if find(type(tensor), "__torch_dispatch__")[0] in torch.Tensor.__mro__:
        return False
    try:
        return not torch.Tensor.untyped_storage(tensor).data_ptr()
    except RuntimeError:
        return True


def _for_class(cls: type) -> Adapter:
    if cls in (torch.Tensor, torch.nn.Parameter):
        return Adapter(tensor_parts, complete=True)
    return Adapter(subclass_parts, probe=READ_SHAPE)


def _storage(storage: Any) -> Parts:
    untyped = getattr(storage, "_untyped_storage", storage)
    if untyped.device.type not in ("cpu", "meta") and lost_to_fork():
        return {_DEVICE: Text(untyped.device)}
    as_bytes = torch.empty(0, dtype=torch.uint8, device=untyped.device).set_(untyped)
    return {_DTYPE: Text(getattr(storage, "dtype", torch.uint8)), fact("bytes"): as_bytes}


def _generator(generator: Any) -> Parts:
    device = str(generator.device)
    is_lost = device != "cpu" and lost_to_fork()
    state = b"" if is_lost else bytes(generator.get_state().tolist())
    # As values on its device, so that it counts as being there.
    values = TensorElements(torch.uint8, (len(state),), (len(state),), lambda: state, device=device)
    return {_DEVICE: Text(device), fact("random state"): values}


_BY_NAME: Final = Adapter(
    lambda obj: {fact("name"): Text(obj)}, mutable=False, owned=False, complete=True
)

ADAPTERS = {
    "torch.Tensor": _for_class,
    "torch._subclasses.fake_tensor.FakeTensor": Adapter(_fake),
    "torch.storage.TypedStorage": Adapter(_storage, complete=True),
    "torch.storage.UntypedStorage": Adapter(_storage, complete=True),
    "torch._C.Generator": Adapter(_generator, complete=True, identity=GLOBAL_GENERATOR),
    **{
        f"torch.{name}": _BY_NAME
        for name in ("dtype", "device", "layout", "memory_format", "qscheme")
    },
    # These hold native objects, which a serializer does visit.
    **{
        f"torch.{name}": replace(_BY_NAME, complete=False)
        for name in ("SymInt", "SymFloat", "SymBool", "_ops.OperatorBase", "_ops.OpOverloadPacket")
    },
}
