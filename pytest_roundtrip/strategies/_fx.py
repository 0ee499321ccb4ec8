"""`torch.fx.GraphModule`s."""

import operator
from typing import Any, Final

import torch
from hypothesis import strategies as st
from torch import fx, nn

from ._arguments import at_least, choices
from ._modules import FLOAT_DTYPES, WEIGHTS, layer, remember_input
from ._tensors import Strategy, filled

_UNARY: Final = (torch.sin, torch.relu, operator.neg)
_BINARY: Final = (operator.add, operator.mul, torch.maximum)


def fx_graphs(*, dtypes: Any = None, device: Any = "cpu", max_nodes: int = 6) -> Strategy:
    """Graph modules of one input, with function, method and module calls, and attributes."""
    at_least(0, max_nodes=max_nodes)
    return _graphs(
        choices("dtypes", dtypes, torch.dtype, FLOAT_DTYPES), torch.device(device), max_nodes
    )


@st.composite
def _graphs(draw: st.DrawFn, dtypes: Strategy, device: Any, max_nodes: int) -> Any:
    width, dtype = draw(st.integers(1, 3)), draw(dtypes)
    graph, root = fx.Graph(), nn.Module()
    # Each node depends on the input: a load would freeze one that doesn't into a constant.
    nodes = [graph.placeholder("x")]
    kinds = st.sampled_from(["unary", "binary", "constant", "method", "module", "attribute"])
    for number, kind in enumerate(draw(st.lists(kinds, max_size=max_nodes))):
        last, name = nodes[-1], f"{kind}_{number}"
        if kind == "unary":
            node = graph.call_function(draw(st.sampled_from(_UNARY)), (last,))
        elif kind == "binary":
            other = nodes[draw(st.integers(0, number))]
            node = graph.call_function(draw(st.sampled_from(_BINARY)), (last, other))
        elif kind == "constant":
            node = graph.call_function(operator.add, (last, draw(WEIGHTS)))
        elif kind == "method":
            node = graph.call_method("clamp", (last,), {"min": draw(WEIGHTS)})
        elif kind == "module":
            root.add_module(name, layer(draw, width))
            node = graph.call_module(name, (last,))
        else:
            root.register_parameter(
                name, nn.Parameter(filled(draw, [width], dtype, "cpu", WEIGHTS))
            )
            node = graph.call_function(operator.mul, (last, graph.get_attr(name)))
        nodes.append(node)
    graph.output(nodes[-1])
    module = fx.GraphModule(root, graph).to(device, dtype)
    remember_input(module, width, dtype, device)
    return module.eval() if draw(st.booleans()) else module
