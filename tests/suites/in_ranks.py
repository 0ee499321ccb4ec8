"""Runs under torchrun, on two ranks."""

import os
import threading

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

from pytest_roundtrip import RoundtripError, Serializer, roundtrip_report

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module", autouse=True)
def mesh():
    dist.init_process_group("gloo")
    yield init_device_mesh("cpu", (2,), mesh_dim_names=("dp",))
    dist.destroy_process_group()


def network():
    (made := nn.Sequential(nn.Linear(3, 5), nn.BatchNorm1d(5))).seen = 0
    return made


def train(model):
    model(torch.rand(4, 3)).sum().backward()


def failure(roundtrip, obj, **options):
    with pytest.raises(RoundtripError) as caught:
        roundtrip(obj, timeout=30, **options)
    return [(f.kind, f.path, f.message.rpartition("(")[2]) for f in caught.value.report.findings]


def test_a_dtensor(roundtrip, mesh):
    tensor = distribute_tensor(torch.arange(5.0), mesh, [Shard(0)])
    report = roundtrip_report(
        tensor, serializers="pickle5,torch_save", use=lambda t: t.full_tensor()
    )
    assert (report.ok, "needs the test's process group" in str(report)) == (True, True), str(report)
    replicating = Serializer("own", lambda t: t, lambda t: t.redistribute(mesh, [Replicate()]))
    assert "obj.placements" in str(failure(roundtrip, tensor, serializers=[replicating]))
    renaming = Serializer(
        "own", id, lambda _: init_device_mesh("cpu", (2,), mesh_dim_names=("tp",))
    )
    assert failure(roundtrip, mesh, serializers=[renaming])[0][1] == "obj.mesh_dim_names"


def test_ddp(roundtrip):
    serializers = "pickle5,deepcopy,state_dict"

    def fresh():
        return nn.parallel.DistributedDataParallel(network())

    model = fresh()
    for _ in range(3):
        train(model)
    assert roundtrip(model, serializers=serializers, fresh=fresh, use=train) is not None
    model.module.seen = dist.get_rank()
    found = failure(roundtrip, model, serializers="state_dict", fresh=fresh, use=train)
    assert found == [("mismatch", "obj.module.seen", "on rank 1)")]


def test_fsdp(roundtrip, mesh):
    def fresh():
        fully_shard((made := network())[0], mesh=mesh)
        return fully_shard(made, mesh=mesh)

    train(model := fresh())
    model(torch.rand(4, 3))  # leaves the root's parameters whole
    roundtrip(model, serializers="state_dict", fresh=fresh, use=train)
    model.seen = 1
    found = failure(roundtrip, model, serializers="state_dict", fresh=fresh)
    assert found == [("mismatch", "obj.seen", "on rank 0, rank 1)")]


def test_one_ranks_dump_fails_and_no_rank_is_left_in_the_load(roundtrip):
    model = nn.parallel.DistributedDataParallel(network())
    model.module.guard = threading.Lock() if dist.get_rank() else None
    assert [(kind, rank) for kind, _, rank in failure(roundtrip, model, serializers="pickle5")] == [
        ("dump", "on rank 1)")
    ]
    dist.barrier()


class Sums:
    def __init__(self, lost=0):
        self.total, self.lost = 2.0, lost

    def __setstate__(self, state):
        dist.all_reduce(total := torch.ones(1))
        self.total, self.lost = total.item(), 0


def test_a_hook_that_calls_a_collective(roundtrip):
    assert roundtrip(Sums(), protocols="4-5", timeout=600).total == 2
    assert failure(roundtrip, Sums(dist.get_rank()), serializers="pickle5") == [
        ("mismatch", "obj.lost", "on rank 1)")
    ]


def test_one_rank_may_check_a_plain_object_alone(roundtrip):
    if dist.get_rank():
        aborts = Serializer("aborts", lambda _: os.abort(), id)
        assert roundtrip_report([], serializers=[aborts]).findings[0].kind == "crash"


def test_stored(roundtrip):
    roundtrip.stored([dist.get_rank()], f"by{dist.get_rank()}")


def test_resumes_is_refused(roundtrip):
    with pytest.raises(ValueError, match="without torchrun"):
        roundtrip.resumes(print)
