"""torch.distributed as the ranks of a check use it: its store, and its collectives."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final

import torch
import torch.distributed as dist

from ..._snapshot.classes import imported, mro
from ..._snapshot.model import Recording
from ..._system.real import os
from ..._text import type_name

_NEED_THE_GROUP: Final = frozenset(
    {
        "torch.distributed.distributed_c10d.ProcessGroup",
        "torch.distributed.device_mesh.DeviceMesh",
        "torch.distributed.tensor.DTensor",
        "torch.distributed._tensor.api.DTensor",
    }
)
_kept: Final[list[object]] = []


def is_available() -> bool:
    return bool(dist.is_available())


def serve_store(descriptor: int) -> object:
    """In rank 0: serve the store that torchrun's agent would, on a socket that is listening."""
    host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    serve = partial(
        dist.TCPStore,
        host,
        port,
        is_master=True,
        wait_for_workers=False,
        master_listen_fd=descriptor,
    )
    try:
        return serve()
    except RuntimeError:  # from torch 2.4 to 2.7, the default server can't take a socket over
        return serve(use_libuv=False)


def is_in_a_rank() -> bool:
    return bool(dist.is_available() and dist.is_initialized())


def needs_the_group(record: Recording) -> bool:
    names = (type_name(base) for cls in record.classes for base in mro(cls))
    return is_in_a_rank() and not _NEED_THE_GROUP.isdisjoint(names)


def reshard(record: Recording) -> None:
    """Free the whole parameters that FSDP2 keeps after a call, as its `state_dict` would."""
    sharded = imported("torch.distributed.fsdp", "FSDPModule")
    for module in record.instances(sharded) if sharded else ():
        module.reshard()


class Store:
    """The default group's key-value store. Unlike a collective, it can't get out of step."""

    def __init__(self, prefix: str) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self._store = dist.PrefixStore(prefix, dist.distributed_c10d._get_default_store())

    def put(self, key: str, value: bytes) -> None:
        self._store.set(key, value)

    def get(self, key: str) -> bytes | None:
        return self._store.get(key) if self._store.check([key]) else None


def on_collective(callback: Callable[[], Any]) -> None:
    """In a child: call this in place of any collective, which would use the parent's sockets."""
    if _kept or not is_in_a_rank():
        return
    library = torch.library.Library("c10d", "IMPL")
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("c10d::"):
            library.impl(name.removeprefix("c10d::"), lambda *_, **__: callback(), "BackendSelect")
    _kept.append(library)
    dist.distributed_c10d._new_process_group_helper = lambda *_, **__: callback()
