"""fx graphs, `GraphModule`s and exported programs: by their nodes and generated code."""

import ast
import operator
from functools import lru_cache
from typing import Any, Final

import torch

from ..._snapshot.classes import attributes
from ..._snapshot.parts import PRINT_TRACE, Adapter, Label, Parts, Record, Text, fact
from ..._text import type_name
from .modules import LABELS, module_parts
from .tensors import tensor_parts

_SPECS: Final = ("_in_spec", "_out_spec")
# These follow from the graph, or say how it was traced.
_DERIVED: Final = (
    *("_graph", "_code", "_lineno_map", "_prologue_start", "_tracer_cls", "_tracer_extras"),
    *("_graphmodule_cls_name", "_graphmodule_graph_node_meta_stack_trace"),
    *("meta", "shape_env", *_SPECS),
)


def _summary(meta: Any, depth: int = 3) -> object:
    """Metadata holds fake tensors, and through them most of the compiler."""
    if type(meta) in (bool, int, float, str, type(None)):
        return meta
    if depth and isinstance(meta, dict):
        return {str(key): _summary(value, depth - 1) for key, value in meta.items()}
    if depth and isinstance(meta, list | tuple):
        return [_summary(item, depth - 1) for item in meta]
    name = type(meta).__name__
    if name in ("Tensor", "FakeTensor") and not meta.is_nested:
        return Text(f"<{name} {meta.dtype} {list(meta.shape)}>")
    return Text(f"<{name}>")


def _operands(arguments: Any, positions: dict[Any, int]) -> Any:
    """Name nodes by position, so that one changed node is one difference."""
    if isinstance(arguments, torch.fx.Node):
        return Text(f"<node {positions.get(arguments, arguments.name)}>")
    if isinstance(arguments, slice):
        return slice(*_operands((arguments.start, arguments.stop, arguments.step), positions))
    if isinstance(arguments, dict):
        return {key: _operands(value, positions) for key, value in arguments.items()}
    if isinstance(arguments, list | tuple):
        items = [_operands(item, positions) for item in arguments]
        return items if isinstance(arguments, list) else tuple(items)
    return arguments


def _in_graph(node: Any, positions: dict[Any, int], as_lists: bool = False) -> Record:
    args = tuple(list(a) if as_lists and isinstance(a, tuple) else a for a in node.args)
    parts: Parts = {
        Label("op"): node.op,
        Label("target"): node.target,
        Label("args"): _operands(args, positions),
        Label("kwargs"): _operands(node.kwargs, positions),
        Label("name", "metadata"): node.name,
        Label("type", "metadata"): None if node.type is None else Text(node.type),
        Label("meta", "metadata"): _summary(node.meta),
    }
    return Record("torch.fx.node.Node", parts)


def _graph(graph: Any) -> Parts:
    positions = {node: position for position, node in enumerate(graph.nodes)}
    return {
        Label("nodes"): [_in_graph(node, positions) for node in positions],
        fact("code generator", "metadata"): Text(type(graph._codegen).__name__),
    }


def _node(node: Any) -> Parts:
    positions = {other: position for position, other in enumerate(node.graph.nodes)}
    return {Label("graph"): node.graph, fact("position"): positions.get(node)}


@lru_cache(16)  # each copy has the same code
def _canonical(code: str) -> str:
    """Number the variables: a load traces the code again, and may name them otherwise."""
    tree = ast.parse(code)
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    assigned = dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store))
    numbered = {name: f"v{number}" for number, name in enumerate(assigned)}
    for name in names:
        name.id = numbered.get(name.id, name.id)
    return ast.unparse(tree)


def _graph_module(module: Any) -> Parts:
    state = attributes(module)
    code = state.get("_code") or ""
    return module_parts(module, _DERIVED) | {
        # They give the inputs and the result their structure, if the code still reads them.
        **{Label(n): " ".join(repr(state.get(n)).split()) for n in _SPECS if f"self.{n}" in code},
        Label("graph"): state["_graph"],
        Label("code"): _canonical(code),
        Label("meta", "metadata"): _summary(state.get("meta", {})),
        fact("class name", "metadata"): Text(type(module).__name__),
    }


def _exported(program: Any) -> Parts:
    """Each of its attributes is read through a property of the same name."""
    state = attributes(program)
    state["_graph_module"] = _exported_module(state["_graph_module"])
    # Its format ties weights by their memory, which is compared, and not as one object.
    weights = sorted(state["_state_dict"].items())
    state["_state_dict"] = {name: _by_memory(tensor) for name, tensor in weights}
    return {Label(name.removeprefix("_")): part for name, part in state.items()}


def _by_memory(tensor: Any) -> object:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return tensor
    return Record(type_name(type(tensor)), tensor_parts(tensor))


def _exported_module(module: Any) -> Record:
    """The format unpacks every result, used or not, and has one type of sequence."""
    nodes = (n for n in module.graph.nodes if n.users or n.target is not operator.getitem)
    positions = {node: position for position, node in enumerate(nodes)}
    graph = {Label("nodes"): [_in_graph(node, positions, as_lists=True) for node in positions]}
    parts = _graph_module(module)
    parts[Label("code", "metadata")] = parts.pop(Label("code"))
    parts[Label("graph")] = Record("torch.fx.graph.Graph", _graph(module.graph) | graph)
    return Record("torch.fx.graph_module.GraphModule", parts)


def _for_class(cls: type) -> Adapter:
    # Each instance has a class of its own, below the one that it was made from.
    made_from = next(base for base in cls.__mro__ if "GraphModuleImpl" not in base.__qualname__)
    return Adapter(_graph_module, LABELS, probe=PRINT_TRACE, type_name=type_name(made_from))


ADAPTERS = {
    "torch.fx.graph_module.GraphModule": _for_class,
    "torch.fx.graph.Graph": Adapter(_graph, probe=PRINT_TRACE),
    "torch.fx.node.Node": Adapter(_node),
    "torch.export.exported_program.ExportedProgram": Adapter(_exported, probe=PRINT_TRACE),
}
