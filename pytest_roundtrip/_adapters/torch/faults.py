"""Recognize torch's own faults in a finding. docs/torch-faults.md describes them."""

import re
from collections.abc import Callable, Iterable
from typing import Any, Final, NamedTuple

import torch

from ..._snapshot.classes import mro, package_of
from ..._text import type_name


class KnownFault(NamedTuple):
    reason: str
    works: str  # a serializer
    sign: str  # a regular expression for `serializer kind path: message`
    is_part: Callable[[Any], object]  # true of one of the parts on the way


def _is(*names: str) -> Callable[[Any], bool]:
    """Match an instance of one of torch's classes, by the end of its name."""

    def matches(part: object) -> bool:
        own = (type_name(base) for base in mro(type(part)) if package_of(base) == "torch")
        return any(name.endswith(names) for name in own)

    return matches


def _tensor(test: Callable[[Any], object] = lambda _: True) -> Callable[[Any], object]:
    return lambda part: issubclass(type(part), torch.Tensor) and test(part)


def _inherits(*hooks: str) -> Callable[[Any], bool]:
    """Match a tensor whose class leaves these to torch."""
    return lambda part: all(getattr(type(part), n).__module__.startswith("torch.") for n in hooks)


def _is_torchs(part: object) -> bool:
    return package_of(type(part)) == "torch"


_SCRIPTED: Final = _is(".ScriptModule")
_COMPILED: Final = _is(".OptimizedModule")
_FAULTS: Final = (
    KnownFault(
        "an untyped storage can't be unpickled, nor a tensor of a newer dtype",
        "torch_save",
        r"load .*_load_from_bytes raised .*UntypedStorage",
        lambda _: True,
    ),
    KnownFault(
        "an untyped storage is loaded as a typed one",
        "deepcopy",
        r"^torch_\w+ mismatch .*UntypedStorage became TypedStorage",
        _is(".UntypedStorage"),
    ),
    KnownFault(
        "sub-byte integers can't be saved", "deepcopy", r"dump .*torch.u?int[1-7]\b", _tensor()
    ),
    KnownFault(
        "an mkldnn tensor has no storage to save",
        "torch_save, after to_dense(),",
        r"dump .*storage of Opaque",
        _tensor(lambda tensor: tensor.is_mkldnn),
    ),
    KnownFault(
        "a Parameter subclass comes back as Parameter",
        "state_dict",
        r"mismatch .*: type \S+ became Parameter:",
        _tensor(_inherits("__reduce_ex__")),
    ),
    KnownFault(
        "a sparse tensor loses requires_grad",
        "deepcopy",
        r"mismatch .*requires_grad: True became False",
        _tensor(lambda tensor: tensor.is_sparse),
    ),
    KnownFault(
        "a deep copy of a Parameter loses its attributes",
        "torch_save",
        r"^deepcopy mismatch .*: missing",
        lambda part: _is(".Parameter")(part) and _inherits("__deepcopy__")(part),
    ),
    KnownFault(
        "a deep copy of a jagged tensor forgets the ragged size of its offsets",
        "torch_save",
        r"^deepcopy mismatch .*ragged symbol",
        _is(".NestedTensor"),
    ),
    KnownFault(
        "a tensor with autograd history can't be deep-copied",
        "torch_save",
        r"^deepcopy dump .*graph leaves",
        _tensor(),
    ),
    KnownFault(
        "compressed sparse, strided nested and uninitialized tensors can't be deep-copied",
        "torch_save",
        r"^deepcopy dump .*(SparseCsrTensorImpl|NestedTensor[A-Z]|uninitialized parameter)",
        _tensor(),
    ),
    KnownFault(
        "a parametrized module refuses to be pickled",
        "state_dict",
        r"dump .*Serialization of parametrized modules",
        _is(".Module"),
    ),
    KnownFault(
        "a quantized convolution loses all that makes it a Module",
        "state_dict",
        r"mismatch .*: (missing|hook registries)",
        _is("quantized.modules.conv._ConvNd"),
    ),
    KnownFault(
        "a compiled module loses dynamic=",
        "state_dict",
        r"mismatch \S+ dynamic: \w+ became None",
        _COMPILED,
    ),
    KnownFault(
        "a compiled module loses the wrapper's hooks",
        "state_dict",
        r"mismatch (?!\S*_orig_mod)\S*_hooks: missing",
        _COMPILED,
    ),
    KnownFault(
        "an fx node without inputs is frozen into a constant",
        "deepcopy",
        r"mismatch .*(_tensor_constant|became 'get_attr')",
        _is(".GraphModule"),
    ),
    KnownFault(
        "an exported program can't be rebuilt from a pickle",
        "torch_export",
        r"load .*reduce_graph_module|use .*KeyError: 'val'",
        _is(".ExportedProgram"),
    ),
    KnownFault(
        "an fx graph that builds a jagged tensor can't be traced again",
        "deepcopy",
        r"load .*reduce_graph_module raised .*nested",
        _is(".GraphModule"),
    ),
    KnownFault(
        "an fx Graph's nodes can't be pickled at old protocols",
        "pickle5",
        r"^\w+[01] dump .*fx.node.Node",
        _is("fx.graph.Graph"),
    ),
    KnownFault("a ScriptModule refuses to be pickled", "torch_jit", r"dump .*\(torch\.", _SCRIPTED),
    KnownFault(
        "a TorchScript function or graph refuses to be pickled",
        "torch_jit, of a module that has it,",
        r"(dump|crash) .*\(torch\.",
        _is(".ScriptFunction", "torch.Graph"),
    ),
    KnownFault(
        "a deep copy of a ScriptModule sends its gradients to the original",
        "torch_jit",
        r"^deepcopy entangled .*sends its gradient",
        _SCRIPTED,
    ),
    KnownFault(
        "a pybind11 object aborts the interpreter at old protocols",
        "torch_jit",
        r"^\w+[01] crash .*pybind11",
        _SCRIPTED,
    ),
    KnownFault(
        "a pybind11 object aborts the interpreter at old protocols",
        "pickle5",
        r"^\w+[01] crash .*\(torch\..*pybind11",
        _is_torchs,
    ),
    KnownFault(
        "an uninitialized parameter or buffer moves to the CPU",
        "deepcopy",
        r"mismatch .*device: .* became .*cpu",
        _is(".UninitializedTensorMixin"),
    ),
    KnownFault(
        "LBFGS loses _params and can't step",
        "state_dict",
        r"mismatch \S*\._params: missing",
        _is(".LBFGS"),
    ),
    KnownFault(
        "dill stores most optimizer classes by value, and fails on a sentinel in them",
        "pickle5",
        r"^dill\d? dump \S*__class__.*sentinel",
        _is(".Optimizer"),
    ),
    KnownFault(
        "an inverse transform loses the transform that it inverts",
        "torch_save, of the distribution's parameters,",
        r"mismatch \S*\._inv: .* became None",
        _is("._InverseTransform"),
    ),
)


def fault_in(finding: str, way: Callable[[], Iterable[object]]) -> KnownFault | None:
    """Return the fault that explains it. `way` gives the object, and the parts down to the path."""
    alike = (fault for fault in _FAULTS if re.search(fault.sign, finding))
    return next((fault for fault in alike if any(map(fault.is_part, way()))), None)
