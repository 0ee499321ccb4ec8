"""The values of a strided tensor, read from its storage."""

import ctypes
from typing import Any, Final

import torch

from ..._snapshot.elements import KEPT_BYTES, Elements, Tolerance, Unequal, rounding, stored_view
from ..._snapshot.parts import Unreadable
from .devices import lost_to_fork

_INTEGERS: Final = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_QUANTIZED: Final = {torch.qint8: torch.int8, torch.quint8: torch.uint8, torch.qint32: torch.int32}


class TensorElements(Elements):
    __slots__ = ()

    is_tensor = True

    def compare(
        self, mine: Any, other: Elements, theirs: Any, tolerance: Tolerance
    ) -> Unequal | None:
        bits = torch.broadcast_tensors(_bits(mine, self), _bits(theirs, other))
        unequal = bits[0] != bits[1]
        before, after = (_numbers(side, self.dtype) for side in bits)
        if before.is_floating_point():
            unequal &= ~(before.isnan() & after.isnan())
            if self.dtype.is_complex:
                before, after = (
                    torch.view_as_complex(side.contiguous()) for side in (before, after)
                )
            if any(tolerance):
                close = torch.isclose(after, before, *tolerance, equal_nan=True)
                unequal &= ~(close.unsqueeze(-1) if self.dtype.is_complex else close)
        unequal = unequal.any(-1)
        if not unequal.any():
            return None
        first: list[int] = []
        position = int(unequal.reshape(-1).to(torch.uint8).argmax())
        for size in reversed(unequal.shape):
            position, index = divmod(position, size)
            first.insert(0, index)
        at = tuple(first)
        close = None
        if before.is_floating_point() or before.is_complex():
            known = ~(before.isnan() & after.isnan())
            close = rounding(before[known], after[known], torch.finfo(self.dtype).eps)
        return Unequal(int(unequal.sum()), at, before[at].item(), after[at].item(), close)

    def numbers(self) -> list[Any]:
        if not self.size:
            return []
        values = _numbers(_bits(self.contents(), self), self.dtype)
        return list(values.expand(*self.shape, -1).reshape(-1).tolist())


def _bits(contents: Any, values: Elements) -> Any:
    """As integers, with a last dimension for the two halves of a complex number."""
    halves = 2 if values.dtype.is_complex else 1
    flat = torch.frombuffer(bytearray(contents), dtype=_INTEGERS[values.dtype.itemsize // halves])
    return flat.reshape(*values.stored, halves)


def _numbers(bits: Any, dtype: Any) -> Any:
    real = dtype.to_real() if dtype.is_complex else _QUANTIZED.get(dtype, dtype)
    if real.is_floating_point:
        try:
            numbers = bits.contiguous().view(real)
            return numbers if real.itemsize >= 4 else numbers.float()
        except RuntimeError:  # a packed type, on which torch can't compute
            return bits
    return bits.contiguous().view(real) if "bit" not in str(real) and "q" not in str(real) else bits


def _host_bytes(address: int, size: int, keeping_alive: object) -> Any:
    if size <= KEPT_BYTES:
        return ctypes.string_at(address, size)
    contents = (ctypes.c_char * size).from_address(address)
    contents.owner = keeping_alive  # type: ignore[attr-defined]
    return contents


def host_bytes(tensor: Any) -> Any:
    """Return a dense tensor's values as a buffer."""
    if not (tensor.is_cpu and tensor.is_contiguous()):
        tensor = tensor.detach().to("cpu").contiguous()
    size, address = tensor.nbytes, tensor.data_ptr()
    # A tensor whose storage was freed or is elsewhere keeps its shape.
    is_there = address and tensor.untyped_storage().nbytes() >= size
    return _host_bytes(address, size, tensor) if is_there else b""


def upstream_memory(tensor: Any) -> set[Any]:
    """The memory of the leaves that a backward pass from this tensor would reach."""
    pending, seen, found = [tensor.grad_fn], set(), set()
    while pending:
        if (step := pending.pop()) is not None and step not in seen:
            seen.add(step)
            pending += (following for following, _ in step.next_functions)
            leaf: Any = getattr(step, "variable", None)
            if type(leaf) in (torch.Tensor, torch.nn.Parameter) and leaf.layout is torch.strided:
                found.add(leaf.untyped_storage().data_ptr())
    return found


def values_of(
    tensor: Any,
    storage: Any,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    device: str,
    lazy: tuple[bool, bool],
) -> object:
    """Runs none of a subclass's code, provided that `__torch_function__` is switched off."""
    dtype, offset = tensor.dtype, tensor.storage_offset()
    size, count = dtype.itemsize, tensor.numel()
    if not count or device == "meta":
        return TensorElements(dtype, shape, shape, bytes, device=device)
    if device != "cpu" and lost_to_fork():
        return Unreadable("<on a device that this process can't reach>")
    if tensor.is_quantized and dtype not in _QUANTIZED:  # several values in each byte
        shape, strides, offset, count = (storage.nbytes(),), (1,), 0, storage.nbytes()
    is_dense = tensor.is_contiguous()
    span = (
        count
        if is_dense
        else 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    )
    address, needed = storage.data_ptr(), (offset + span) * size
    if storage.nbytes() < needed or not address:
        return Unreadable("<freed storage>")
    conjugate, negate = lazy
    if is_dense and device == "cpu" and not (conjugate or negate):

        def read_in_place() -> Any:
            # The storage may have been resized since.
            if storage.nbytes() < needed:
                return b""
            return _host_bytes(storage.data_ptr() + offset * size, count * size, storage)

        return TensorElements(dtype, shape, shape, read_in_place, address, device)

    stored, steps = stored_view(shape, strides)
    plain_dtype = dtype if conjugate or negate else _INTEGERS.get(size, dtype)

    def read() -> Any:
        if storage.nbytes() < needed:
            return b""
        view = torch.empty(0, dtype=plain_dtype, device=device).set_(storage, offset, stored, steps)
        view = view.conj_physical() if conjugate else view
        dense = (view.neg() if negate else view).to("cpu").contiguous()
        return _host_bytes(dense.data_ptr(), dense.numel() * size, dense)

    return TensorElements(dtype, shape, stored, read, address, device)
