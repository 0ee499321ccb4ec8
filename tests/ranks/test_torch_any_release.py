"""Ranks on any supported torch, so only with what the oldest has."""

import os
import sys
from functools import partial

import pytest
from support import savers
from support.simulations import failure

from pytest_roundtrip import assert_restarts, assert_resumes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="gloo is tested only on Linux")


def replicated(folder, fault=None):
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    model, data = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1)), torch.rand(2)
    optimizer, done = torch.optim.Adam(model.parameters()), 0
    if (last := folder / "last.pt").exists():
        done, weights, moments = torch.load(last)
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    for step in range(done, 2):
        model(data).square().sum().backward()
        optimizer.step(), optimizer.zero_grad()
        if dist.get_rank() == 0:
            name = last if fault else folder / "new"
            torch.save((step + 1, model.state_dict(), optimizer.state_dict()), name)
            os.replace(name, last)


def test_ranks_are_killed_together():
    assert_restarts(replicated, ranks=2)
    first = savers.failure(partial(replicated, fault="in place"), ranks=2).findings[0]
    assert (first.serializer, first.kind, first.path) == ("mid_save", "load", "last.pt")


def halved(folder, checkpoint, fault=None):
    import torch
    import torch.distributed as dist
    from torch.distributed import _tensor

    dist.init_process_group("gloo")
    done, whole = torch.load(checkpoint) if checkpoint else (0, torch.ones(4))
    whole[-1] += bool(fault and checkpoint)
    mesh = _tensor.DeviceMesh("cpu", list(range(dist.get_world_size())))
    shared = _tensor.distribute_tensor(whole, mesh, [_tensor.Shard(0)])
    for step in range(done, 2):
        whole = (shared := shared / 2).full_tensor()
        if dist.get_rank() == 0:
            torch.save((step + 1, whole.clone()), folder / f"{step + 1}.pt")
    return shared


def test_a_sharded_tensor_is_compared_whole_on_other_ranks():
    assert_resumes(halved, ranks=2, resume_ranks=[2, 1])
    first = failure(halved, "last element", ranks=2, resume_ranks=1).findings[0]
    assert (first.path, "1 of 4 elements differ" in first.message) == ("result", True)
