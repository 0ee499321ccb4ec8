"""Tensors: every dtype and layout, views, subclasses and nested tensors."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final

import torch
from torch import nn

from ._case import Case, Cases, here, only_with_mkldnn

_COMPUTABLE: Final = (
    *("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16"),
    *("float32", "float64", "complex64", "complex128"),
)
_STORAGE_ONLY: Final = (
    *("uint16", "uint32", "uint64", "complex32", "float4_e2m1fn_x2", "float8_e8m0fnu"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
    *("bits8", "bits16", "bits1x8", "bits2x4", "bits4x2"),
)
_SUB_BYTE: Final = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in range(1, 8))


class Subclass(torch.Tensor):  # type: ignore[misc]
    def new_empty(self, *args: Any, **kwargs: Any) -> Any:  # deepcopy asks for this
        return super().new_empty(*args, **kwargs).as_subclass(Subclass)

    def clone(self, **kwargs: Any) -> Any:  # and on some devices for this
        return super().clone(**kwargs).as_subclass(Subclass)


class ParameterSubclass(nn.Parameter):  # type: ignore[misc]
    pass


class Wrapper(torch.Tensor):  # type: ignore[misc]
    inner: Any

    @staticmethod
    def __new__(cls: Any, inner: Any) -> Any:
        wrapper = cls._make_wrapper_subclass(
            cls, inner.shape, dtype=inner.dtype, device=inner.device
        )
        wrapper.inner = inner
        return wrapper

    def __repr__(self) -> str:
        return f"Wrapper({self.inner})"

    @classmethod
    def __torch_dispatch__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return cls(function(*(getattr(arg, "inner", arg) for arg in args), **(kwargs or {})))


def _matrix() -> Any:
    return torch.arange(16.0).reshape(4, 4)


def _double(tensor: Any) -> Any:
    return tensor + tensor


def _of_dtype(name: str) -> Any:
    return _matrix().to(getattr(torch, name))


def _from_bytes(name: str) -> Any:
    return torch.arange(16, dtype=torch.uint8).view(getattr(torch, name))


def _quantized(name: str) -> Any:
    return torch.quantize_per_tensor(_matrix(), 0.5, 1, getattr(torch, name))


def _per_channel() -> Any:
    zeros = torch.zeros(4, dtype=torch.long)
    return torch.quantize_per_channel(_matrix(), torch.rand(4) + 0.1, zeros, 1, torch.qint8)


def _with(tensor: Any, **attributes: object) -> Any:
    for name, value in attributes.items():
        setattr(tensor, name, value)
    return tensor


def _rows() -> list[Any]:
    return [torch.rand(2, 4), torch.rand(0, 4), torch.rand(3, 4)]


def jagged(**options: Any) -> Any:
    return torch.nested.nested_tensor(_rows(), layout=torch.jagged, device=here(), **options)


def _jagged_with_holes() -> Any:
    offsets, lengths = torch.tensor([0, 4, 8]), torch.tensor([2, 3])
    return torch.nested.nested_tensor_from_jagged(torch.rand(8, 2), offsets, lengths)


def _sharing_a_ragged_dimension() -> list[Any]:
    first = jagged()
    return [first, first * 2]


def _distributed() -> Any:
    from torch.distributed.tensor import DeviceMesh, DTensor, Replicate

    # With no process group, which would outlive the test.
    mesh = DeviceMesh(here().type, torch.tensor([0], device="cpu"), _init_backend=False, _rank=0)
    return DTensor.from_local(_matrix(), mesh, [Replicate()])


def _only_with_distributed(_: str) -> str | None:
    return None if torch.distributed.is_available() else "it needs torch.distributed"


_STRIDED: Final[dict[str, Callable[[], Any]]] = {
    "scalar": lambda: torch.tensor(1.5),
    "empty": lambda: torch.empty(0, 3),
    "special_values": lambda: torch.tensor([float("nan"), float("inf"), -0.0]),
    "transposed": lambda: _matrix().t(),
    "sliced": lambda: _matrix()[1:, ::2],
    "expanded": lambda: torch.rand(3, 1).expand(3, 5),
    "windows": lambda: _matrix().unfold(1, 2, 1),
    "channels_last": lambda: torch.rand(1, 2, 3, 3).to(memory_format=torch.channels_last),
    "conjugated": lambda: torch.rand(3, dtype=torch.complex64).conj(),
    "negated": lambda: torch.rand(3, dtype=torch.complex64).conj().imag,
    "requires_grad": lambda: _matrix().requires_grad_(),
    "with_grad": lambda: _with(_matrix().requires_grad_(), grad=_matrix()),
    "non_leaf": lambda: _matrix().requires_grad_() * 2,
    "with_attribute": lambda: _with(_matrix(), unit="m"),
    "parameter": lambda: nn.Parameter(_matrix()),
    "parameter_frozen": lambda: nn.Parameter(_matrix(), requires_grad=False),
    "parameter_with_attribute": lambda: _with(nn.Parameter(_matrix()), no_decay=True),
    "parameter_subclass": lambda: ParameterSubclass(_matrix()),
    "subclass": lambda: _with(_matrix().as_subclass(Subclass), unit="m"),
    "wrapper_subclass": lambda: Wrapper(_matrix()),
    "jagged": jagged,
    "jagged_with_holes": _jagged_with_holes,
    "jagged_transposed": lambda: jagged().transpose(1, 2),
    "jagged_requires_grad": partial(jagged, requires_grad=True),
    "nested_strided": lambda: torch.nested.nested_tensor(_rows(), device=here()),
}
_SPARSE: Final[dict[str, Callable[[], Any]]] = {
    "coo": lambda: _matrix().to_sparse(),
    "coo_uncoalesced": lambda: torch.sparse_coo_tensor([[1, 1, 0]], [1.0, 2.0, 3.0], (3,)),
    "coo_hybrid": lambda: _matrix().to_sparse(1),
    "coo_requires_grad": lambda: _matrix().to_sparse().requires_grad_(),
    "csr": lambda: _matrix().to_sparse_csr(),
    "csc": lambda: _matrix().to_sparse_csc(),
    "bsr": lambda: _matrix().to_sparse_bsr((2, 2)),
    "bsc": lambda: _matrix().to_sparse_bsc((2, 2)),
}

CASES: Final[Cases] = {
    **{name: Case(partial(_of_dtype, name), _double) for name in _COMPUTABLE},
    **{
        name: Case(partial(_from_bytes, name), lambda tensor: tensor.view(torch.uint8), name)
        for name in (*_STORAGE_ONLY, *_SUB_BYTE)
    },
    **{
        name: Case(partial(_quantized, name), torch.dequantize)
        for name in ("qint8", "quint8", "qint32", "quint4x2", "quint2x4")
    },
    "qint8_per_channel": Case(_per_channel, torch.dequantize),
    **{name: Case(build, _double) for name, build in _STRIDED.items()},
    **{f"sparse_{name}": Case(build, torch.Tensor.to_dense) for name, build in _SPARSE.items()},
    "jagged_pair": Case(_sharing_a_ragged_dimension, lambda pair: pair[0] + pair[1]),
    "views": Case(lambda: [base := _matrix(), base[1], base.t()], lambda all_: all_[0] + all_[1]),
    "meta": Case(
        lambda: [_matrix(), torch.empty(2, 3, device="meta")], lambda pair: _double(pair[1])
    ),
    "mkldnn": Case(lambda: _matrix().to_mkldnn(), torch.Tensor.to_dense, why_not=only_with_mkldnn),
    "dtensor": Case(
        _distributed, lambda tensor: _double(tensor).to_local(), why_not=_only_with_distributed
    ),
    "uninitialized_parameter": Case(nn.UninitializedParameter, lambda p: p.materialize((0,))),
    "uninitialized_buffer": Case(nn.UninitializedBuffer, lambda buffer: buffer.materialize((0,))),
    "untyped_storage": Case(lambda: _matrix().untyped_storage(), lambda storage: storage.nbytes()),
    "generator": Case(
        lambda: torch.Generator(here()).manual_seed(1),
        lambda generator: torch.rand(3, generator=generator),
    ),
    "value_types": Case(lambda: [torch.Size([2]), torch.float16, here(), torch.strided], str),
}
