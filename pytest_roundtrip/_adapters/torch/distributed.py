"""Process groups, meshes, DTensors, and the run-time state of DDP and FSDP2."""

from typing import Any, Final

from ..._snapshot.classes import attributes
from ..._snapshot.parts import OPAQUE, Adapter, Label, Numbers, Parts, Text, fact
from .modules import LABELS, module_parts
from .tensors import subclass_parts

# DDP builds these anew from the module, or changes them as it runs.
_DDP_RUN_TIME: Final = (
    *("reducer", "logger", "_join_config", "_lazy_init_ran", "_has_rebuilt_buckets"),
    *("require_forward_param_sync", "_static_graph_delay_allreduce_enqueued", "num_iterations"),
    *("_module_parameters", "modules_buffers", "named_module_buffers", "_authoritative_rank"),
)


def _group(group: Any) -> Parts:
    return {fact("size"): group.size()}


def _mesh(mesh: Any) -> Parts:
    parts: Parts = {
        Label("device_type"): mesh.device_type,
        Label("shape"): Numbers(mesh.shape),
        Label("mesh_dim_names"): Text(mesh.mesh_dim_names),
    }
    try:
        return parts | {fact("ranks"): Numbers(mesh.mesh.flatten().tolist())}
    except ValueError:  # a part of a mesh asks the group for them, which may have been destroyed
        return parts | OPAQUE


def _dtensor(tensor: Any) -> Parts:
    spec = attributes(tensor)["_spec"]
    return subclass_parts(tensor, without=("_spec",)) | {
        Label("placements"): Text(spec.placements),
        Label("device_mesh"): spec.mesh,
        fact("shape"): Numbers(spec.shape),
    }


def _nobodys_own(parts: Any) -> Adapter:
    return Adapter(parts, mutable=False, owned=False)


_RUN_TIME: Final = _nobodys_own(lambda _: {})
_FSDP: Final = "torch.distributed.fsdp._fully_shard"

ADAPTERS = {
    "torch.distributed.distributed_c10d.ProcessGroup": _nobodys_own(_group),
    "torch.distributed.device_mesh.DeviceMesh": _nobodys_own(_mesh),
    "torch.distributed.tensor.DTensor": Adapter(_dtensor),
    "torch.distributed._tensor.api.DTensor": Adapter(_dtensor),  # before torch 2.5
    "torch.nn.parallel.distributed.DistributedDataParallel": Adapter(
        lambda module: module_parts(module, _DDP_RUN_TIME), LABELS
    ),
    f"{_FSDP}._fsdp_state.FSDPState": _RUN_TIME,
    f"{_FSDP}._fsdp_param_group.FSDPParamGroup": _RUN_TIME,
    f"{_FSDP}._fsdp_param.FSDPParam": _RUN_TIME,
    "torch.distributed._composable.contract.RegistryItem": _RUN_TIME,
}
