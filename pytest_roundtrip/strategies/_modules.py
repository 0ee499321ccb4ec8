"""Modules, and valid inputs for them."""

from collections import OrderedDict
from typing import Any, Final

import torch
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from torch import nn

from ._arguments import at_least, choices, switch
from ._tensors import Strategy, filled

WEIGHTS: Final = st.integers(-8, 8).map(lambda quarters: quarters / 4)
FLOAT_DTYPES: Final = (torch.float32, torch.float64)


class Sum(nn.Module):  # type: ignore[misc]
    """Makes a `ModuleList` or a `ModuleDict` callable."""

    def __init__(self, branches: Any) -> None:
        super().__init__()
        self.branches = branches

    def forward(self, x: Any) -> Any:
        return sum(branch(x) for branch in self.branches._modules.values())


class Shift(nn.Module):  # type: ignore[misc]
    def __init__(self, offset: Any, persistent: bool) -> None:
        super().__init__()
        self.register_buffer("offset", offset, persistent=persistent)

    def forward(self, x: Any) -> Any:
        return x + self.offset


def double_output(module: Any, args: Any, output: Any) -> Any:
    return output * 2


def negate_input(module: Any, args: Any) -> Any:
    return -args[0]


def modules(
    *, dtypes: Any = None, device: Any = "cpu", max_depth: int = 2, compiled: bool | None = False
) -> Strategy:
    """Nested containers of small layers, with tied weights, buffers, hooks and mixed modes.

    `compiled` wraps them with `torch.compile`'s eager backend: always, never or (None) sometimes.
    """
    at_least(0, max_depth=max_depth)
    if compiled is not False:
        torch.compile(nn.Identity(), backend="eager")  # loads the compiler outside any deadline
    return _modules(
        choices("dtypes", dtypes, torch.dtype, FLOAT_DTYPES),
        torch.device(device),
        max_depth,
        switch("compiled", compiled),
    )


def layer(draw: st.DrawFn, width: int) -> Any:
    """Maps (batch, width) to the same shape. Its weights are drawn, so a seed replays them."""
    kind = draw(st.sampled_from(["relu", "linear", "shift", "dropout", "batch norm", "layer norm"]))
    if kind == "shift":
        return Shift(filled(draw, [width], torch.float32, "cpu", WEIGHTS), draw(st.booleans()))
    if kind == "linear":
        linear = nn.Linear(width, width, bias=draw(st.booleans()), device="meta")
        for name, meta in list(linear.named_parameters()):
            weights = filled(draw, meta.shape, torch.float32, "cpu", WEIGHTS)
            setattr(linear, name, nn.Parameter(weights, requires_grad=not draw(st.booleans())))
        return linear
    if kind in ("relu", "dropout"):
        return nn.ReLU() if kind == "relu" else nn.Dropout()
    return (nn.BatchNorm1d if kind == "batch norm" else nn.LayerNorm)(width)


def _tree(draw: st.DrawFn, width: int, depth: int) -> Any:
    kind = draw(st.sampled_from(["layer", "sequential", "list", "dict"])) if depth else "layer"
    if kind == "layer":
        return layer(draw, width)
    children = [_tree(draw, width, depth - 1) for _ in range(draw(st.integers(1, 3)))]
    if kind == "sequential":
        return nn.Sequential(*children)
    named = OrderedDict(zip("abc", children, strict=False))
    return Sum(nn.ModuleList(children) if kind == "list" else nn.ModuleDict(named))


@st.composite
def _modules(
    draw: st.DrawFn, dtypes: Strategy, device: Any, max_depth: int, compiled: Strategy
) -> Any:
    width, dtype = draw(st.integers(1, 3)), draw(dtypes)
    root = _tree(draw, width, max_depth).to(device, dtype)
    linears = [module for module in root.modules() if isinstance(module, nn.Linear)]
    if len(linears) > 1 and draw(st.booleans()):
        linears[-1].weight = linears[0].weight
    for module in root.modules():
        change = draw(st.sampled_from([None, None, "eval", "hook", "pre-hook"]))
        if change == "eval":
            module.eval()
        elif change == "hook":
            module.register_forward_hook(double_output)
        elif change == "pre-hook":
            module.register_forward_pre_hook(negate_input)
    remember_input(root, width, dtype, device)
    return torch.compile(root, backend="eager") if draw(compiled) else root


def remember_input(module: Any, width: int, dtype: Any, device: Any) -> None:
    module.drawn_input = width, dtype, device


def inputs_for(module: Any) -> Strategy:
    """Valid inputs for what `modules()` or `fx_graphs()` drew, or for a copy of it."""
    if not hasattr(module, "drawn_input"):
        raise InvalidArgument(
            f"this {type(module).__name__} was not drawn by modules() or fx_graphs()"
        )
    return _inputs(*module.drawn_input)


@st.composite
def _inputs(draw: st.DrawFn, width: int, dtype: Any, device: Any) -> Any:
    # Batch normalization needs two rows.
    return filled(draw, [draw(st.integers(2, 3)), width], dtype, device, WEIGHTS)
