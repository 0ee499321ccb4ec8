"""Tensors and nested jagged tensors."""

import math
import warnings
from collections.abc import Iterable
from typing import Any, Final

import torch
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from ._arguments import at_least, choices, switch

Strategy = st.SearchStrategy[Any]

# Newer dtypes, such as float8 and uint16, dump but don't load.
_DTYPES: Final = (
    *(torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.int32),
    *(torch.int16, torch.int8, torch.uint8, torch.bool, torch.complex64, torch.complex128),
)
_LAYOUTS: Final = (
    torch.strided,
    torch.sparse_coo,
    torch.sparse_csr,
    torch.sparse_csc,
    torch.sparse_bsr,
    torch.sparse_bsc,
)
_FLOATS: Final = st.floats(width=32) | st.sampled_from([math.nan, math.inf, -math.inf, -0.0])
_DISTINCT_VALUES: Final = 8


def tensors(
    *,
    dtypes: Any = None,
    layouts: Any = None,
    device: Any = "cpu",
    min_dims: int = 0,
    max_dims: int = 3,
    max_side: int = 4,
    requires_grad: bool | None = None,
) -> Strategy:
    """Tensors of any shape, with special values, as plain tensors, views or in sparse layouts.

    `dtypes` and `layouts` take one value, several, or a strategy. `requires_grad=True` holds
    for each dtype that allows it, even where torch then loses it.
    """
    at_least(0, min_dims=min_dims, max_side=max_side)
    at_least(min_dims, max_dims=max_dims)
    return _tensors(
        choices("dtypes", dtypes, torch.dtype, _DTYPES),
        choices("layouts", layouts, torch.layout, (torch.strided,) * 3 + _LAYOUTS),
        st.lists(st.integers(0, max_side), min_size=min_dims, max_size=max_dims),
        torch.device(device),
        switch("requires_grad", requires_grad),
        forced=(layouts is not None, requires_grad is True),
    )


def filled(
    draw: st.DrawFn, shape: Iterable[int], dtype: Any, device: Any, values: Strategy | None = None
) -> Any:
    """A few drawn values, repeated: quick to draw, and quick to shrink."""
    shape = tuple(shape)
    count = math.prod(shape) * (2 if dtype.is_complex else 1)
    if dtype.is_floating_point or dtype.is_complex:
        values, wide = _FLOATS if values is None else values, torch.float64
    elif dtype is torch.bool:
        values, wide = st.booleans(), dtype
    else:
        limits = torch.iinfo(dtype)
        values, wide = st.integers(limits.min, min(limits.max, 2**63 - 1)), torch.int64
    drawn = draw(st.lists(values, min_size=min(count, 1), max_size=min(count, _DISTINCT_VALUES)))
    flat = torch.tensor([drawn[i % len(drawn)] for i in range(count)], dtype=wide, device="cpu")
    if dtype.is_complex:
        flat = torch.view_as_complex(flat.reshape(count // 2, 2))
    return flat.reshape(shape).to(device, dtype, copy=True)


def _can_require_grad(dtype: Any) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


@st.composite
def _tensors(
    draw: st.DrawFn,
    dtypes: Strategy,
    layouts: Strategy,
    shapes: Strategy,
    device: Any,
    gradients: Strategy,
    forced: tuple[bool, bool],
) -> Any:
    dtype, layout, shape = draw(dtypes), draw(layouts), draw(shapes)
    forced_layout, forced_grad = forced
    is_matrix = layout not in (torch.strided, torch.sparse_coo)
    if forced_layout and is_matrix:
        shape = [*shape, 1, 1][:2]
    elif not forced_layout and (
        (is_matrix and len(shape) != 2) or dtype not in _DTYPES or device.type == "meta"
    ):
        layout = torch.strided
    if layout is torch.strided:
        tensor = _view(draw, shape, dtype, device)
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the compressed layouts say that they are in beta
            blocks = (1, 1) if layout in (torch.sparse_bsr, torch.sparse_bsc) else None
            tensor = filled(draw, shape, dtype, device).to_sparse(layout=layout, blocksize=blocks)
    # A sparse tensor loses `requires_grad` on the way.
    if _can_require_grad(dtype) and (layout is torch.strided or forced_grad):
        tensor.requires_grad_(draw(gradients))
    return tensor


def _view(draw: st.DrawFn, shape: list[int], dtype: Any, device: Any) -> Any:
    kind = (
        draw(st.sampled_from(["plain", "transposed", "sliced", "expanded"])) if shape else "plain"
    )
    if kind == "transposed":
        return filled(draw, reversed(shape), dtype, device).permute(*reversed(range(len(shape))))
    if kind == "sliced":
        return filled(draw, [*shape[:-1], 2 * shape[-1] + 1], dtype, device)[..., 1::2]
    if kind == "expanded":
        return filled(draw, [1, *shape[1:]], dtype, device).expand(shape)
    return filled(draw, shape, dtype, device)


def jagged_tensors(
    *,
    dtypes: Any = None,
    device: Any = "cpu",
    max_rows: int = 4,
    max_length: int = 4,
    holes: bool | None = None,
    transposed: bool | None = None,
    requires_grad: bool | None = None,
) -> Strategy:
    """Jagged tensors, some with empty rows. A switch is always, never or (None) sometimes."""
    at_least(1, max_rows=max_rows)
    at_least(0, max_length=max_length)
    if not hasattr(torch.nested, "nested_tensor_from_jagged"):
        raise InvalidArgument(f"jagged_tensors() needs a newer torch than {torch.__version__}")
    # The first one loads much of torch, which no example's deadline should pay for.
    torch.nested.nested_tensor([torch.zeros(1, device="cpu")], layout=torch.jagged)
    return _jagged_tensors(
        choices("dtypes", dtypes, torch.dtype, _DTYPES),
        st.lists(st.integers(0, max_length), min_size=1, max_size=max_rows),
        torch.device(device),
        st.tuples(
            switch("holes", holes),
            switch("transposed", transposed),
            switch("requires_grad", requires_grad),
        ),
    )


@st.composite
def _jagged_tensors(
    draw: st.DrawFn, dtypes: Strategy, rows: Strategy, device: Any, switches: Strategy
) -> Any:
    dtype, lengths, (holes, transposed, requires_grad) = draw(dtypes), draw(rows), draw(switches)
    offsets = [0]
    for length in lengths:
        offsets.append(offsets[-1] + length + (draw(st.integers(1, 2)) if holes else 0))
    trailing = draw(st.lists(st.integers(1, 3), min_size=transposed, max_size=2))
    tensor = torch.nested.nested_tensor_from_jagged(
        filled(draw, [offsets[-1], *trailing], dtype, device),
        torch.tensor(offsets, device=device),
        torch.tensor(lengths, device=device) if holes else None,
    )
    tensor = tensor.transpose(1, 2) if transposed else tensor
    return (
        tensor.detach().requires_grad_() if requires_grad and _can_require_grad(dtype) else tensor
    )
