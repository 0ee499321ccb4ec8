"""The real faults that the suite meets. docs/torch-faults.md describes them."""

import re
from fnmatch import fnmatchcase
from typing import Final, NamedTuple

import torch

from .._report.findings import Kind
from ._case import has_cuda_or_xpu

# Where each fault is known to happen. Elsewhere, one that is gone doesn't fail the run.
REFERENCE_TORCH: Final = "2.13.0"

_OLD: Final = "pickle0 pickle1"
_NEW: Final = "pickle2 pickle3 pickle4 pickle5 dill cloudpickle"
_PICKLERS: Final = f"{_OLD} {_NEW}"
_SAVERS: Final = f"{_PICKLERS} torch_save"
_ALL: Final = f"{_SAVERS} deepcopy"
_SCRIPT_MODULES: Final = "module.script_module module.script_traced"


class ExpectedFault(NamedTuple):
    reason: str
    kind: Kind | None  # None where the copy differs, which may show as `mismatch` and as `use`
    serializers: str
    cases: str  # glob patterns
    # It depends on the release of another library too, so it may be gone anywhere.
    uncertain: bool = False
    devices: str = ".*"  # a regular expression
    needs_cuda_or_xpu: bool = False  # whichever device the object is on
    since: str = "0"  # the first release of torch that may have it

    def affects(self, case: str, device: str) -> bool:
        if torch.__version__ < self.since or (self.needs_cuda_or_xpu and not has_cuda_or_xpu()):
            return False
        named = any(fnmatchcase(case, pattern) for pattern in self.cases.split())
        return named and bool(re.fullmatch(self.devices, device))


# Where two name one serializer for one case, the later one holds.
FAULTS: Final = (
    ExpectedFault(
        "an untyped storage can't be unpickled, nor a tensor of a newer dtype, which has one",
        "load",
        _PICKLERS,
        "tensor.uint16 tensor.uint32 tensor.uint64 tensor.complex32 tensor.float[48]_* "
        "tensor.bits* tensor.untyped_storage",
    ),
    ExpectedFault(
        "an untyped storage is loaded as a typed one", None, "torch_save", "tensor.untyped_storage"
    ),
    ExpectedFault(
        "sub-byte integers can't be saved", "dump", _SAVERS, "tensor.int[1-7] tensor.uint[1-7]"
    ),
    ExpectedFault("an mkldnn tensor has no storage to save", "dump", _ALL, "tensor.mkldnn"),
    ExpectedFault(
        "a Parameter subclass comes back as Parameter", None, _SAVERS, "tensor.parameter_subclass"
    ),
    ExpectedFault(
        "a sparse tensor loses requires_grad", None, _SAVERS, "tensor.sparse_coo_requires_grad"
    ),
    ExpectedFault(
        "a Parameter loses its attributes", None, "deepcopy", "tensor.parameter_with_attribute"
    ),
    ExpectedFault(
        "a jagged tensor's ragged size isn't that of its offsets",
        None,
        "deepcopy",
        "tensor.jagged*",
    ),
    ExpectedFault(
        "a tensor with autograd history can't be deep-copied",
        "dump",
        "deepcopy",
        "tensor.non_leaf module.pruned module.weight_norm module.spectral_norm",
    ),
    ExpectedFault(
        "compressed sparse and strided nested tensors can't be deep-copied",
        "dump",
        "deepcopy",
        "tensor.sparse_[bc]s[rc] tensor.nested_strided",
    ),
    ExpectedFault(
        "an uninitialized buffer can't be deep-copied",
        "dump",
        "deepcopy",
        "tensor.uninitialized_buffer nn.Lazy*Norm?d",
    ),
    ExpectedFault(
        "a parametrized module refuses to be pickled", "dump", _SAVERS, "module.parametrized"
    ),
    ExpectedFault(
        "a quantized convolution loses all that makes it a Module",
        None,
        _SAVERS,
        "module.quantized_conv",
    ),
    ExpectedFault("a compiled module loses dynamic=", None, _ALL, "module.compiled_dynamic"),
    ExpectedFault(
        "a compiled module loses the wrapper's hooks", None, _ALL, "module.compiled_hooked"
    ),
    ExpectedFault(
        "an fx node without inputs is frozen into a constant", None, _SAVERS, "module.fx_random"
    ),
    ExpectedFault(
        "an fx graph that builds a jagged tensor can't be traced again",
        "load",
        _SAVERS,
        "module.fx_jagged",
    ),
    ExpectedFault(
        "an exported program's tracer can't be rebuilt", "load", _SAVERS, "module.exported_program"
    ),
    ExpectedFault(
        "an exported program's nodes lose their values, so it can't be run",
        None,
        _SAVERS,
        "module.exported_program",
        since="2.15",
    ),
    ExpectedFault(
        "an fx Graph's nodes can't be pickled at old protocols", "dump", _OLD, "module.fx_graph"
    ),
    ExpectedFault("a ScriptModule refuses with RuntimeError", "dump", _SAVERS, _SCRIPT_MODULES),
    ExpectedFault(
        "a deep copy of a ScriptModule sends its gradients to the original",
        "entangled",
        "deepcopy",
        _SCRIPT_MODULES,
    ),
    ExpectedFault(
        "a ScriptFunction refuses with PickleError", "dump", _ALL, "module.script_function"
    ),
    ExpectedFault(
        "a TorchScript graph refuses with TypeError", "dump", _ALL, "module.script_graph"
    ),
    ExpectedFault(
        "a pybind11 object aborts the interpreter at old protocols",
        "crash",
        _OLD,
        f"{_SCRIPT_MODULES} module.script_graph module.quantized_dynamic module.quantized_linear "
        "tensor.dtensor",
    ),
    ExpectedFault(
        "an uninitialized parameter or buffer moves to the CPU",
        None,
        _SAVERS,
        "tensor.uninitialized_* nn.Lazy*",
        devices="(?!cpu).*",
    ),
    ExpectedFault(
        "a sparse meta tensor loses its layout or its entries",
        None,
        _ALL,
        "tensor.sparse_*",
        devices="meta",
    ),
    ExpectedFault(
        "a meta storage can't be saved", "dump", _SAVERS, "tensor.untyped_storage", devices="meta"
    ),
    ExpectedFault(
        "Adafactor's copy can't step where there is a CUDA or XPU device",
        "use",
        _ALL,
        "optim.Adafactor",
        needs_cuda_or_xpu=True,
    ),
    ExpectedFault("LBFGS loses _params and can't step", None, _ALL, "optim.LBFGS"),
    ExpectedFault(
        "dill stores most optimizer classes by value, and fails on a typing_extensions sentinel",
        "dump",
        "dill",
        "optim.ASGD optim.Adadelta optim.Adagrad optim.*Adam* optim.LBFGS optim.R*prop "
        "optim.SGD optim.*LR* optim.CosineAnnealingWarmRestarts optim.ChainedScheduler",
        uncertain=True,
    ),
    ExpectedFault(
        "Gumbel loses its inverse transforms and can't sample", None, _ALL, "distribution.Gumbel"
    ),
)


# One of these may show where an uncertain fault, which would hide it, is gone.
CERTAIN_FAULTS: Final = tuple(fault for fault in FAULTS if not fault.uncertain)


def by_serializer(
    case: str, device: str, among: tuple[ExpectedFault, ...] = FAULTS
) -> dict[str, ExpectedFault]:
    return {name: f for f in among if f.affects(case, device) for name in f.serializers.split()}
