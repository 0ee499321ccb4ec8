"""What a TorchScript function computes, as text that a save and a load leave alone.

Its printed code won't do: a load renames variables and drops default arguments, and the code only
names its tensor constants and the functions that it calls.
"""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any, Final

import torch
from xxhash import xxh3_64_hexdigest

from ..._snapshot.elements import Elements
from .tensors import without_class

_READERS: Final = ("aten::", "quantized::", "prim::ListUnpack", "prim::Return")
_CASTS: Final = ("prim::unchecked_cast", "prim::unchecked_unwrap_optional")


def code_of(function: Any) -> str:
    graph = function.inlined_graph  # a copy
    torch._C._jit_pass_constant_propagation_immutable_types(graph)
    torch._C._jit_pass_peephole(graph, True)
    torch._C._jit_pass_dce(graph)
    parameters = (
        f"{each.name}={_constant(each.default_value)}" if each.has_default_value() else each.name
        for each in function.schema.arguments
    )
    return f"({', '.join(parameters)}) {'; '.join(_Listing().block(graph.block()))}"


class _Listing:
    def __init__(self) -> None:
        self.terms: dict[int, str] = {}
        self.numbers = count()

    def block(self, block: Any) -> Iterator[str]:
        yield f"with {self._define(block.inputs())}"
        for node in block.nodes():
            if (term := self._inline(node)) is not None:
                self.terms[node.output().unique()] = term
                continue
            operands = re.sub("(, None)+$", "", self._use(node.inputs()))
            target = f"[{node.s('name')}]" if node.hasAttribute("name") else ""
            yield f"{self._define(node.outputs())} = {node.kind()}{target}({operands})"
            for inner in node.blocks():
                yield from self.block(inner)
        yield f"return {self._use(block.outputs())}"

    def _inline(self, node: Any) -> str | None:
        """For the nodes that a load may move, merge or repeat."""
        kind, operands = node.kind(), self._use(node.inputs())
        if kind == "prim::Constant":
            return _constant(node.output().toIValue())
        if kind == "prim::GetAttr":
            return f"{operands}.{node.s('name')}"
        if kind == "prim::ListConstruct" and _is_written_to(node.output()):
            return None  # which list it is then matters, and not just what it starts with
        if kind in ("prim::ListConstruct", "prim::TupleConstruct"):
            return f"[{operands}]" if kind == "prim::ListConstruct" else f"({operands})"
        if kind == "prim::TupleIndex":
            source, index = node.inputsAt(0).node(), node.inputsAt(1).toIValue()
            if source.kind() == "prim::TupleConstruct" and index is not None:
                return self._use([list(source.inputs())[index]])
        return operands if kind in _CASTS else None

    def _define(self, values: Any) -> str:
        terms = {value.unique(): f"%{next(self.numbers)}" for value in values}
        self.terms |= terms
        return ", ".join(terms.values())

    def _use(self, values: Any) -> str:
        return ", ".join(self.terms[value.unique()] for value in values)


def _is_written_to(value: Any) -> bool:
    """Whether an operator may change it, or it goes where that can't be seen."""
    users = (use.user for use in value.uses())
    return any("!" in user.schema() or not user.kind().startswith(_READERS) for user in users)


def _constant(value: Any) -> str:
    if isinstance(value, list | tuple):
        items = ", ".join(map(_constant, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, dict):
        return f"{{{_constant(list(value.items()))}}}"
    if isinstance(value, torch.ScriptObject) and value._has_method("__getstate__"):
        return f"<{value._type().name()} {_constant(value.__getstate__())}>"  # packed weights
    if not isinstance(value, torch.Tensor):
        is_plain = isinstance(value, int | float | complex | str | torch.device | None)
        return repr(value) if is_plain else f"<{type(value).__name__}>"
    if value.is_quantized:
        return f"<quantized {_constant(value.int_repr())}, for {_constant(value.dequantize())}>"
    if not value.dim():  # a traced number comes back as a tensor
        return repr(value.item())
    parts = without_class(value.to_dense()).parts.values()
    contents = b"".join(p.digest or p.kept or b"" for p in parts if isinstance(p, Elements))
    return f"<{value.dtype} {list(value.shape)}, digest {xxh3_64_hexdigest(contents)}>"
